"""Intrinsic-GRPO's objective, for any policy whose steps are Gaussian. Values are [group,steps,elements]."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

MOST_ADVANTAGE = 5


@dataclass(frozen=True)
class Rollout:
    """A group of samples of one picture."""

    state: Any  # from which the policy gives its means again
    mean: Tensor  # of the policy that drew them
    spread: Tensor
    action: Tensor
    readings: Tensor  # [group,n,READINGS], of each sample's maps at the rows that were asked for
    acted: Tensor | slice  # the elements that the reward depends on


def log_probability(action: Tensor, mean: Tensor, spread: Tensor) -> Tensor:
    """The mean over the elements, as in Flow-GRPO, so that its scale is the same at any size."""
    return (-((action - mean) / spread).square() / 2 - spread.log()).mean(-1) - math.log(math.tau) / 2


def divergence(mean: Tensor, reference: Tensor, spread: Tensor) -> Tensor:
    """The KL of two Gaussians of one spread, for each element on average."""
    return (((mean - reference) / spread).square() / 2).mean(-1)


def advantages(rewards: Tensor) -> Tensor:
    standard = (rewards - rewards.mean()) / (rewards.std(correction=0) + 1e-4)
    return standard.clamp(-MOST_ADVANTAGE, MOST_ADVANTAGE)


def clipped_loss(rollout: Rollout, mean: Tensor, rewards: Tensor, clip: float) -> Tensor:
    """For a policy that now has this `mean`."""
    action, spread = (
        values[..., rollout.acted] for values in torch.broadcast_tensors(rollout.action, rollout.spread)
    )
    new, old = (
        log_probability(action, values[..., rollout.acted], spread) for values in (mean, rollout.mean)
    )
    ratio, advantage = (new - old).exp(), advantages(rewards).to(mean.device)[:, None]
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()


def sde_step(
    state: Tensor, clean: Tensor, level: float, next_level: float, noise: float
) -> tuple[Tensor, float]:
    """The mean and spread of Flow-GRPO's next state, which has the marginals of the plain sampler's.

    A state is `1 - level` of the clean latent and `level` of noise; `clean` is the model's guess.
    """
    velocity, step = (state - clean) / level, next_level - level
    variance = noise**2 * level / (1 - (level if level < 0.999 else next_level))
    drift = velocity + variance / (2 * level) * (state + (1 - level) * velocity)
    return state + drift * step, math.sqrt(-variance * step)

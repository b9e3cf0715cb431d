"""A latent diffusion model as a policy: its sampler made stochastic or, in one step, its latent noisy."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ...diffusion.latent import LatentEstimator
from ...judging.modalities import readings
from ...judging.pictures import Picture
from ...models.interface import Estimate
from .grpo import Rollout, sde_step
from .recipes import GrpoStage

ONE_STEP_SPREAD = 0.15
"""Of the latent, at a noise of 1."""


@dataclass(frozen=True)
class Visit:
    step: int
    states: Tensor  # [group,1,K,4,h,w]
    condition: Tensor


class Sampler(nn.Module):
    def __init__(self, pipeline: LatentEstimator, steps: int, noise: float) -> None:
        super().__init__()
        self.pipeline, self.unet, self.steps, self.noise = pipeline, pipeline.unet, steps, noise
        pipeline.scheduler.set_timesteps(steps)
        self.timesteps = pipeline.scheduler.timesteps
        kept = pipeline.scheduler.alphas_cumprod[self.timesteps]
        scales = kept.sqrt() + (1 - kept).sqrt()  # a diffusion's latent is a flow's state times this
        self.scales, self.levels = scales.tolist(), [*((1 - kept).sqrt() / scales).tolist(), 0.0]

    def forward(self, visits: list[Visit]) -> Tensor:
        """The means [group,visits,elements]. Each is computed again for its gradient, to bound memory."""
        means = [checkpoint(self.transition, visit, use_reentrant=False)[0] for visit in visits]
        return torch.stack(means, 1).flatten(2)

    def transition(self, visit: Visit) -> tuple[Tensor, float]:
        scheduler = self.pipeline.scheduler
        noisy, timestep = visit.states * self.scales[visit.step], self.timesteps[visit.step]
        condition = visit.condition.expand(len(noisy), -1, -1, -1, -1)
        answer = self.pipeline.predict(noisy, timestep.to(noisy.device), condition, None).float()
        clean = scheduler.step(answer, timestep, noisy).pred_original_sample
        if self.steps == 1:
            return clean, ONE_STEP_SPREAD * self.noise
        return sde_step(visit.states, clean, self.levels[visit.step], self.levels[visit.step + 1], self.noise)


class LatentPolicy:
    def __init__(self, pipeline: LatentEstimator, stage: GrpoStage, device: torch.device) -> None:
        self.stage, self.traits = stage, pipeline.traits
        steps = stage.sampler_steps if self.traits.published_steps > 1 else 1
        self.network = Sampler(pipeline.to(device, torch.float32), steps, stage.noise)

    def estimate(self, network: Any, picture: Picture) -> Estimate:
        return network.pipeline.estimate(picture.views, network.steps)

    def explore(
        self, network: Any, picture: Picture, rows: Tensor, used: Tensor, chance: torch.Generator
    ) -> Rollout:
        pipeline, views = network.pipeline, picture.views
        condition, *details = pipeline.encode(pipeline.images_of(views).to(pipeline.device))

        # The group shares its start, so that the rewards differ only by the steps that were taken.
        states = pipeline.start(condition[None], chance) / network.scales[0]
        states, steps = states.expand(self.stage.group, *states.shape[1:]), []
        for step in range(network.steps):
            visit = Visit(step, states, condition[None])
            mean, spread = network.transition(visit)
            states = mean + spread * torch.randn(mean.shape, generator=chance).to(mean.device)
            steps.append((visit, mean.flatten(1), mean.new_full((1, 1), spread), states.flatten(1)))

        maps = (pipeline.decode(own[0], details).float().clamp(0, 1)[None] for own in states)
        found = [readings(picture.colour, pipeline.estimate_of(own, views))[rows] for own in maps]
        trained = torch.randperm(len(steps), generator=chance)[: self.stage.trained_steps]
        visits, *columns = zip(*(steps[step] for step in trained), strict=True)
        mean, spread, action = (torch.stack(column, 1) for column in columns)
        return Rollout(list(visits), mean, spread, action, torch.stack(found), slice(None))

    def means(self, network: nn.Module, rollout: Rollout) -> Tensor:
        return network(rollout.state)

    def save(self, network: Any, folder: Path) -> None:
        network.pipeline.save_pretrained(folder)

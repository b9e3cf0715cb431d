"""Models as policies. `compact` gives one answer, so noise on that answer is what explores."""

from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from ...judging.modalities import READINGS, readings
from ...judging.pictures import Picture
from ...models.checkpoint import save_model
from ...models.compact import Compact
from ...models.features import Inputs, prepare
from ...models.interface import Estimate, Traits
from .grpo import Rollout
from .recipes import GrpoStage

_SPREADS = torch.tensor([0.02] * 3 + [0.2] * READINGS)
"""At a noise of 1. Albedo's is small, or no two points would ever be of one paint."""


class Policy(Protocol):
    """Its methods take the `network` to use: the one in training, its average, or the frozen one."""

    @property
    def network(self) -> nn.Module: ...

    @property
    def traits(self) -> Traits: ...

    def estimate(self, network: nn.Module, picture: Picture) -> Estimate:
        """As in use."""

    def explore(
        self, network: nn.Module, picture: Picture, rows: Tensor, used: Tensor, chance: torch.Generator
    ) -> Rollout:
        """`used` [n,READINGS] marks the readings of the pixels `rows` [n] that the reward depends on."""

    def means(self, network: nn.Module, rollout: Rollout) -> Tensor: ...

    def save(self, network: nn.Module, folder: Path) -> None: ...


class CompactPolicy:
    def __init__(self, network: Compact, stage: GrpoStage, device: torch.device) -> None:
        self.network, self.traits, self.stage, self.device = network, network.traits, stage, device

    def estimate(self, network: nn.Module, picture: Picture) -> Estimate:
        assert isinstance(network, Compact)
        return network.estimate(picture.views)

    def explore(
        self, network: nn.Module, picture: Picture, rows: Tensor, used: Tensor, chance: torch.Generator
    ) -> Rollout:
        inputs = prepare(picture.views, rows).changed(lambda part: part.to(self.device))
        state = inputs, picture.colour[rows].to(self.device)
        mean = self._means(network, *state)
        spread = _SPREADS.repeat(len(rows)).to(self.device) * self.stage.noise
        noise = torch.randn(self.stage.group, 1, len(spread), generator=chance)
        action = mean + spread * noise.to(self.device)
        acted = pad(used, (0, 3)).flatten().nonzero()[:, 0].to(self.device)
        found = action.view(self.stage.group, len(rows), -1)[..., :READINGS]
        return Rollout(state, mean, spread, action, found.cpu(), acted)

    def means(self, network: nn.Module, rollout: Rollout) -> Tensor:
        return self._means(network, *rollout.state)

    def save(self, network: nn.Module, folder: Path) -> None:
        assert isinstance(network, Compact)
        save_model(network, folder)

    def _means(self, network: nn.Module, inputs: Inputs, colour: Tensor) -> Tensor:
        """The readings, and the light's level and colour, which no question asks but the KL must hold."""
        maps = network(inputs).changed(lambda values: values[0])
        return torch.cat([readings(colour, maps), maps.irradiance.log()], 1).view(1, 1, -1)

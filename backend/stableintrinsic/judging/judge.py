"""What every judge does, and what those that we train share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from ..tensors import checksum
from .modalities import JUDGED, Modality
from .pictures import Picture

UNSURE = -1
Asked = list[tuple[Modality, Tensor]]
"""Pairs to judge in one picture."""


class Judge(Protocol):
    @property
    def name(self) -> str:
        """Another judge, or this one with other weights, has another."""

    def answers(self, picture: Picture, modality: Modality, pairs: Tensor) -> Tensor:
        """For each pair, 1 if the modality's relation holds, 0 if not, or UNSURE."""


class TrueJudge:
    """Reads the answers off a render's true maps."""

    name = "truth"

    def answers(self, picture: Picture, modality: Modality, pairs: Tensor) -> Tensor:
        assert picture.truth is not None
        truth = picture.truth[picture.rows(pairs)]
        return modality.relation(truth).long().where(modality.is_clear(truth), UNSURE)


@dataclass(frozen=True)
class JudgeConfig:
    """It is stored with the weights."""

    kind: str = "fast"  # or "language"
    base: str = "facebook/dinov2-small"  # a hub name or a folder; a fast judge may have none
    view_px: int = 128  # of the renders that it learns from
    modalities: Sequence[str] = JUDGED  # that it learns. A fast judge abstains on the others
    absolute: bool = False  # a fast judge grades each point alone, and the grades are compared
    rank: int = 16  # of a language judge's LoRA
    processor: dict[str, Any] = field(default_factory=dict)  # settings of a language judge's


class LearnedJudge(nn.Module):
    """Its state is only what it learns. The pretrained `frozen` model is kept out of that."""

    frozen: Any

    def __init__(self, config: JudgeConfig, frozen: nn.Module | None) -> None:
        super().__init__()
        self.config, self.__dict__["frozen"] = config, frozen

    @property
    def name(self) -> str:
        return f"{self.config.kind} judge {checksum(self)}"

    def placed(self, device: torch.device | str) -> "LearnedJudge":
        if self.frozen:
            self.frozen.to(device)
        return self.to(device)

    def forward(self, picture: Picture, asked: Asked) -> Tensor:
        """The log odds [n] that each relation holds."""
        raise NotImplementedError

    @torch.no_grad()
    def answers(self, picture: Picture, modality: Modality, pairs: Tensor) -> Tensor:
        return (self(picture, [(modality, pairs)]) > 0).long().cpu()

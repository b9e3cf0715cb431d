"""Tuning a model to agree with a judge, as a task for the shared training loop."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ...colour import to_srgb
from ...errors import UserError
from ...evaluation.metrics import mean_row
from ...images import to_integers, write_png
from ...judging.answers import Answered, alignments
from ...judging.judge import Judge
from ...judging.modalities import MODALITIES, modalities_of, readings
from ...judging.pairs import PAIRS, some_pairs
from ...judging.pictures import Picture
from ...tensors import checksum
from ..compact_task import CompactTask
from ..schedule import cosine_rate
from .album import Album
from .grpo import clipped_loss, divergence
from .policies import Policy
from .recipes import GrpoStage
from .rewards import Reward, consistent, judged

PREVIEW_PICTURES, KEPT_GUIDE_PIXELS = 8, 2**23


@dataclass(frozen=True)
class _Examined:
    """A held-out picture, with what the frozen model makes of it and the judge's answers."""

    picture: Picture
    readings: Tensor
    answered: Answered


class GrpoTask:
    def __init__(
        self, stage: GrpoStage, policy: Policy, judge: Judge, album: Album, supervised: CompactTask | None
    ) -> None:
        self.schedule, self.policy, self.judge, self.album = stage, policy, judge, album
        self.model, self.supervised = policy.network, supervised
        self.frozen = deepcopy(self.model).eval().requires_grad_(False)
        self.config = {"judge": judge.name, "reward": stage.reward, "start": checksum(self.frozen)}
        self.given = [MODALITIES[name] for name in modalities_of(policy.traits)]
        self.taught = [modality for modality in self.given if modality.name in stage.modalities]
        self._guide = lru_cache(KEPT_GUIDE_PIXELS // (stage.view_px or policy.traits.view_px) ** 2)(
            lambda number: self._readings(self.frozen, album.picture(number, False))
        )
        if not self.taught:
            raise UserError(
                f"The model gives none of the modalities. Use: {', '.join(m.name for m in self.given)}."
            )

    def begin(self, step: int, parts: range) -> None:
        self._held  # noqa: B018  (now and in every process, or the others would time out on a slow judge)
        if self.supervised:
            self.supervised.begin(step, parts)

    def optimiser(self) -> torch.optim.Optimizer:
        stage = self.schedule
        return torch.optim.AdamW(
            self.model.parameters(), stage.learning_rate, weight_decay=stage.weight_decay
        )

    def rate(self, progress: float) -> float:
        return cosine_rate(progress)

    def losses(self, model: nn.Module, average: nn.Module, step: int, part: int) -> dict[str, Tensor]:
        stage, rng = self.schedule, np.random.default_rng([self.schedule.seed, step, part])
        model.eval()  # or the policy would differ from its own copies
        if self.supervised and step % 2:
            lesson = self.supervised.losses(model, average, step, part)
            return {"supervised": torch.stack(list(lesson.values())).sum()}

        terms, chance = [], torch.Generator().manual_seed(int(rng.integers(2**62)))
        for number in rng.integers(self.album.count, size=stage.objects_per_step).tolist():
            reward = self._reward(picture := self.album.picture(number, False), number, rng)
            with torch.autocast(next(model.parameters()).device.type, torch.bfloat16, stage.half_precision):
                with torch.no_grad():
                    rollout = self.policy.explore(average, picture, reward.rows, reward.used, chance)
                    reference = self.policy.means(self.frozen, rollout)
                mean = self.policy.means(model, rollout)
            policy = clipped_loss(rollout, mean, reward.of(rollout.readings), stage.clip)
            terms.append(torch.stack([policy, divergence(mean, reference, rollout.spread).mean()]))
        policy, kl = torch.stack(terms).mean(0)
        return {"policy": policy, "kl": kl * stage.kl}

    @torch.no_grad()
    def report(self, average: nn.Module, folder: Path) -> dict[str, float]:
        """The agreement with the judge on held-out pictures, now and before any tuning."""
        self.policy.save(average, folder)
        found = [self._readings(average, held.picture) for held in self._held]
        _write_preview(self._held[:PREVIEW_PICTURES], found, folder / "preview.png")
        now = mean_row([alignments(own, held.answered) for held, own in zip(self._held, found, strict=True)])
        before = mean_row([alignments(held.readings, held.answered) for held in self._held])
        figures: dict[str, float] = {}
        for suffix, shares in (("", now), ("_before", before)):
            figures |= {name + suffix: share for name, share in shares.items()}
            figures[f"alignment{suffix}"] = float(np.mean([*shares.values()] or 0))
        return figures

    def _readings(self, network: nn.Module, picture: Picture) -> Tensor:
        return readings(picture.colour, self.policy.estimate(network, picture))

    def _reward(self, picture: Picture, number: int, rng: np.random.Generator) -> Reward:
        stage = self.schedule
        if stage.reward == "depth-normal":
            return consistent(picture, rng)
        modality = self.taught[rng.integers(len(self.taught))]
        guide = self._guide(number) if stage.guided else None
        pairs = some_pairs(picture, modality, stage.pairs, rng, guide)
        answers = self.judge.answers(picture, modality, pairs)
        answers = answers[rng.permutation(len(pairs)).tolist()] if stage.shuffled else answers
        return judged(picture, modality, pairs, answers, rng)

    @cached_property
    def _held(self) -> list[_Examined]:
        held, numbers = [], np.random.default_rng(0).permutation(self.album.held_count).tolist()
        for number in sorted(numbers[: self.schedule.validation_samples]):
            picture, rng = self.album.picture(number, True), np.random.default_rng(number)
            found = self._readings(self.frozen, picture)
            drawn = [(m, some_pairs(picture, m, PAIRS, rng, found)) for m in self.given]
            answered = [(m, picture.rows(pairs), self.judge.answers(picture, m, pairs)) for m, pairs in drawn]
            held.append(_Examined(picture, found, answered))
        return held


def _write_preview(held: list[_Examined], found: list[Tensor], file: Path) -> None:
    """A column for each picture: itself, then its albedo before and now."""
    columns = []
    for own, now in zip(held, found, strict=False):
        layers = to_srgb(own.picture.colour), own.readings[:, :3], now[:, :3]
        columns.append(torch.cat([own.picture.on_grey(layer) for layer in layers]))
    write_png(file, to_integers(torch.cat(columns, 1)))

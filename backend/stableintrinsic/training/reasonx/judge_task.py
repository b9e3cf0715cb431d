"""Training a judge on pairs from renders."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from ...images import to_integers
from ...judging.fast import grades
from ...judging.folders import save_judge
from ...judging.judge import UNSURE, Asked, LearnedJudge, TrueJudge
from ...judging.modalities import JUDGED, MODALITIES
from ...judging.pairs import MARKED_PX, draw_pairs, marked
from ...judging.pictures import Picture
from ..optimiser import MuonWithAdam
from ..schedule import cosine_rate
from .recipes import JudgeStage
from .renders import Renders


class JudgeTask:
    def __init__(self, stage: JudgeStage, judge: LearnedJudge, renders: Renders) -> None:
        self.schedule, self.model, self.renders, self.config = stage, judge, renders, asdict(stage.model)

    def begin(self, step: int, parts: range) -> None:
        """Renders are made as they are wanted."""

    def optimiser(self) -> torch.optim.Optimizer:
        rate, decay = self.schedule.learning_rate, self.schedule.weight_decay
        if self.schedule.model.kind == "fast":
            return MuonWithAdam(self.model, rate, decay)
        return torch.optim.AdamW(self.model.parameters(), rate, weight_decay=decay)

    def rate(self, progress: float) -> float:
        return cosine_rate(progress)

    def losses(self, model: nn.Module, average: nn.Module, step: int, part: int) -> dict[str, Tensor]:
        stage, rng = self.schedule, np.random.default_rng([self.schedule.seed, step, part])
        losses, names, device = [], stage.model.modalities, next(model.parameters()).device
        for number in rng.integers(stage.renders, size=stage.objects_per_step).tolist():
            picture = self.renders.picture(number)
            clear = self._asked(picture, names, stage.guided, rng)
            asked = clear or self._asked(picture, names[:1], False, rng)  # all processes must take each step
            with torch.autocast(device.type, torch.bfloat16, stage.half_precision):
                losses.append(self._loss(model(picture, asked).float(), picture, asked) * bool(clear))
        return {"judge": torch.stack(losses).mean()}

    def report(self, average: nn.Module, folder: Path) -> dict[str, float]:
        """On held-out objects. The pairs are always guided and of every modality, so runs can be compared."""
        save_judge(self.model, folder)
        found: dict[str, list[Tensor]] = {}
        shown = {}
        for number in range(self.schedule.validation_samples):
            picture = self.renders.picture(number, held=True)
            for modality, pairs in self._asked(picture, JUDGED, True, np.random.default_rng(number)):
                both = [judge.answers(picture, modality, pairs) for judge in (self.model, TrueJudge())]
                found.setdefault(modality.name, []).append(torch.stack(both))
                if number % len(JUDGED) == JUDGED.index(modality.name):
                    said, true = ((*modality.words, "unsure")[answers[0]] for answers in both)
                    shown[modality.name] = picture, pairs[0], f"{modality.name}: {said} (truly {true})"
        _write_preview(list(shown.values()), folder / "preview.png")
        return {
            f"{name}_{key}": value
            for name, parts in found.items()
            for key, value in judge_figures(*torch.cat(parts, 1)).items()
        }

    def _asked(self, picture: Picture, names: Sequence[str], guided: bool, rng: np.random.Generator) -> Asked:
        guide, count = picture.truth if guided else None, self.schedule.pairs
        drawn = [
            (MODALITIES[name], draw_pairs(picture, MODALITIES[name], count, rng, guide)) for name in names
        ]
        return [(modality, pairs) for modality, pairs in drawn if len(pairs)]

    def _loss(self, logits: Tensor, picture: Picture, asked: Asked) -> Tensor:
        assert picture.truth is not None
        truths = [(modality, picture.truth[picture.rows(pairs)]) for modality, pairs in asked]
        if self.schedule.model.absolute:
            wanted = torch.cat([grades(modality, truth) for modality, truth in truths])
            return cross_entropy(logits.flatten(0, 1), wanted.flatten().to(logits.device))
        wanted = torch.cat([modality.relation(truth) for modality, truth in truths])
        return binary_cross_entropy_with_logits(logits, wanted.to(logits))


def judge_figures(answers: Tensor, truth: Tensor) -> dict[str, float]:
    """Accuracy and macro F1 on the pairs that were answered, beside always giving the commonest answer."""
    sure = answers != UNSURE
    answers, truth = answers[sure], truth[sure]

    def scored(answers: Tensor) -> tuple[float, float]:
        right = [int(((answers == kind) & (truth == kind)).sum()) for kind in (0, 1)]
        wrong = len(truth) - sum(right)
        return sum(right) / max(len(truth), 1), sum(count / max(2 * count + wrong, 1) for count in right)

    commonest = torch.full_like(truth, int(2 * truth.sum() > len(truth)))
    keys = "accuracy", "f1", "commonest_accuracy", "commonest_f1", "pairs", "unsure"
    return dict(zip(keys, (*scored(answers), *scored(commonest), len(sure), int((~sure).sum())), strict=True))


def _write_preview(shown: list[tuple[Picture, Tensor, str]], file: Path) -> None:
    sheet = Image.new("RGB", (3 * MARKED_PX, 2 * MARKED_PX))
    for index, (picture, pair, caption) in enumerate(shown):
        tile = Image.fromarray(to_integers(marked(picture.image(MARKED_PX), pair)))
        ImageDraw.Draw(tile).text((8, 4), caption, "white", font_size=22, stroke_width=2, stroke_fill="black")
        sheet.paste(tile, (index % 3 * MARKED_PX, index // 3 * MARKED_PX))
    sheet.save(file)

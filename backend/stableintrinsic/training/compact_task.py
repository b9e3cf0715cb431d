"""Training `compact`."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from ..models.checkpoint import read_compact, save_model
from ..models.compact import Compact
from ..models.features import Inputs
from ..models.interface import Estimate
from ..models.loading import loading, model_folder
from .batches import Data, Sources
from .losses import material_losses
from .optimiser import MuonWithAdam
from .previews import write_preview, write_samples
from .recipe import Recipe
from .validation import validate


class CompactTask:
    def __init__(self, recipe: Recipe, sources: Sources, device: torch.device) -> None:
        torch.manual_seed(recipe.seed)
        self.schedule, self.sources, self.device = recipe, sources, device
        with loading(start := recipe.start_from):
            self.model = read_compact(model_folder(start)) if start else Compact(recipe.model)
        self.config = asdict(self.model.config)

    def begin(self, step: int, parts: range) -> None:
        self.data = Data(self.schedule, self.sources, self.device, step)

    def optimiser(self) -> torch.optim.Optimizer:
        return MuonWithAdam(self.model, self.schedule.learning_rate, self.schedule.weight_decay)

    def rate(self, progress: float) -> float:
        return min(1, (1.02 - progress) / 0.7)

    def losses(self, model: nn.Module, average: nn.Module, step: int, part: int) -> dict[str, Tensor]:
        recipe, rng = self.schedule, np.random.default_rng([self.schedule.seed, step, part, 1])
        subjects = self.data.draw(step, recipe.objects_per_step, rng)
        batch = self.data.batch(subjects, recipe.mix, partial(self._run, average), rng)
        return material_losses(self._run(model, batch.inputs), batch.truth)

    def report(self, average: nn.Module, folder: Path) -> dict[str, float]:
        assert isinstance(average, Compact)
        save_model(average, folder)
        write_preview(average, self.data, folder)
        if not (folder / "samples.png").exists():
            write_samples(self.data, folder)
        return validate(average, self.data)

    def _run(self, model: nn.Module, inputs: Inputs) -> Estimate:
        with torch.autocast(self.device.type, torch.bfloat16, self.schedule.half_precision):
            return model(inputs)

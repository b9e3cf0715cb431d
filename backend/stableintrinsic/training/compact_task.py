"""Training `compact`."""

from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor, nn

from ..errors import UserError
from ..models.checkpoint import read_compact, save_model
from ..models.compact import Compact
from ..models.loading import loading, model_folder
from ..tensors import is_fusing
from .batches import Batch, Sources
from .feed import Feed
from .growth import grown
from .losses import material_losses
from .optimiser import MuonWithAdam
from .previews import SHEET_SIDE, write_preview, write_samples
from .recipe import Recipe
from .replay import replayed
from .validation import validate


class CompactTask:
    def __init__(
        self, recipe: Recipe, sources: Sources, device: torch.device, run: Path | None = None
    ) -> None:
        torch.manual_seed(recipe.seed)
        self.schedule, self.sources, self.device = recipe, sources, device
        with loading(start := recipe.start_from):
            self.guide = read_compact(model_folder(start or "compact"))
        if not start:
            self.model = Compact(recipe.model)
        elif start == "compact" and not recipe.grow and run and (run / "model.safetensors").exists():
            self.model = read_compact(run)  # it may have begun from an earlier release's network
        else:
            self.model = grown(self.guide, recipe.model if recipe.grow else self.guide.config)
        self.learner: nn.Module = self.model
        if recipe.unlit_only:
            if not self.model.unlit:
                raise UserError("unlit_only needs a model with unlit_parts. Set those under [model].")
            self.model.requires_grad_(False)
            self.learner = self.model.unlit.requires_grad_()
        self.config, self._shown = asdict(self.model.config), list[Tensor]()

    def begin(self, step: int, parts: range) -> None:
        self.feed = Feed(self.schedule, self.sources, self.device, self.guide.to(self.device), step, parts)

    def optimiser(self) -> torch.optim.Optimizer:
        return MuonWithAdam(self.learner, self.schedule.learning_rate, self.schedule.weight_decay)

    def rate(self, progress: float) -> float:
        return min(1, (1.02 - progress) / 0.7)

    def losses(self, model: nn.Module, average: nn.Module, step: int, part: int) -> dict[str, Tensor]:
        batch = self.feed.at(step, part)
        if step % self.schedule.reuse == 0 and (room := SHEET_SIDE**2 - len(self._shown)):
            self._shown += batch.inputs.first_views()[:room]
        if model is not self.model or not is_fusing():  # several processes share gradients by `backward`
            return self._losses(model, batch)
        losses, gradient = self._with_gradient(batch)
        weights = list(self.learner.parameters())
        for weight, own in zip(weights, gradient.split([weight.numel() for weight in weights]), strict=True):
            weight.grad = own.view_as(weight) if weight.grad is None else weight.grad + own.view_as(weight)
        return losses

    def _losses(self, model: nn.Module, batch: Batch) -> dict[str, Tensor]:
        with torch.autocast(self.device.type, torch.bfloat16, self.schedule.half_precision, False):
            estimate = model(batch.inputs)
        return material_losses(estimate, batch.truth)

    @replayed
    def _with_gradient(self, batch: Batch) -> tuple[dict[str, Tensor], Tensor]:
        losses = self._losses(self.model, batch)
        total = torch.stack(list(losses.values())).sum() / self.schedule.accumulation
        gradients = torch.autograd.grad(total, list(self.learner.parameters()))
        return {name: term.detach() for name, term in losses.items()}, torch.cat(
            [g.flatten() for g in gradients]
        )

    def report(self, average: nn.Module, folder: Path) -> dict[str, float]:
        assert isinstance(average, Compact)
        save_model(average, folder)
        write_preview(average, self.feed.data, folder)
        if self._shown and not (folder / "samples.png").exists():
            write_samples(self._shown, folder)
        return validate(average, self.feed.data)

"""One stage, as a task for the shared training loop."""

from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, default_collate

from ...datasets.objects import Entry
from ...diffusion.pipeline import StableIntrinsicPipeline
from ...images import to_integers, write_png
from ..optimiser import MuonWithAdam
from .examples import Examples
from .objectives import OBJECTIVES, Autoencoding, Batch
from .recipes import STAGES, PaperRecipe

PREVIEW_OBJECTS = 8


class PaperTask:
    def __init__(
        self,
        recipe: PaperRecipe,
        stage: str,
        pipeline: StableIntrinsicPipeline,
        objects: tuple[Sequence[Entry], Sequence[Entry]],
    ) -> None:
        self.recipe, self.schedule, self.config = recipe, getattr(recipe, stage), {"stage": stage}
        self.model = OBJECTIVES[stage](pipeline, self.schedule, recipe.checkpointing)
        self.training, self.test = (Examples(entries, recipe.views, recipe.view_px) for entries in objects)
        self.device, self.seed = pipeline.device, [self.schedule.seed, STAGES.index(stage)]

    def begin(self, step: int, parts: range) -> None:
        size = self.schedule.objects_per_step
        batches = (
            [[*self.seed, now, part * size + index] for index in range(size)]
            for now in count(step)
            for part in parts
        )
        loader = DataLoader(
            self.training, batch_sampler=batches, num_workers=self.recipe.workers, collate_fn=list
        )
        self._coming: Iterator[list[Any]] = iter(loader)

    def optimiser(self) -> torch.optim.Optimizer:
        rate, decay = self.schedule.learning_rate, self.schedule.weight_decay
        if self.schedule.muon:
            return MuonWithAdam(self.model, rate, decay)
        return torch.optim.AdamW(
            self.model.parameters(), rate, weight_decay=decay, fused=self.device.type == "cuda"
        )

    def rate(self, progress: float) -> float:
        return 1 + (self.schedule.last_rate - 1) * progress

    def losses(self, model: nn.Module, average: nn.Module, step: int, part: int) -> dict[str, Tensor]:
        batch = self._collated(next(self._coming))
        if np.random.default_rng([*self.seed, step]).random() < self.recipe.single_views:
            seeds = batch.pop("seed")[:, None] + 7919 * torch.arange(self.recipe.views)
            batch = {key: values.flatten(0, 1)[:, None] for key, values in batch.items()}
            batch["seed"] = seeds.flatten()
        with self._precision():
            return model(batch)

    @torch.no_grad()
    def report(self, average: Any, folder: Path) -> dict[str, float]:
        """Test objects in one step: a column each of the image, then each map above its truth."""
        pipeline, examples = average.pipeline, self.test if self.test.entries else self.training
        batch = self._collated([examples[[index]] for index in range(PREVIEW_OBJECTS)])
        images, truth = batch["images"], average.targets(batch["maps"])
        with self._precision():
            if isinstance(average, Autoencoding):
                (latents,) = average.encoded(truth)
                spread, vae = float(latents.std()), pipeline.vae
                vae.register_to_config(scaling_factor=vae.config.scaling_factor / spread)
                found = pipeline.decode(latents.flatten(0, 2) / spread, []).view(truth.shape).clamp(0, 1)
            else:
                noise = torch.Generator().manual_seed(0)
                found = torch.stack([pipeline(views, generator=noise)[:, [0, -1]] for views in images])
        pipeline.save_pretrained(folder)
        rows = torch.stack([images, found[:, :, 0], truth[:, :, 0], found[:, :, 1], truth[:, :, 1]])[:, :, 0]
        write_png(
            folder / "preview.png", to_integers(rows.permute(0, 3, 1, 4, 2).flatten(2, 3).flatten(0, 1))
        )
        errors = (found - truth).square().mean((0, 1, 3, 4, 5))
        return {"albedo_mse": float(errors[0]), "material_mse": float(errors[1])}

    def _collated(self, examples: list[Any]) -> Batch:
        for example in examples:
            if isinstance(example, Exception):
                raise example
        batch = default_collate(examples)
        return {key: values if key == "seed" else values.to(self.device) for key, values in batch.items()}

    def _precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.schedule.half_precision)

"""Batches for the trainer. Each depends only on its seed, so a resumed run sees the same data."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ..models.features import Inputs, prepare
from ..models.interface import Views
from ..parallel import thread_map_alone
from .assets import SWATCH_PX, Assets, Model
from .pack import read_pack
from .recipe import Recipe
from .samples import SampleMaker, Truth
from .shapes import random_shape
from .staging import Staged, stage

LEAST_PIXELS = 16


@dataclass(frozen=True)
class Batch:
    inputs: Inputs
    truth: Truth
    colour: Tensor


class Data:
    def __init__(self, recipe: Recipe, pack: Path | None, device: torch.device) -> None:
        """Without a pack there are only generated shapes under generated lamps."""
        bare = Assets([], np.zeros((0, SWATCH_PX, SWATCH_PX, 9), np.uint8), torch.zeros(0))
        assets = read_pack(pack) if pack else bare
        self.recipe, self.maker = recipe, SampleMaker(assets, device)
        held = [zlib.crc32(model.name.encode()) % recipe.hold_out == 0 for model in assets.models]
        kept = [model for model, out in zip(assets.models, held, strict=True) if not out]
        spare = [model for model, out in zip(assets.models, held, strict=True) if out]
        shapes = [random_shape(seed) for seed in range(recipe.shapes + 2)]
        self.training = self._stage(kept + shapes[2:])
        self.validation = self._stage(spare or shapes[:2])

    def sample(self, objects: list[Staged], rng: np.random.Generator) -> tuple[Views, Truth]:
        staged = objects[rng.integers(len(objects))]
        return self.maker.make(staged, self.recipe.views, self.recipe.mix, rng)

    def batch(self, objects: list[Staged], *seed: int) -> Batch:
        rng = np.random.default_rng(seed)
        inputs, truths, colours = [], [], []
        for _ in range(self.recipe.objects_per_step):
            views, truth = self.sample(objects, rng)
            chosen = _neighbour_pairs(views.mask, self.recipe.pixels // 2, rng)
            inputs.append(prepare(views, chosen))
            truths.append([values[chosen] for values in vars(truth).values()])
            colours.append(views.colour[chosen])
        truth = Truth(*(torch.stack(column) for column in zip(*truths, strict=True)))
        return Batch(Inputs.join(inputs), truth, torch.stack(colours))

    def _stage(self, models: list[Model]) -> list[Staged]:
        with tqdm(total=len(models), desc="Casting rays", unit="object", disable=None) as bar:

            def work(model: Model) -> Staged:
                staged = stage(model, self.recipe.view_px, self.recipe.staged_views)
                staged.shots[:] = [shot for shot in staged.shots if shot.mask.sum() >= LEAST_PIXELS]
                bar.update()
                return staged

            return [staged for staged in thread_map_alone(work, models) if staged.shots]


def _neighbour_pairs(mask: Tensor, pairs: int, rng: np.random.Generator) -> Tensor:
    """Random masked pixels, then a neighbour of each (itself, where that is background)."""
    flat = mask.flatten()
    pixel = flat.nonzero()[:, 0]
    first = torch.from_numpy(rng.integers(len(pixel), size=pairs)).to(mask.device)
    steps = np.array([1, mask.shape[2], 1, mask.shape[2], 2, 2 * mask.shape[2]])
    beside = (pixel[first] + torch.from_numpy(rng.choice(steps, pairs)).to(mask.device)) % len(flat)
    return torch.cat([first, torch.where(flat[beside], flat.cumsum(0)[beside] - 1, first)])

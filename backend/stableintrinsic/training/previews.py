"""Pictures of what a run of `compact` trains on, and of what it has learned."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..colour import to_srgb
from ..images import to_integers, write_png
from ..models.compact import Compact
from ..models.features import prepare
from ..models.interface import decide_metal
from .batches import Data
from .dice import Dice
from .fitting import fitted_views
from .samples import Truth
from .scenes import Mix

PREVIEW_OBJECTS, SHEET_SIDE = 10, 10
BACKGROUND = 0.25


def write_samples(shown: list[Tensor], folder: Path) -> None:
    """A contact sheet of the first views [H,W,4] of training inputs."""
    images = torch.stack(shown + [torch.zeros_like(shown[0])] * (-len(shown) % SHEET_SIDE))
    tiles = images[..., :3].where(images[..., 3:] > 0, BACKGROUND)
    write_png(
        folder / "samples.png",
        to_integers(torch.cat([torch.cat(list(row), 1) for row in tiles.split(SHEET_SIDE)])),
    )


@torch.no_grad()
def write_preview(model: Compact, data: Data, folder: Path) -> None:
    """One held-out object a column: the input, then each estimated map above its truth."""
    columns, held, mix = [], data.held_staged + data.held_captured, Mix(repainted=0)
    for index in range(PREVIEW_OBJECTS):
        dice = Dice(np.random.default_rng(index), 1, data.device)
        samples = data.samples([held[dice.rng.integers(len(held))]], mix, dice.rng)
        views = fitted_views(samples, model, mix, dice)
        pixels = views.mask.flatten().nonzero()[:, 0]
        pixels = pixels[dice.put(dice.rng.permutation(len(pixels)))]
        maps, truth = (
            model(prepare(views, pixels[None], dice.each(samples.meshed))),
            Truth.unpack(samples.truth[:, pixels]),
        )
        pairs = [
            (to_srgb(maps.albedo), to_srgb(truth.albedo)),
            (maps.roughness, truth.roughness),
            (decide_metal(maps.metal_logit), truth.metallic),
            (to_srgb(maps.irradiance / 2), to_srgb(truth.irradiance / 2)),
            (maps.normal / 2 + 0.5, truth.normal / 2 + 0.5),
        ]
        rows = [to_srgb(views.colour[:, pixels]), *(row for pair in pairs for row in pair)]
        columns.append(torch.cat([_first_view(views.mask[0], pixels, row[0]) for row in rows]))
    write_png(folder / "preview.png", to_integers(torch.cat(columns, 1)))


def _first_view(mask: Tensor, pixels: Tensor, values: Tensor) -> Tensor:
    images = values.new_full((mask.numel(), 3), BACKGROUND)
    images[pixels] = values
    return images.view(*mask.shape, 3)[0]

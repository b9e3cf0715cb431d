"""A data set from our own shader, laid out as Arb-Objaverse, for runs that are given none."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import pad
from tqdm import tqdm

from ...images import to_integers, write_png
from ..batches import Data, Sources
from ..recipe import Recipe
from ..validation import CLEAN

VIEWS, LIGHTINGS = 4, 2
_MIX = replace(CLEAN, repainted=0.4, relit=1)


def generate(folder: Path, count: int, view_px: int, pack: Path | None) -> None:
    """Each object of the pack is used once at most, so that the test split shares none with training."""
    partial = folder.with_name(f".{folder.name}")
    shutil.rmtree(partial, ignore_errors=True)
    recipe = Recipe(
        views=VIEWS * LIGHTINGS, view_px=view_px, staged_views=VIEWS, shapes=count, hold_out=2**32
    )
    data = Data(recipe, Sources(pack), torch.device("cpu"))
    variations = data.pool.variations
    variations.recipe = replace(recipe, shapes=max(0, count - len(variations.names)))
    for index in tqdm(range(count), "Rendering", unit="object", disable=None):
        if (shots := variations[index]) and len(shots.rows) == VIEWS:
            again: dict = {
                key: torch.cat([getattr(shots, key)] * LIGHTINGS) for key in ("rows", "poses", "projections")
            }
            samples = data.samples([replace(shots, **again)], _MIX, np.random.default_rng(index))
            scene, place = samples.scene, partial / "000-000" / f"{index:05}"
            colours, truth = (
                values.view(*scene.mask.shape[1:], -1) for values in (scene.colour, samples.truth)
            )
            for shot, mask in enumerate(scene.mask[0, ..., None].float()):
                (light, view), maps = divmod(shot, VIEWS), truth[shot] * mask
                image = torch.cat([colours[shot] * mask, mask], 2)
                write_png(place / f"color_{light}_{view:02}.png", to_integers(image, srgb=True))
                write_png(place / f"albedo_{view:02}.png", to_integers(maps[..., :3], srgb=True))
                write_png(place / f"orm_{view:02}.png", to_integers(pad(maps[..., 3:5], (1, 0))))
            poses = scene.poses[0, :VIEWS] * torch.tensor([1, 1, 1, 0.5])  # its lengths are in diameters
            (place / "camera.json").write_text(json.dumps({"transform_matrix": poses.tolist()}))
    partial.rename(folder)

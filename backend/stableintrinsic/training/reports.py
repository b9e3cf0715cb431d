"""What a run leaves to look at: loss curves, samples and preview pictures."""

import json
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
from .scenes import Mix, to_images

PREVIEW_OBJECTS, SHEET_SIDE = 10, 10


def write_samples(data: Data, folder: Path) -> None:
    """A contact sheet of training inputs."""
    tiles = []
    for index in range(SHEET_SIDE**2):
        rng = np.random.default_rng(index)
        views = data.sample(data.draw(rng), data.recipe.mix, rng)[0]
        tiles.append(_first_view(views.mask, to_srgb(views.colour)))
    rows = torch.stack(tiles).unflatten(0, (SHEET_SIDE, SHEET_SIDE)).transpose(1, 2)
    write_png(folder / "samples.png", to_integers(rows.flatten(2, 3).flatten(0, 1)))


def write_curves(history: list[dict[str, float]], folder: Path) -> None:
    """`history.jsonl`, and one small chart of each figure in `curves.svg`."""
    (folder / "history.jsonl").write_text("".join(json.dumps(row) + "\n" for row in history))
    keys = [key for key in history[0] if key not in ("step", "minutes")]
    steps = np.array([row["step"] for row in history])
    charts = []
    for index, key in enumerate(keys):
        values = np.array([row[key] for row in history])
        x, y = steps / steps[-1] * 220, 120 - (values - values.min()) / (np.ptp(values) + 1e-12) * 90
        points = " ".join(map("{:.1f},{:.1f}".format, x, y))
        charts.append(
            f'<g transform="translate({index % 4 * 250 + 10},{index // 4 * 140})">'
            f'<text y="20">{key}: {values[0]:.3g} to {values[-1]:.3g}</text>'
            f'<polyline fill="none" stroke="teal" points="{points}"/></g>'
        )
    size = f'width="1000" height="{(len(keys) + 3) // 4 * 140}"'
    style = 'style="background:white;font:13px sans-serif"'
    (folder / "curves.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>{"".join(charts)}</svg>'
    )


@torch.no_grad()
def write_preview(model: Compact, data: Data, folder: Path) -> None:
    """One held-out object a column: the input, then each estimated map above its truth."""
    columns, held = [], data.held_staged + data.held_captured
    for index in range(PREVIEW_OBJECTS):
        rng = np.random.default_rng(index)
        views, truth = data.sample(held[rng.integers(len(held))], Mix(), rng)
        order = torch.from_numpy(rng.permutation(len(views.colour))).to(views.mask.device)
        maps, back = model(prepare(views, order)), order.argsort()
        pairs = [
            (to_srgb(maps.albedo), to_srgb(truth.albedo)),
            (maps.roughness, truth.roughness),
            (decide_metal(maps.metal_logit), truth.metallic),
            (to_srgb(maps.irradiance / 2), to_srgb(truth.irradiance / 2)),
            (maps.normal / 2 + 0.5, truth.normal / 2 + 0.5),
        ]
        rows = [to_srgb(views.colour), *(row for guess, true in pairs for row in (guess[0, back], true))]
        columns.append(torch.cat([_first_view(views.mask, row) for row in rows]))
    write_png(folder / "preview.png", to_integers(torch.cat(columns, 1)))


def _first_view(mask: Tensor, values: Tensor) -> Tensor:
    return to_images(mask, values.expand(-1, 3), 0.25)[0]

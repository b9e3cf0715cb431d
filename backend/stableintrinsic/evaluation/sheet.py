"""The contact sheet: a row for each case, and three maps for the truth and for each model."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from scipy.ndimage import find_objects

from ..capture import MAPS
from .metrics import Seen

SHEET_CASES, TILE_PX, TITLE_PX, BACKGROUND = 16, 160, 20, (64, 64, 64)


class Sheet:
    def __init__(self) -> None:
        self._tiles: dict[str, dict[int, list[Image.Image]]] = {"truth": {}}

    def add(self, title: str, row: int, view: Seen, maps: np.ndarray) -> None:
        truth = [view.truth.get(key) for key in MAPS]
        self._tiles["truth"][row] = [_tile(view, values) for values in truth]
        self._tiles.setdefault(title, {})[row] = [_tile(view, values) for values in np.split(maps, [3, 4], 2)]

    def save(self, file: Path) -> None:
        size = 3 * TILE_PX * len(self._tiles), TITLE_PX + TILE_PX * len(self._tiles["truth"])
        sheet = Image.new("RGB", size, BACKGROUND)
        for column, (title, rows) in enumerate(self._tiles.items()):
            ImageDraw.Draw(sheet).text((3 * TILE_PX * column + 4, 2), title[-50:], "white", font_size=15)
            for row, tiles in rows.items():
                for index, tile in enumerate(tiles):
                    sheet.paste(tile, (TILE_PX * (3 * column + index), TITLE_PX + TILE_PX * row))
        sheet.save(file)


def _tile(view: Seen, values: np.ndarray | None) -> Image.Image:
    pixels = np.full((*view.mask.shape, 3), BACKGROUND, np.uint8)
    if values is not None:
        pixels[view.mask] = values[view.mask] * 255 + 0.5
    cropped = Image.fromarray(pixels[find_objects(view.mask.astype(int))[0]])
    return ImageOps.pad(cropped, (TILE_PX, TILE_PX), color=BACKGROUND)

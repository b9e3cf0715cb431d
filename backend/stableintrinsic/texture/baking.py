"""Fuses the estimate into UV textures."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..capture import Atlas
from ..colour import to_log
from ..errors import UserError
from ..geometry.raster import Texels, UvLayout
from ..geometry.rays import Hits
from ..geometry.surface import Surface
from ..parallel import spans
from .carry import Samples, corrected, encode_maps, place_of
from .fields import CellField, SampleField
from .photos import Projector

CELL_SIZE = 0.007
"""How far apart cells lie on the surface, in radii of the object: half a network pixel."""
MOST_CELLS_ACROSS = 768
TEXELS_PER_CHUNK = 1 << 16
FILL_WEIGHT = 2e-3
"""The weight of the fill against a photo's, which is 1 head on."""


class Baker:
    """Bakes one atlas. Both methods give bytes [H,W,5] and the share of the atlas that was seen."""

    def __init__(self, surface: Surface, uv: Tensor, faces: Tensor, atlas: Atlas) -> None:
        if not len(faces):
            raise UserError(f"No face belongs to the atlas '{atlas.name}'. Remove it from the capture.")
        layout = UvLayout(uv, faces)
        self.surface, self.texels = surface, layout.rasterise(atlas.width, atlas.height)
        texel_size = (float(surface.area_vectors[faces].norm(dim=1).sum()) / len(self.texels.index)) ** 0.5
        longest = max(atlas.width, atlas.height)
        step = max(1, min(CELL_SIZE / (texel_size + 1e-12), longest / 8), longest / MOST_CELLS_ACROSS)
        self.cells = layout.rasterise(max(1, round(atlas.width / step)), max(1, round(atlas.height / step)))
        self.cell_size = max(texel_size * step, CELL_SIZE)

    def from_colours(
        self, field: SampleField, colour_at: Callable[[Hits], Tensor]
    ) -> tuple[np.ndarray, float]:
        """Correct the mesh's own colours. Unseen texels borrow a correction, never a colour."""
        cell_colour = to_log(colour_at(self.cells.hits))
        cells = CellField(field, self.cells, self._place(self.cells.hits), cell_colour, self.cell_size)
        parts = []
        for span in self._chunks():
            hits = self.texels.hits[span]
            log_colour = to_log(colour_at(hits))
            correction = cells.at(_unit_xy(self.texels, span), self._place(hits), log_colour)
            parts.append(encode_maps(corrected(correction, log_colour)))
        return self.texels.padded(np.concatenate(parts)), cells.coverage

    def from_photos(self, fill: SampleField, projectors: Iterable[Projector]) -> tuple[np.ndarray, float]:
        """Blend the corrected photos, one in memory at a time, and fill what none of them saw."""
        place = torch.cat([self._place(self.texels.hits[span]) for span in self._chunks()])
        sums, weights = torch.zeros(len(place), 5), torch.zeros(len(place), 1)
        for projector in projectors:
            for span in self._chunks():
                seen, values, weight = projector.project(place[span])
                sums[span].index_add_(0, seen, values * weight)
                weights[span].index_add_(0, seen, weight)

        cells = CellField(fill, self.cells, self._place(self.cells.hits), None, self.cell_size)
        parts = []
        for span in self._chunks():
            fill_weight = (FILL_WEIGHT - weights[span] / 10).clamp(min=0)
            bare = fill_weight[:, 0].nonzero()[:, 0]
            filled = cells.at(_unit_xy(self.texels, bare + span.start), place[span][bare], None)
            sums[span].index_add_(0, bare, filled * fill_weight[bare])
            parts.append(encode_maps(sums[span] / (weights[span] + fill_weight)))
        return self.texels.padded(np.concatenate(parts)), float((weights > FILL_WEIGHT).float().mean())

    def _chunks(self) -> list[slice]:
        return spans(len(self.texels.index), TEXELS_PER_CHUNK)

    def _place(self, hits: Hits) -> Tensor:
        return place_of(
            hits.interpolate(self.surface.triangles), hits.interpolate(self.surface.outward_normals)
        )


def fill_field(samples: Samples) -> SampleField:
    """A field of finished values, for texels that have no colour of their own."""
    return SampleField(replace(samples, correction=corrected(samples.correction, samples.log_colour)))


def _unit_xy(texels: Texels, span: slice | Tensor) -> Tensor:
    return texels.pixels(span) / torch.tensor([texels.width, texels.height])

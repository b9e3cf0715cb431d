"""Fuses the estimate into UV textures."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..capture import DEFAULT_TEXTURE_PX, Atlas, Capture, Mesh, PartedMesh
from ..colour import to_log
from ..errors import UserError
from ..geometry.raster import Texels, UvLayout
from ..geometry.rays import Hits
from ..geometry.surface import Surface
from ..parallel import Result, spans, thread_map_alone
from .carry import Samples, encode_maps, places_on, with_lit
from .fields import CellField, SampleField
from .photos import Projector

CELL_SIZE = 0.007
"""How far apart cells lie on the surface, in radii of the object: half a network pixel."""
MOST_CELLS_ACROSS = 768
TEXELS_PER_CHUNK = 1 << 16
FILL_WEIGHT = 2e-3
"""The weight of the fill against a photo's, which is 1 head on."""


@dataclass(frozen=True)
class Baked:
    maps: np.ndarray  # [H,W,8] integers: albedo, roughness, metallic, the lit colour
    seen: np.ndarray  # [h,w,1] bytes, perhaps smaller
    coverage: float  # the share of the atlas that was seen


def atlases_of(capture: Capture, mesh: Mesh) -> list[Atlas]:
    atlases = capture.atlases or [Atlas("mesh", DEFAULT_TEXTURE_PX, DEFAULT_TEXTURE_PX)]
    if not isinstance(mesh, PartedMesh) or len(mesh.material_names) < 2:
        return atlases
    plain = (re.sub(r"\W+", "_", name)[:60] for name in mesh.material_names)
    return [replace(atlases[0], name=f"{atlases[0].name}_{n}_{name}") for n, name in enumerate(plain, 1)]


def layouts(mesh: Mesh, atlases: list[Atlas]) -> Iterator[UvLayout]:
    uv = torch.as_tensor(mesh.uv, dtype=torch.float32).nan_to_num(0, 0, 0)
    owner = torch.zeros(len(uv)) if mesh.face_atlas is None else torch.tensor(mesh.face_atlas)
    for index, atlas in enumerate(atlases):
        if not len(faces := (owner == index).nonzero()[:, 0]):
            raise UserError(f"No face belongs to the atlas '{atlas.name}'. Remove it from the capture.")
        yield UvLayout(uv, faces)


class Baker:
    """Bakes one atlas."""

    def __init__(self, surface: Surface, layout: UvLayout, atlas: Atlas) -> None:
        self.surface, self.bits = surface.ready(), atlas.bits
        self.texels = layout.rasterise(atlas.width, atlas.height)
        texel_size = (
            float(surface.area_vectors[layout.faces].norm(dim=1).sum()) / len(self.texels.index)
        ) ** 0.5
        longest = max(atlas.width, atlas.height)
        step = max(1, min(CELL_SIZE / (texel_size + 1e-12), longest / 8), longest / MOST_CELLS_ACROSS)
        self.cells = layout.rasterise(max(1, round(atlas.width / step)), max(1, round(atlas.height / step)))
        self.cell_size = max(texel_size * step, CELL_SIZE)

    def from_colours(self, field: SampleField, colour_at: Callable[[Hits], Tensor]) -> Baked:
        """Correct the mesh's own colours. Unseen texels borrow a correction, never a colour."""
        cells = self._cell_field(field, to_log(colour_at(self.cells.hits)))

        def values(span: slice) -> Tensor:
            hits = self.texels.hits[span]
            log_colour = to_log(colour_at(hits))
            correction = cells.at(self.texels.unit_xy(span), places_on(self.surface, hits), log_colour)
            return with_lit(correction, log_colour)

        return self._baked(values, self.cells, cells.seen)

    def from_photos(self, fill: SampleField, projectors: Iterable[Projector]) -> Baked:
        """Blend the corrected photos, taking one at a time, and fill what none of them saw."""
        cells = self._cell_field(fill, None)
        place = torch.cat(self._each_chunk(lambda span: places_on(self.surface, self.texels.hits[span])))
        sums, weights = torch.zeros(len(place), 8), torch.zeros(len(place), 1)

        def add(projector: Projector, span: slice) -> None:
            seen, found, weight = projector.project(place[span])
            sums[span].index_add_(0, seen, found * weight)
            weights[span].index_add_(0, seen, weight)

        for projector in projectors:
            self._each_chunk(partial(add, projector))

        def values(span: slice) -> Tensor:
            fill_weight = (FILL_WEIGHT - weights[span] / 10).clamp(min=0)
            bare = fill_weight[:, 0].nonzero()[:, 0]
            filled = cells.at(self.texels.unit_xy(bare + span.start), place[span][bare], None)
            return sums[span].index_add_(0, bare, filled * fill_weight[bare]) / (weights[span] + fill_weight)

        return self._baked(values, self.texels, weights[:, 0] > FILL_WEIGHT)

    def _baked(self, values: Callable[[slice], Tensor], grid: Texels, seen: Tensor) -> Baked:
        encoded = np.empty((len(self.texels.index), 8), f"u{self.bits // 8}")
        self._each_chunk(lambda span: np.copyto(encoded[span], encode_maps(values(span), self.bits)))
        shown = grid.padded(seen.byte().numpy()[:, None] * 255)
        return Baked(self.texels.padded(encoded), shown, float(seen.float().mean()))

    def _each_chunk(self, work: Callable[[slice], Result]) -> list[Result]:
        return thread_map_alone(work, spans(len(self.texels.index), TEXELS_PER_CHUNK))

    def _cell_field(self, field: SampleField, log_colour: Tensor | None) -> CellField:
        return CellField(
            field, self.cells, places_on(self.surface, self.cells.hits), log_colour, self.cell_size
        )


def fill_field(samples: Samples) -> SampleField:
    """A field of finished values, for texels that have no colour of their own."""
    return SampleField(replace(samples, correction=with_lit(samples.correction, samples.log_colour)))

"""Carries an estimate from coarse samples to fine points, without crossing edges.

What is carried is the correction, the log ratio of albedo to colour, so the fine points' own
colours supply all the detail. Values have five channels: log RGB, roughness, the log odds of metal.

Torch vectorises only along the last axis, so sums over every texel are done with the texels laid along it.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, embedding_bag, pad

from ..colour import from_log, to_srgb
from ..geometry.rays import Hits
from ..geometry.surface import Surface
from ..images import to_integers
from ..models.interface import decide_metal

COLOUR_TOLERANCE = 0.35
"""The log colour difference at which a sample counts half."""
NORMAL_WEIGHT = 0.04
"""A unit difference in normal counts as this distance, in radii of the object."""


@dataclass(frozen=True)
class Samples:
    place: Tensor  # [S,6]: position, then the normal times NORMAL_WEIGHT; zeros without a mesh
    log_colour: Tensor  # [S,3]
    correction: Tensor  # [S,5]

    @classmethod
    def join(cls, parts: list["Samples"]) -> "Samples":
        return cls(
            *(torch.cat(column) for column in zip(*(vars(part).values() for part in parts), strict=True))
        )

    def __getitem__(self, index: Tensor | slice) -> "Samples":
        return Samples(self.place[index], self.log_colour[index], self.correction[index])

    @property
    def values(self) -> Tensor:
        return corrected(self.correction, self.log_colour)

    def blend(self, neighbours: Tensor, nearness: Tensor, log_colour: Tensor | None) -> Tensor:
        """The mean correction [N,5] of each point's `neighbours` [N,K], favouring those of its colour."""
        if log_colour is not None:
            nearness = nearness / (
                1 + squared_gaps(self.log_colour, neighbours, log_colour) / (3 * COLOUR_TOLERANCE**2)
            )
        weights = nearness / nearness.sum(1, keepdim=True).clamp(min=1e-30)
        return embedding_bag(neighbours, self.correction.contiguous(), per_sample_weights=weights, mode="sum")


def places_on(surface: Surface, hits: Hits) -> Tensor:
    normal = hits.interpolate(surface.outward_normals)
    return torch.cat([hits.interpolate(surface.triangles), normal * NORMAL_WEIGHT], 1)


def squared_gaps(table: Tensor, neighbours: Tensor, own: Tensor) -> Tensor:
    """Squared distances [N,K] from `own` [N,C] to the rows of `table` that `neighbours` name."""
    gaps = embedding(neighbours.T, table).sub_(own.contiguous())
    return (gaps.square_() @ gaps.new_ones(table.shape[1])).T


def grid_neighbours(grid: Tensor, pixels: Tensor, reach: int) -> tuple[Tensor, Tensor]:
    """The entries [N,(2*reach)^2] of `grid` [H,W] around pixel coordinates, and their tent weights."""
    centred = torch.stack(pixels.unbind(1))[:, None] - 0.5
    cells = centred.floor() + torch.arange(1 - reach, reach + 1)[:, None]
    tent = (1 - (cells - centred).abs_() / reach) ** reach
    x, y = cells[0].clamp_(0, grid.shape[1] - 1).int(), cells[1].clamp_(0, grid.shape[0] - 1).int()
    entries = grid.flatten().index_select(0, (y[:, None] * grid.shape[1] + x).flatten())
    return entries.view((2 * reach) ** 2, -1).T, (tent[1, :, None] * tent[0]).flatten(0, 1).T


def corrected(correction: Tensor, log_colour: Tensor) -> Tensor:
    return correction + pad(log_colour, (0, 2))


def with_lit(correction: Tensor, log_colour: Tensor) -> Tensor:
    """The finished values, followed by the colour that they were made from."""
    return torch.cat([corrected(correction, log_colour), log_colour], -1)


def encode_maps(values: Tensor, bits: int = 8) -> np.ndarray:
    """Integers for as many as there are of: sRGB albedo, roughness, metallic, sRGB lit colour."""
    planes = torch.stack(values.unbind(-1))
    albedo = from_log(planes[:3])
    albedo = albedo / albedo.amax(0).clamp(min=1)  # clipping one channel would shift the hue
    parts = [to_srgb(albedo), planes[3:4], decide_metal(planes[4:5]), to_srgb(from_log(planes[5:]))]
    return np.moveaxis(to_integers(torch.cat(parts), bits), 0, -1)

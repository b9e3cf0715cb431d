"""Carries an estimate from coarse samples to fine points, without crossing edges.

What is carried is the correction, the log ratio of albedo to colour, so the fine points' own
colours supply all the detail. Values have five channels: log RGB, roughness, the log odds of metal.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from ..colour import from_log
from ..images import to_bytes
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

    def blend(self, neighbours: Tensor, nearness: Tensor, log_colour: Tensor | None) -> Tensor:
        """The mean correction [N,5] of each point's `neighbours` [N,K], favouring those of its colour."""
        if log_colour is not None:
            nearness = nearness / (
                1 + squared_gaps(self.log_colour, neighbours, log_colour) / (3 * COLOUR_TOLERANCE**2)
            )
        weights = nearness / nearness.sum(1, keepdim=True).clamp(min=1e-30)
        return embedding_bag(neighbours, self.correction.contiguous(), per_sample_weights=weights, mode="sum")


def place_of(position: Tensor, normal: Tensor) -> Tensor:
    return torch.cat([position, normal * NORMAL_WEIGHT], 1)


def squared_gaps(table: Tensor, neighbours: Tensor, own: Tensor) -> Tensor:
    """Squared distances [N,K] from `own` [N,C] to the rows of `table` that `neighbours` name."""
    gaps = (
        table.index_select(0, neighbours.flatten()).view(*neighbours.shape, table.shape[1]).sub_(own[:, None])
    )
    return gaps.square_() @ gaps.new_ones(table.shape[1])


def grid_neighbours(grid: Tensor, pixels: Tensor, reach: int) -> tuple[Tensor, Tensor]:
    """The entries [N,(2*reach)^2] of `grid` [H,W] around pixel coordinates, and their tent weights."""
    offsets = torch.arange(1 - reach, reach + 1)
    cells = (pixels - 0.5).floor()[:, :, None] + offsets
    tent = (1 - (cells + 0.5 - pixels[:, :, None]).abs() / reach) ** reach
    x, y = cells[:, 0].long().clamp_(0, grid.shape[1] - 1), cells[:, 1].long().clamp_(0, grid.shape[0] - 1)
    entries = grid.take(y[:, :, None] * grid.shape[1] + x[:, None])
    return entries.flatten(1), (tent[:, 1, :, None] * tent[:, 0, None]).flatten(1)


def corrected(correction: Tensor, log_colour: Tensor) -> Tensor:
    return correction + pad(log_colour, (0, 2))


def encode_maps(values: Tensor) -> np.ndarray:
    """Bytes [...,5]: sRGB albedo, roughness, metallic."""
    log_albedo, roughness, metal_logit = values.split([3, 1, 1], -1)
    albedo = from_log(log_albedo)
    albedo = albedo / albedo.amax(-1, keepdim=True).clamp(min=1)  # clipping one channel would shift the hue
    return np.concatenate(
        [to_bytes(albedo, srgb=True), to_bytes(roughness), to_bytes(decide_metal(metal_logit))], -1
    )

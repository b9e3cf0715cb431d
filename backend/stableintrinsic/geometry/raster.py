"""Finds the point on the mesh under each texel."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ..parallel import spans, thread_map, thread_map_alone
from .rays import Hits, RayCaster

TEXELS_PER_BAND = 1 << 16


@dataclass(frozen=True)
class Texels:
    width: int
    height: int
    index: Tensor  # [N], ascending, into the image's rows laid end to end, top row first
    hits: Hits

    def unit_xy(self, some: slice | Tensor) -> Tensor:
        """The centres [n,2] of some of the texels, as shares of the width and height."""
        row, column = (torch.from_numpy(part) for part in np.divmod(self.index[some].numpy(), self.width))
        return torch.stack([(column + 0.5) / self.width, (row + 0.5) / self.height]).T

    def padded(self, values: np.ndarray) -> np.ndarray:
        """An image of per-texel values [N,C], in which bare texels copy the nearest covered one."""
        covered = np.zeros(self.height * self.width, bool)
        covered[self.index.numpy()] = True
        nearest = nearest_covered(covered.reshape(self.height, self.width))
        image = np.empty((*nearest.shape, *values.shape[1:]), values.dtype)
        thread_map(lambda rows: values.take(nearest[rows], 0, image[rows], "clip"), _bands(*nearest.shape))
        return image


class UvLayout:
    def __init__(self, uv: Tensor, faces: Tensor) -> None:
        """The layout of `faces` [n], whose UVs are among `uv` [F,3,2]. Each is moved into the first tile."""
        corners = uv[faces] - uv[faces].mean(1, keepdim=True).floor()
        self.faces, self._corners = faces, torch.stack([corners[..., 0], 1 - corners[..., 1]], 2)
        self._caster = RayCaster(pad(self._corners, (0, 1)))

    def rasterise(self, width: int, height: int) -> Texels:
        """Texels whose centres lie in a face, and those crossed by faces too thin to hold a centre."""
        thin_index, thin = self._thin_faces(width, height)
        across = pad((torch.arange(width)[:, None] + 0.5) / width, (0, 2)) + torch.tensor([0, 0, 1])

        def band(rows: slice) -> tuple[Tensor, Tensor, Tensor]:
            first, origins = rows.start * width, across.repeat(rows.stop - rows.start, 1, 1)
            origins[..., 1] = (torch.arange(rows.start, rows.stop)[:, None] + 0.5) / height
            hits = self._caster.cast(origins.view(-1, 3), torch.tensor([0.0, 0, -1]))
            here = slice(*torch.searchsorted(thin_index, torch.tensor([first, rows.stop * width])).tolist())
            bare = hits.face[thin_index[here] - first] < 0
            local, extra = thin_index[here][bare] - first, thin[here][bare]
            hits.face[local], hits.barycentric[local] = extra.face, extra.barycentric
            covered = (hits.face >= 0).nonzero()[:, 0]
            face = self.faces.index_select(0, hits.face.index_select(0, covered))
            # Longs would add 2 GB at 16K.
            return (covered + first).int(), face.int(), hits.barycentric.index_select(0, covered)

        found = thread_map_alone(band, _bands(height, width))
        index, face, barycentric = (torch.cat(column) for column in zip(*found, strict=True))
        return Texels(width, height, index, Hits(face, barycentric))

    def _thin_faces(self, width: int, height: int) -> tuple[Tensor, Hits]:
        """One point in each texel along the middle of each face under two texels wide."""
        corners = self._corners * torch.tensor([width, height])
        edges = corners.roll(1, 1) - corners.roll(2, 1)  # each opposite its corner
        lengths = edges.norm(dim=2)
        twice_area = (edges[:, 0, 0] * edges[:, 1, 1] - edges[:, 0, 1] * edges[:, 1, 0]).abs()
        steps = (lengths.amax(1).clamp(max=width + height).long() + 1) * (twice_area <= 2 * lengths.amax(1))
        face = torch.repeat_interleave(steps)
        along = ((torch.arange(len(face)) - (steps.cumsum(0) - steps)[face] + 0.5) / steps[face])[:, None]
        tip = torch.eye(3)[lengths.argmin(1)[face]]
        hits = Hits(face, (tip * along + (1 - tip) * (1 - along) / 2)[:, 1:])
        x, y = hits.interpolate(corners).long().unbind(1)
        index = y.clamp(0, height - 1) * width + x.clamp(0, width - 1)
        first = torch.from_numpy(np.unique(index.numpy(), return_index=True)[1])
        return index[first], hits[first]


def _bands(height: int, width: int) -> list[slice]:
    return spans(height, max(1, TEXELS_PER_BAND // width))


def nearest_covered(covered: np.ndarray) -> np.ndarray:
    """For each pixel, the nearest pixel set in `covered` [H,W], as its rank among those."""
    bare = np.logical_not(covered).view(np.uint8)
    return cv2.distanceTransformWithLabels(bare, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)[1] - 1

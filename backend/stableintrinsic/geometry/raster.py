"""Finds the point on the mesh under each texel."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ..parallel import spans
from .rays import Hits, RayCaster

TEXELS_PER_BAND = 1 << 20


@dataclass(frozen=True)
class Texels:
    width: int
    height: int
    index: Tensor  # [N], ascending, into the image's rows laid end to end, top row first
    hits: Hits

    def pixels(self, span: slice | Tensor) -> Tensor:
        """The centres [n,2] of some of the texels."""
        return torch.stack([self.index[span] % self.width, self.index[span] // self.width], 1) + 0.5

    def padded(self, values: np.ndarray) -> np.ndarray:
        """An image of per-texel values [N,C], in which bare texels copy the nearest covered one."""
        covered = np.zeros(self.height * self.width, bool)
        covered[self.index.numpy()] = True
        nearest = nearest_covered(covered.reshape(self.height, self.width))
        image = np.empty((*nearest.shape, *values.shape[1:]), values.dtype)
        for rows in spans(self.height, max(1, TEXELS_PER_BAND // self.width)):
            image[rows] = values.take(nearest[rows], 0)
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
        x, found = (torch.arange(width) + 0.5) / width, []
        for rows in spans(height, max(1, TEXELS_PER_BAND // width)):
            y = (torch.arange(rows.start, rows.stop) + 0.5) / height
            origins = torch.stack(torch.broadcast_tensors(x, y[:, None], torch.ones(1)), 2).view(-1, 3)
            hits = self._caster.cast(origins, torch.tensor([0.0, 0, -1]))
            local = thin_index - rows.start * width
            extra = ((local >= 0) & (local < len(origins))).nonzero()[:, 0]
            extra = extra[hits.face[local[extra]] < 0]
            hits.face[local[extra]], hits.barycentric[local[extra]] = (
                thin.face[extra],
                thin.barycentric[extra],
            )
            covered = (hits.face >= 0).nonzero()[:, 0]
            index, face = covered + rows.start * width, self.faces[hits.face[covered]]
            found.append((index.int(), face.int(), hits.barycentric[covered]))  # longs would add 2 GB at 16K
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


def nearest_covered(covered: np.ndarray) -> np.ndarray:
    """For each pixel, the nearest pixel set in `covered` [H,W], as its rank among those."""
    bare = np.logical_not(covered).view(np.uint8)
    return cv2.distanceTransformWithLabels(bare, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)[1] - 1

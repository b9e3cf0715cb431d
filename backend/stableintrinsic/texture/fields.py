"""The estimate as a function of place on the surface. Working in 3D is what keeps UV seams away."""

import torch
from scipy.spatial import cKDTree
from torch import Tensor

from ..geometry.raster import Texels
from .carry import Samples, grid_neighbours, squared_gaps

NEIGHBOURS = 10
MOST_SAMPLES, SPARSE_SAMPLES = 400_000, 1500
SEEN_WITHIN = 0.04
"""A point this near a sample, in radii of the object, counts as seen."""


class SampleField:
    """Blends the nearest samples of all views.

    A view leaves samples only where it sees the surface, and fewer where it sees it at a slant,
    so views count by visibility and angle.
    """

    def __init__(self, samples: Samples) -> None:
        order = torch.randperm(len(samples.place), generator=torch.Generator().manual_seed(0))
        self._levels = [samples[order[:count]] for count in (MOST_SAMPLES, SPARSE_SAMPLES)]
        self.samples = self._levels[0]
        self._trees = [cKDTree(level.place.numpy(), balanced_tree=False) for level in self._levels]

    def at(self, place: Tensor, log_colour: Tensor | None) -> tuple[Tensor, Tensor]:
        """The corrections [N,5] at places [N,6], and whether each was seen."""
        values, gap = self._blend(0, place, log_colour)
        far = gap > SEEN_WITHIN
        if far.any():  # the nearest samples alone would draw streaks across a gap
            smooth = self._blend(1, place[far], None if log_colour is None else log_colour[far])[0]
            values[far] = values[far].lerp(smooth, (gap[far, None] / SEEN_WITHIN / 2 - 0.5).clamp(max=1))
        return values, ~far

    def nearest(self, place: Tensor, level: int = 0) -> tuple[Tensor, Tensor, Tensor]:
        """The neighbours [N,K] of places, their weights, and the distance [N] to the first."""
        ranks = range(1, min(NEIGHBOURS * (1 + level), self._trees[level].n) + 1)
        found = self._trees[level].query(place.numpy(), list(ranks), eps=0.5, workers=torch.get_num_threads())
        gap, neighbours = torch.from_numpy(found[0]).float(), torch.from_numpy(found[1])
        nearness = (1 - (gap / (gap[:, -1:] + 1e-9)).square()).square() + 1e-4  # fades out at the last one
        return neighbours, nearness, gap[:, 0]

    def _blend(self, level: int, place: Tensor, log_colour: Tensor | None) -> tuple[Tensor, Tensor]:
        neighbours, nearness, gap = self.nearest(place, level)
        return self._levels[level].blend(neighbours, nearness, log_colour), gap


class CellField:
    """A `SampleField` evaluated once on a coarse grid of the atlas, which makes it quick to look up."""

    def __init__(
        self, field: SampleField, cells: Texels, place: Tensor, log_colour: Tensor | None, size: float
    ) -> None:
        """`size` is about how far apart neighbouring cells lie on the surface."""
        values, self.seen = field.at(place, log_colour)
        self._field, self._reach = field, 2.5 * size
        self._cells = Samples(place, place[:, :3] if log_colour is None else log_colour, values)
        self._grid = torch.from_numpy(cells.padded(torch.arange(len(place)).numpy()))

    def at(self, unit_xy: Tensor, place: Tensor, log_colour: Tensor | None) -> Tensor:
        """The corrections [N,5] at texels, given as shares [N,2] of the atlas's width and height."""
        neighbours, tent = grid_neighbours(self._grid, unit_xy * torch.tensor(self._grid.shape[::-1]), 1)
        nearness = tent / (1 + (squared_gaps(self._cells.place, neighbours, place) / self._reach**2) ** 3)
        values = self._cells.blend(neighbours, nearness, log_colour)
        stray = nearness.sum(1) < 0.05  # on an island so small that its cells belong to others
        if stray.any():
            values[stray] = self._field.at(place[stray], None if log_colour is None else log_colour[stray])[0]
        return values

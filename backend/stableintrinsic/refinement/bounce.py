"""The light that an object sheds on itself. The photos say how bright it is, so that needs no solving.

It comes from patches. Each is what faces one way in one cell of a grid, since the two sides of a jug's wall
differ in brightness.
"""

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

from ..geometry.cameras import sphere_directions
from ..geometry.rays import Hits
from ..geometry.surface import Points, Surface
from ..lighting.shader import diffuse_transfer
from ..parallel import spans
from ..tensors import dot

POINTS_AT_ONCE = 2048
_GRID, _SIDES, _NEIGHBOURS, _OPENNESS_RAYS = 24, 6, 4, 96
_FACING = 0.12
"""The distance, in radii of the object, that a unit difference in normal counts as."""


def trace(surface: Surface, points: Points, directions: Tensor) -> Tensor:
    """The shader's paths [P,D]: each direction's own number where it is open, or else the patch met."""
    count = len(directions)
    paths = count + _patch_at(points.position, points.normal)[:, None].repeat(1, count)
    for span in spans(len(paths), POINTS_AT_ONCE):
        way, point = (directions @ points.face_normal[span].T > 0).nonzero(as_tuple=True)
        rays = directions.index_select(0, way)
        hits = surface.caster.cast(points[span].ray_origin.index_select(0, point), rays)
        met = hits.face >= 0
        hits, rays = hits[met], rays[met]
        across = surface.area_vectors.index_select(0, hits.face)
        patches = _patch_at(hits.interpolate(surface.triangles), across * -dot(across, rays).sign())
        paths[span][point, way] = way.int().masked_scatter(met, count + patches)
    return paths


def patch_radiance(
    surface: Surface, points: Points, directions: Tensor, paths: Tensor, glow: Tensor, albedo: Tensor
) -> Tensor:
    """The table that `paths` name, from each point's `glow` [P,3] and `albedo` [P,3].

    A patch is as bright as the points nearest to it, but for how much more or less of the sky it sees. No
    photo shows the depths of a jug, and they are far darker than its rim.
    """
    radiance = torch.zeros(len(directions) + _SIDES * _GRID**3, 3)
    rows, patches = _one_point_each(surface, points, directions, paths, len(radiance))
    own, wanted = (torch.cat([p.position, p.normal * _FACING], 1).numpy() for p in (points, patches))
    found = cKDTree(own).query(wanted, _NEIGHBOURS, eps=0.5)[1].clip(max=len(own) - 1)
    near, ways = torch.from_numpy(found), sphere_directions(_OPENNESS_RAYS)
    kept = albedo[near].mean(1).clamp(0, 0.9)

    def irradiance(openness: Tensor) -> Tensor:
        """Under an even sky, with all bounces, if what hides the sky is as open itself."""
        return (openness + 0.02) / (1 - kept * (0.98 - openness.clamp(max=1)))

    here = dot(surface.visibility(patches, ways), diffuse_transfer(patches.normal, ways))
    there = dot(paths < len(directions), diffuse_transfer(points.normal, directions))[near].mean(1)
    radiance[rows] = glow[near].mean(1) * (irradiance(here) / irradiance(there)).clamp(max=2)
    return radiance


def _one_point_each(
    surface: Surface, points: Points, directions: Tensor, paths: Tensor, size: int
) -> tuple[Tensor, Points]:
    """The rows of the patches that are met, and where the last ray to each met it."""
    last = np.full(size, -1, np.int32)
    last[paths.numpy().ravel()] = np.arange(paths.numel(), dtype=np.int32)
    rows = len(directions) + np.flatnonzero(last[len(directions) :] >= 0)
    point, way = map(torch.from_numpy, np.divmod(last[rows], len(directions)))
    start = points[point]
    hits = surface.caster.cast(start.ray_origin, directions[way])
    met = hits.face >= 0  # a ray into the point's own face can slip past its edge
    hits = Hits(
        hits.face.where(met, start.hits.face), hits.barycentric.where(met[:, None], start.hits.barycentric)
    )
    return torch.from_numpy(rows), surface.points(hits, start.ray_origin)


def _patch_at(position: Tensor, normal: Tensor) -> Tensor:
    x, y, z = ((position + 1) / 2 * _GRID).int().clamp(0, _GRID - 1).unbind(1)
    return ((x * _GRID + y) * _GRID + z) * _SIDES + torch.cat([normal, -normal], 1).argmax(1).int()

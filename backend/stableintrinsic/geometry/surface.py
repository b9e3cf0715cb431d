"""A mesh ready for ray casting, and the geometry buffers that cameras see of it."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .cameras import Camera, sphere_directions
from .rays import Hits, RayCaster

RAY_LIFT = 1.5e-3
"""How far above the surface secondary rays start, in radii of the object."""


@dataclass(frozen=True)
class Points:
    """Surface points. Normals point to the side from which each was seen."""

    hits: Hits
    position: Tensor  # [N,3]
    normal: Tensor  # [N,3], smooth
    face_normal: Tensor  # [N,3], flat

    @classmethod
    def join(cls, parts: list["Points"]) -> "Points":
        columns = [(p.hits.face, p.hits.barycentric, p.position, p.normal, p.face_normal) for p in parts]
        face, barycentric, *rest = (torch.cat(column) for column in zip(*columns, strict=True))
        return cls(Hits(face, barycentric), *rest)

    @property
    def ray_origin(self) -> Tensor:
        return self.position + self.face_normal * RAY_LIFT


@dataclass(frozen=True)
class Surface:
    """Triangles that fit the unit sphere; every tolerance in the backend assumes that size."""

    triangles: Tensor  # [F,3,3]
    normals: Tensor  # [F,3,3]

    @cached_property
    def caster(self) -> RayCaster:
        return RayCaster(self.triangles)

    @cached_property
    def area_vectors(self) -> Tensor:
        a, b, c = self.triangles.unbind(1)
        return torch.linalg.cross(b - a, c - a) / 2

    @cached_property
    def outward_normals(self) -> Tensor:
        """The normals [F,3,3], turned round on faces that can be seen from behind only.

        Scans often have flipped faces, and fusion must tell the two sides of a thin wall apart.
        """
        flat, centre = normalize(self.area_vectors, dim=1, eps=1e-20), self.triangles.mean(1)
        normals = normalize(_facing(self.normals, flat[:, None]) + 1e-3 * flat[:, None], dim=2)
        undecided = torch.arange(len(flat))
        front, back = torch.zeros(2, len(flat))
        for lean in [torch.zeros(3), *sphere_directions(8) * 0.9]:
            way, start = flat[undecided] + lean, centre[undecided]
            front[undecided] += ~self.caster.blocked(start + way * RAY_LIFT, way)
            undecided = undecided[front[undecided] == 0]
            way, start = -flat[undecided] - lean, centre[undecided]
            back[undecided] += ~self.caster.blocked(start + way * RAY_LIFT, way)
        flipped = (front == 0) & (back > 0)
        return torch.where(flipped[:, None, None], -normals, normals)

    def points(self, hits: Hits, eye: Tensor | None = None) -> Points:
        position = hits.interpolate(self.triangles)
        flat = normalize(self.area_vectors[hits.face], dim=1, eps=1e-20)
        if eye is not None:
            flat = _facing(flat, eye - position)
        smooth = normalize(_facing(hits.interpolate(self.normals), flat) + 1e-3 * flat, dim=1)
        return Points(hits, position, smooth, flat)

    def look(self, camera: Camera) -> tuple[Tensor, Points]:
        """The mask [H,W] of pixels that meet the surface, and the points they meet."""
        hits = self.caster.cast(camera.position, camera.ray_directions())
        mask = hits.face >= 0
        return mask.view(camera.height, camera.width), self.points(hits[mask], camera.position)

    def visibility(self, points: Points, directions: Tensor) -> Tensor:
        """Whether each point sees the sky in each direction, [N,D]."""
        visible = directions @ points.face_normal.T > 0  # by direction, which keeps rays coherent
        way, point = visible.nonzero(as_tuple=True)
        origins = points.ray_origin.index_select(0, point)
        visible[way, point] = ~self.caster.blocked(origins, directions.index_select(0, way))
        return visible.T


def bounding_sphere(vertices: Tensor) -> tuple[Tensor, float]:
    centre = (vertices.amin(0) + vertices.amax(0)) / 2
    return centre, float((vertices - centre).norm(dim=1).max())


def _facing(vectors: Tensor, side: Tensor) -> Tensor:
    return torch.where((vectors * side).sum(-1, keepdim=True) < 0, -vectors, vectors)

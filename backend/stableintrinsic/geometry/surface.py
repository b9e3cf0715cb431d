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

    def __getitem__(self, rows: Tensor | slice) -> "Points":
        return Points(*(column[rows] for column in vars(self).values()))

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
    def outside(self) -> Tensor:
        """For each face, 1 if its front is its outside, -1 if its back is, and 0 if both look closed in.

        Scans often have flipped faces, and fusion must tell the two sides of a thin wall apart.
        """
        flat = normalize(self.area_vectors, dim=1, eps=1e-20)
        front, back = torch.zeros(2, len(flat))
        unsure = torch.arange(len(flat))
        for index, lean in enumerate([torch.zeros(3), *sphere_directions(8) * 0.9]):
            start, way = (5 * lean).softmax(0) @ self.triangles[unsure], flat[unsure] + lean
            front[unsure] += ~self.caster.blocked(start + way * RAY_LIFT, way)
            back[unsure] += ~self.caster.blocked(start - way * RAY_LIFT, -way)
            unsure = unsure[front[unsure] < 3 if index else front <= back]
        return torch.where(3 * front < back, -1, front.sign())

    @cached_property
    def outward_normals(self) -> Tensor:
        """The normals [F,3,3], turned round on flipped faces."""
        flat = normalize(self.area_vectors, dim=1, eps=1e-20)[:, None]
        normals = normalize(_facing(self.normals, flat) + 1e-3 * flat, dim=2)
        return normals.mul_(torch.where(self.outside < 0, -1, 1)[:, None, None])

    def ready(self) -> "Surface":
        """With all of the above worked out, as threads would otherwise each do it, and on one core."""
        _ = self.outward_normals
        return self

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
        return unblocked(
            self.caster, points.ray_origin, directions, (directions @ points.face_normal.T > 0).T
        )


def unblocked(
    caster: RayCaster, origins: Tensor, directions: Tensor, wanted: Tensor, reach: float | None = None
) -> Tensor:
    """Those of the `wanted` rays [N,D] that meet nothing."""
    visible = wanted.T.clone(memory_format=torch.contiguous_format)  # by direction, which keeps rays coherent
    way, point = visible.nonzero(as_tuple=True)
    visible[way, point] = ~caster.blocked(
        origins.index_select(0, point), directions.index_select(0, way), reach
    )
    return visible.T


def bounding_sphere(vertices: Tensor) -> tuple[Tensor, float]:
    centre = (vertices.amin(0) + vertices.amax(0)) / 2
    return centre, float((vertices - centre).norm(dim=1).max())


def _facing(vectors: Tensor, side: Tensor) -> Tensor:
    return torch.where((vectors * side).sum(-1, keepdim=True) < 0, -vectors, vectors)

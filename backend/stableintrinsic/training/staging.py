"""Ray casts an object once, so that painting and lighting it many times is only arithmetic."""

import math
import zlib
from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..geometry.cameras import Camera, framing_camera, sphere_directions
from ..geometry.rays import Hits
from ..geometry.surface import Points, Surface
from ..models.features import LIGHT_DIRECTIONS
from .assets import Model
from .shots import LEAST_PIXELS, Shots

DIRECTIONS = 128
"""Samples are lit from these. The light fit knows other ones, so that it is never exact."""
OBJECT_PATCHES, FLOOR_SIDE = 160, 9
PATCHES = OBJECT_PATCHES + FLOOR_SIDE**2
"""The points that pass on bounce light: the first rows of a staged object."""
FLOOR_RADIUS = 2.5
CLOSE_UPS = 0.25
"""The share of cameras that see only a part, which teaches larger views."""
FAR_OFF = 0.15
"""The share of objects that are seen small, as they are in the first, half-size estimate."""


def stage(model: Model, view_px: int, views: int, rng: np.random.Generator) -> Shots | None:
    """None for an object that no camera sees."""
    stage, seen, points = Stage(model, rng), [], []
    zoom = rng.uniform(0.45, 0.8) if rng.random() < FAR_OFF else 1
    for camera in random_cameras(stage.surface, model.vertices, view_px, views, CLOSE_UPS * (zoom == 1), rng):
        low, high = view_px * (1 - 1 / zoom) / 2, view_px * (1 + 1 / zoom) / 2
        camera = camera.window((low, low, high, high), view_px, view_px)
        mask, found = stage.surface.look(camera)
        if mask.sum() >= LEAST_PIXELS:
            seen.append((camera, mask))
            points.append(found)
    return Shots.of(stage.columns(points), seen) if seen else None


def seeded_by(name: str, *more: int) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(name.encode()), *more])


def lighting_directions() -> Tensor:
    spiral = sphere_directions(DIRECTIONS)
    return spiral[:, [2, 0, 1]]  # turned, or its poles would be the light fit's


def random_cameras(
    surface: Surface, outline: Tensor, view_px: int, views: int, close_ups: float, rng: np.random.Generator
) -> Iterator[Camera]:
    from_below = 0.5 if rng.random() < 0.4 else 0.08
    for index in range(views):
        azimuth = (index + rng.random()) * math.tau / views
        elevation = math.asin(rng.uniform(0, 0.94)) * (-1 if rng.random() < from_below else 1)
        way = normalize(torch.tensor([math.cos(azimuth), math.sin(azimuth), math.tan(elevation)]), dim=0)
        roll = rng.uniform(0, math.tau) if rng.random() < 0.15 else 0
        camera = framing_camera(outline, way * rng.uniform(2.2, 5), view_px, roll)
        if rng.random() < close_ups and len(seen := surface.look(camera)[0].nonzero()):
            row, column = seen[rng.integers(len(seen))].tolist()
            half = view_px * rng.uniform(0.25, 0.42)
            x, y = np.clip([column, row], half, view_px - half).tolist()
            camera = camera.window((x - half, y - half, x + half, y + half), view_px, view_px)
        yield camera


class Stage:
    """One object on a floor."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self.model = model
        self.surface = Surface(model.vertices[model.faces], model.normals[model.faces])
        self.floor_z = float(model.vertices[:, 2].min()) - 0.01

        # Object patches are points seen from outside, so that each lies on the lit side of its face.
        eyes = sphere_directions(12) * 3
        seen = Points.join([self.surface.look(framing_camera(model.vertices, eye, 32))[1] for eye in eyes])
        chosen = torch.from_numpy(rng.integers(len(seen.position), size=OBJECT_PATCHES))
        hits, position, normal, flat = vars(seen[chosen]).values()
        self.patch_keys = torch.cat([position, flat * 0.3], 1)
        centres, flats = (
            self.surface.triangles.mean(1),
            normalize(self.surface.area_vectors, dim=1, eps=1e-20),
        )
        self.face_patch = torch.stack(
            [
                torch.cdist(torch.cat([centres, flats * side], 1), self.patch_keys).argmin(1)
                for side in (0.3, -0.3)
            ]
        )

        ticks = (torch.arange(FLOOR_SIDE) + 0.5) / FLOOR_SIDE * 2 - 1
        floor = pad(
            torch.cartesian_prod(*[ticks * ticks.abs() * FLOOR_RADIUS] * 2), (0, 1), value=self.floor_z
        )
        up = torch.tensor([0.0, 0, 1]).expand_as(floor)
        self.patches = Points(
            Hits(pad(hits.face, (0, len(floor))), pad(hits.barycentric, (0, 0, 0, len(floor)))),
            torch.cat([position, floor]),
            torch.cat([normal, up]),
            torch.cat([flat, up]),
        )

    def columns(self, seen: list[Points]) -> dict[str, Tensor]:
        """All that painting and lighting need to know of the patches, and then of the points `seen`."""
        points, model = Points.join([self.patches, *seen]), self.model
        face = points.hits.face
        return {
            "position": points.position.half(),
            "normal": points.normal.half(),
            "tangents": self._tangents()[face].half(),
            "uv": points.hits.interpolate(model.uv[model.faces]),
            "texture": model.face_texture[face, None].int(),
            "part": _parts(model)[face, None],
            "sources": self._sources(points),
            "visible": self.surface.visibility(points, sphere_directions(LIGHT_DIRECTIONS)).contiguous(),
        }

    def _sources(self, points: Points) -> Tensor:
        """Bytes [N,DIRECTIONS]: 0 for sky, else 1 + the patch that the ray meets."""
        keys = torch.cat([points.position, points.face_normal * 0.3], 1)
        own = torch.cdist(keys, self.patch_keys).argmin(1)
        sources = (own + 1).byte().repeat(DIRECTIONS, 1)  # what a ray into the surface meets
        all_origins = points.ray_origin
        for found, way in zip(sources, lighting_directions(), strict=True):
            facing = (points.face_normal @ way > 0).nonzero()[:, 0]
            origins = all_origins.index_select(0, facing)
            patch_of_face = (
                self.face_patch[1].where(self.surface.area_vectors @ way > 0, self.face_patch[0]) + 1
            )
            face = self.surface.caster.faces_met(origins, way)
            beyond = self._floor_patches(origins, way) if way[2] < 0 else 0
            found[facing] = torch.where(face >= 0, patch_of_face.take(face), beyond).byte()
        return sources.T.contiguous()

    def _floor_patches(self, origins: Tensor, way: Tensor) -> Tensor:
        landing = (origins[:, :2] + way[:2] / way[2] * (self.floor_z - origins[:, 2:])) / FLOOR_RADIUS
        cell = ((landing.sign() * landing.abs().sqrt() + 1) / 2 * FLOOR_SIDE).clamp(0, FLOOR_SIDE - 1).long()
        on_floor = landing[:, 0].square() + landing[:, 1].square() < 1
        return (1 + OBJECT_PATCHES + cell[:, 0] * FLOOR_SIDE + cell[:, 1]) * on_floor

    def _tangents(self) -> Tensor:
        """The ways [F,6] in which each face's U and V grow."""
        corner_uv = self.model.uv[self.model.faces]
        first, second = (self.surface.triangles[:, 1:] - self.surface.triangles[:, :1]).unbind(1)
        (du1, dv1), (du2, dv2) = (corner_uv[:, 1:] - corner_uv[:, :1])[..., None].permute(1, 2, 0, 3)
        side = (du1 * dv2 - du2 * dv1).sign()
        ways = (first * dv2 - second * dv1) * side, (second * du1 - first * du2) * side
        return torch.cat([normalize(way, dim=1) for way in ways], 1)


def _parts(model: Model) -> Tensor:
    """A byte per face that tells connected pieces apart."""
    welded = np.unique(model.vertices.numpy().round(4), axis=0, return_inverse=True)[1].ravel()[
        model.faces.numpy()
    ]
    links = (np.ones(2 * len(welded)), (welded[:, :2].ravel(), welded[:, 1:].ravel()))
    labels = connected_components(coo_matrix(links, shape=(welded.max() + 1,) * 2), directed=False)[1]
    return torch.from_numpy(labels[welded[:, 0]].astype(np.uint8))

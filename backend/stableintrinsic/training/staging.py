"""Ray casts each object once, so that relighting it is only arithmetic."""

import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..colour import to_linear
from ..geometry.cameras import Camera, framing_camera, sphere_directions
from ..geometry.rays import Hits
from ..geometry.surface import Points, Surface
from ..images import sample_uv
from ..models.features import LIGHT_DIRECTIONS
from .assets import Model

DIRECTIONS = 2 * LIGHT_DIRECTIONS
"""Samples are lit from twice the directions the light fit knows, so that it is never exact."""
OBJECT_PATCHES, FLOOR_SIDE = 160, 9
FIRST_FLOOR_ROW = DIRECTIONS + OBJECT_PATCHES
FLOOR_RADIUS = 2.5
LEAST_PIXELS = 16
CLOSE_UPS = 0.3
"""The share of cameras that see only a part, which teaches the scale used at inference."""


@dataclass(frozen=True)
class Spots:
    """Points on an object, with all that shading them needs. Floats are stored as halves."""

    position: Tensor  # [N,3]
    normal: Tensor  # [N,3], the mesh's
    bump: Tensor  # [N,3], what the normal map adds to it
    material: Tensor  # [N,5]: linear albedo, roughness, metallic
    part: Tensor  # [N], the connected piece
    sources: Tensor  # [N,DIRECTIONS] bytes: 0 for sky, else 1 + the patch that the ray meets


@dataclass(frozen=True)
class Shot:
    camera: Camera
    mask: Tensor
    spots: Spots


@dataclass(frozen=True)
class Staged:
    textured: bool
    directions: Tensor  # [DIRECTIONS,3]; the light fit uses the first half
    patches: Spots  # the object's, then the floor's: they pass on bounce light
    shots: list[Shot]


def stage(model: Model, view_px: int, views: int) -> Staged:
    rng = seeded_by(model.name)
    stage, shots = Stage(model, rng), []
    for camera in random_cameras(stage.surface, model.vertices, view_px, views, CLOSE_UPS, rng):
        mask, points = stage.surface.look(camera)
        if mask.sum() >= LEAST_PIXELS:
            shots.append(Shot(camera, mask, stage.spots(points)))
    return Staged(bool(model.textures), stage.directions, stage.spots(stage.patches), shots)


def seeded_by(name: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(name.encode()))


def random_cameras(
    surface: Surface, outline: Tensor, view_px: int, views: int, close_ups: float, rng: np.random.Generator
) -> Iterator[Camera]:
    for index in range(views):
        azimuth = (index + rng.random()) * math.tau / views
        elevation = rng.uniform(-1.2, 0.2) if rng.random() < 0.22 else math.asin(rng.uniform(0, 0.92))
        way = normalize(torch.tensor([math.cos(azimuth), math.sin(azimuth), math.tan(elevation)]), dim=0)
        roll = rng.uniform(0, math.tau) if rng.random() < 0.15 else 0
        camera = framing_camera(outline, way * rng.uniform(2.2, 5), view_px, roll)
        if rng.random() < close_ups and len(seen := surface.look(camera)[0].nonzero()):
            row, column = seen[rng.integers(len(seen))].tolist()
            half = view_px * rng.uniform(0.27, 0.42)
            x, y = np.clip([column, row], half, view_px - half).tolist()
            camera = camera.window((x - half, y - half, x + half, y + half), view_px, view_px)
        yield camera


class Stage:
    """One object on a floor."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self.model = model
        self.surface = Surface(model.vertices[model.faces], model.normals[model.faces])
        self.floor_z = float(model.vertices[:, 2].min()) - 0.01
        turn = torch.tensor(Rotation.from_quat(rng.normal(size=4)).as_matrix()).float()
        spiral = sphere_directions(LIGHT_DIRECTIONS)
        self.directions = torch.cat([spiral, -spiral]) @ turn
        self.face_part = _parts(model)

        # Object patches are points seen from outside, so that each lies on the lit side of its face.
        eyes = sphere_directions(24) * 3
        seen = Points.join([self.surface.look(framing_camera(model.vertices, eye, 24))[1] for eye in eyes])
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

    def spots(self, points: Points) -> Spots:
        material, bump = self._textures(points)
        return Spots(
            points.position.half(),
            points.normal.half(),
            bump.half(),
            material.half(),
            self.face_part[points.hits.face],
            self._sources(points),
        )

    def _sources(self, points: Points) -> Tensor:
        own = torch.cdist(torch.cat([points.position, points.face_normal * 0.3], 1), self.patch_keys).argmin(
            1
        )
        sources = (own + 1).byte().repeat(DIRECTIONS, 1)  # what a ray into the surface meets
        way, point = (self.directions @ points.face_normal.T > 0).nonzero(as_tuple=True)
        origins, directions = points.ray_origin.index_select(0, point), self.directions.index_select(0, way)
        face = self.surface.caster.cast(origins, directions).face
        from_behind = torch.linalg.vecdot(self.surface.area_vectors[face], directions) > 0

        reach = (self.floor_z - origins[:, 2:]) / directions[:, 2:].clamp(max=-1e-6)
        landing = (origins[:, :2] + directions[:, :2] * reach) / FLOOR_RADIUS
        cell = ((landing.sign() * landing.abs().sqrt() + 1) / 2 * FLOOR_SIDE).clamp(0, FLOOR_SIDE - 1).long()
        on_floor = (directions[:, 2] < 0) & (landing.square().sum(1) < 1)
        floor = (1 + OBJECT_PATCHES + cell[:, 0] * FLOOR_SIDE + cell[:, 1]) * on_floor
        sources[way, point] = torch.where(
            face >= 0, self.face_patch[from_behind.long(), face] + 1, floor
        ).byte()
        return sources.T.contiguous()

    def _textures(self, points: Points) -> tuple[Tensor, Tensor]:
        model, hits = self.model, points.hits
        corner_uv = model.uv[model.faces]
        uv, values = hits.interpolate(corner_uv), torch.full((len(hits.face), 9), 0.5)
        for index, texture in enumerate(model.textures):
            here = model.face_texture[hits.face] == index
            values[here] = sample_uv(torch.from_numpy(texture) / 255, uv[here])
        edges = (self.surface.triangles[:, 1:] - self.surface.triangles[:, :1])[hits.face]
        (du1, dv1), (du2, dv2) = (corner_uv[:, 1:] - corner_uv[:, :1])[hits.face, ..., None].permute(
            1, 2, 0, 3
        )
        side = (du1 * dv2 - du2 * dv1).sign()
        tangent = normalize((edges[:, 0] * dv2 - edges[:, 1] * dv1) * side, dim=1)
        bitangent = normalize((edges[:, 1] * du1 - edges[:, 0] * du2) * side, dim=1)
        bump = tangent * (values[:, 6:7] * 2 - 1) + bitangent * (values[:, 7:8] * 2 - 1)
        return torch.cat([to_linear(values[:, :3]), values[:, 4:6]], 1), bump


def _parts(model: Model) -> Tensor:
    """A byte per face that tells connected pieces apart."""
    welded = np.unique(model.vertices.numpy().round(4), axis=0, return_inverse=True)[1].ravel()[
        model.faces.numpy()
    ]
    links = (np.ones(2 * len(welded)), (welded[:, :2].ravel(), welded[:, 1:].ravel()))
    labels = connected_components(coo_matrix(links, shape=(welded.max() + 1,) * 2), directed=False)[1]
    return torch.from_numpy(labels[welded[:, 0]].astype(np.uint8))

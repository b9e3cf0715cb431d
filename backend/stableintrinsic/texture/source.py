"""The `texture` source: lit colours on the mesh itself, seen unlit."""

from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor

from ..capture import SourceMaterial
from ..errors import UserError
from ..geometry.asset import Asset
from ..geometry.cameras import Camera, framing_camera, sphere_directions
from ..geometry.rays import Hits
from ..geometry.surface import Surface
from ..images import linear_colour, read_pixels, sample_uv
from ..parallel import thread_map_alone
from ..views import View

ORBIT_VIEWS = 12
ORBIT_DISTANCE = 3.2


class SourceColours:
    def __init__(self, asset: Asset, materials: list[SourceMaterial]) -> None:
        mesh, self.asset, self.materials = asset.mesh, asset, materials
        self.face_material = (
            torch.zeros(len(mesh.faces)) if mesh.face_material is None else torch.tensor(mesh.face_material)
        )
        uv = mesh.uv if mesh.source_uv is None else mesh.source_uv
        self.uv, self.colours = (
            torch.tensor([] if a is None else a, dtype=torch.float32).contiguous() for a in (uv, mesh.colours)
        )
        for material in materials:
            if (material.texture and uv is None) or (material.vertex_colours and mesh.colours is None):
                raise UserError(
                    f"The mesh lacks the UVs or vertex colours of '{material.name}'. Give a .npz with them."
                )
        read = cache(lambda path, encoding: linear_colour(read_pixels(path, upright=False), encoding))
        self.textures = [read(m.texture, m.encoding) if m.texture else None for m in materials]

    def at(self, hits: Hits) -> Tensor:
        """Linear colours [N,3]."""
        colours, owner = torch.zeros(len(hits.face), 3), self.face_material[hits.face].long()
        for index in owner.bincount().nonzero()[:, 0].tolist():
            material, texture = self.materials[index], self.textures[index]
            rows = slice(None) if len(self.materials) == 1 else owner == index
            colour, some = torch.tensor(material.colour, dtype=torch.float32), hits[rows]
            if texture is not None:
                colour = colour * sample_uv(texture, some.interpolate(self.uv))
            colours[rows] = colour * some.interpolate(self.colours) if material.vertex_colours else colour
        return colours.nan_to_num_(0, 1, 0).clamp_(min=0)

    def texture_px(self, faces: Tensor) -> int:
        """The longest side of any texture on these."""
        used = (self.textures[index] for index in self.face_material[faces].long().unique())
        return max((max(texture.shape) for texture in used if texture is not None), default=0)

    @property
    def pixel_count(self) -> int:
        return sum({id(t): t.numel() // 3 for t in self.textures if t is not None}.values())

    def orbit(self, size_px: int) -> list[View]:
        """Views from all round."""
        eyes = sphere_directions(ORBIT_VIEWS) * ORBIT_DISTANCE
        cameras = [framing_camera(self.asset.outline, eye, size_px) for eye in eyes]
        views = thread_map_alone(partial(view_of, self.asset.surface.ready(), colour_at=self.at), cameras)
        return [view for view in views if len(view.colour)]


def view_of(surface: Surface, camera: Camera, colour_at: Callable[[Hits], Tensor]) -> View:
    """The back of an open surface is left out: its colours show the light that fell on its front."""
    mask, points = surface.look(camera)
    face = points.hits.face
    front = torch.linalg.vecdot(surface.area_vectors[face], points.face_normal) * surface.outside[face] >= 0
    mask, points = mask.masked_scatter(mask, front), points[front]

    # Four more rays a pixel tame fine grain, wherever they land on the same piece of surface.
    total, count = colour_at(points.hits), torch.ones(len(points.position), 1)
    to_point = points.position - camera.position
    step = to_point.norm(dim=1, keepdim=True) / camera.focal_px[0]
    for offset in torch.tensor([[0.3, 0.1, 0], [-0.1, 0.3, 0], [-0.3, -0.1, 0], [0.1, -0.3, 0]]):
        hits = surface.caster.cast(camera.position, to_point + camera.rotation @ offset * step)
        landed, hits = hits.face[:, None] >= 0, Hits(hits.face.clamp(min=0), hits.barycentric)
        near = landed & (
            (hits.interpolate(surface.triangles) - points.position).norm(dim=1, keepdim=True) < step
        )
        total, count = total + colour_at(hits) * near, count + near
    return View(mask, total / count, camera, points)

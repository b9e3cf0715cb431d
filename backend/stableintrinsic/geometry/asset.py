"""A capture's mesh, brought into the unit sphere."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..capture import DISTORTION_KEYS, Frame, Mesh, read_mesh_arrays
from ..errors import UserError
from .cameras import Camera
from .rays import RayCaster
from .surface import Surface, bounding_sphere


@dataclass(frozen=True)
class Asset:
    mesh: Mesh
    surface: Surface
    outline: Tensor  # [P,3], enough of the vertices to frame it by
    centre: Tensor
    radius: float

    @classmethod
    def from_mesh(cls, mesh: Mesh) -> "Asset":
        vertices, faces = torch.tensor(mesh.vertices, dtype=torch.float64), torch.tensor(mesh.faces).long()
        used = vertices[faces.flatten().bincount(minlength=len(vertices)) > 0]
        if not len(used) or not used.isfinite().all() or (used == used[0]).all():
            raise UserError(
                "The mesh has no faces with an area, or has vertices that are not numbers. Repair it first."
            )
        centre, radius = bounding_sphere(used)  # in doubles: scans can lie far from the origin
        extremes = used[torch.cat([used.argmin(0), used.argmax(0)])]
        outline = torch.cat([used[:: 1 + len(used) // 50_000], extremes])
        normals = torch.tensor(mesh.normals, dtype=torch.float32).contiguous()
        surface = Surface(((vertices - centre) / radius).float()[faces].contiguous(), normals)
        return cls(mesh, surface, ((outline - centre) / radius).float(), centre, radius)

    @cached_property
    def surroundings(self) -> list[RayCaster]:
        """The objects around it, which may cast shadows."""
        triangles, owner = self.mesh.surroundings, self.mesh.surroundings_object
        if triangles is None:
            return []
        scaled = ((torch.tensor(triangles, dtype=torch.float64) - self.centre) / self.radius).float()
        owner = np.zeros(len(triangles)) if owner is None else owner
        return [RayCaster(scaled[owner == number]) for number in np.unique(owner)]

    def camera(self, frame: Frame, width: int, height: int) -> Camera:
        if frame.camera_to_world is None:
            raise UserError(
                f"{frame.label} has no camera. Give it a transform_matrix, or leave the mesh out."
            )
        pose = torch.tensor(frame.camera_to_world, dtype=torch.float64)
        pose[:3, :3] = normalize(pose[:3, :3], dim=0, eps=1e-30)
        pose[:3, 3] = (pose[:3, 3] - self.centre) / self.radius
        distortion = tuple(frame.lens.get(key, 0.0) for key in DISTORTION_KEYS)
        return Camera(pose.float(), width, height, *frame.intrinsics(width, height), distortion)


def read_mesh(path: Path) -> Mesh:
    """Our own arrays, or any file that trimesh reads, in the file's own axes."""
    if path.suffix == ".npz":
        return read_mesh_arrays(path)
    from .mesh_files import read_mesh_file  # trimesh is slow to import, and Blender's captures need none

    return read_mesh_file(path)

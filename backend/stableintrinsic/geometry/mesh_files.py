"""Meshes that other programs wrote."""

from pathlib import Path

import numpy as np
import trimesh
from plyfile import PlyData

from ..capture import Mesh, PartedMesh, smoothed
from ..errors import UserError


def read_mesh_file(path: Path) -> Mesh:
    try:
        return _joined(_load(path))
    except Exception as error:  # the parsers raise whatever they trip over
        raise UserError(
            f"Cannot read the mesh {path} ({error}). Export it again as PLY, OBJ or GLB."
        ) from error


def _joined(parts: list[trimesh.Trimesh]) -> Mesh:
    """trimesh's own joining would repack the UVs."""
    pieces, names, first = [], list[str](), 0
    for part in parts:
        faces, uv = np.asarray(part.faces), getattr(part.visual, "uv", None)
        name = str(getattr(getattr(part.visual, "material", None), "name", ""))
        names += [name] * (uv is not None and name not in names)
        normals = smoothed(np.asarray(part.face_normals)[:, None], np.asarray(part.vertex_normals)[faces])
        corners = np.zeros((len(faces), 3, 2)) if uv is None else np.asarray(uv)[faces]
        atlas = np.full(len(faces), -1 if uv is None else names.index(name))
        pieces.append((part.vertices, faces + first, normals, corners, atlas))
        first += len(part.vertices)
    if not pieces:
        raise ValueError("it has no faces")
    vertices, faces, normals, corners, atlas = map(np.concatenate, zip(*pieces, strict=True))
    return PartedMesh(
        vertices, faces, normals, corners if names else None, face_atlas=atlas, material_names=tuple(names)
    )


def _load(path: Path) -> list[trimesh.Trimesh]:
    try:
        parts = trimesh.load_scene(path, process=False).dump()
        return [part for part in parts if isinstance(part, trimesh.Trimesh)]
    except ValueError:
        if path.suffix.lower() != ".ply":
            raise

    # trimesh is the quicker, but cannot read a binary PLY that mixes triangles and quads, as Blender's do.
    ply = PlyData.read(path)
    points, polygons = ply["vertex"], ply["face"][ply["face"].properties[0].name]
    faces = [(polygon[0], *polygon[i : i + 2]) for polygon in polygons for i in range(1, len(polygon) - 1)]
    visual = trimesh.visual.TextureVisuals(np.c_[points["s"], points["t"]]) if "s" in points else None
    vertices = np.c_[points["x"], points["y"], points["z"]]
    return [trimesh.Trimesh(vertices, faces, visual=visual, process=False)]

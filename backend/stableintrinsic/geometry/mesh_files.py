"""Meshes that other programs wrote."""

from pathlib import Path

import numpy as np
import trimesh
from plyfile import PlyData

from ..capture import Mesh, smoothed
from ..errors import UserError


def read_mesh_file(path: Path) -> Mesh:
    try:
        mesh = _load(path)
        faces, uv = np.asarray(mesh.faces), getattr(mesh.visual, "uv", None)
        normals, flat = np.asarray(mesh.vertex_normals)[faces], np.asarray(mesh.face_normals)[:, None]
    except Exception as error:  # the parsers raise whatever they trip over
        raise UserError(
            f"Cannot read the mesh {path} ({error}). Export it again as PLY, OBJ or GLB."
        ) from error
    normals = smoothed(flat, normals)
    return Mesh(np.asarray(mesh.vertices), faces, normals, None if uv is None else np.asarray(uv)[faces])


def _load(path: Path) -> trimesh.Trimesh:
    try:
        return trimesh.load_mesh(path, process=False)
    except ValueError:
        if path.suffix.lower() != ".ply":
            raise

    # trimesh is the quicker, but cannot read a binary PLY that mixes triangles and quads, as Blender's do.
    ply = PlyData.read(path)
    points, polygons = ply["vertex"], ply["face"][ply["face"].properties[0].name]
    faces = [(polygon[0], *polygon[i : i + 2]) for polygon in polygons for i in range(1, len(polygon) - 1)]
    visual = trimesh.visual.TextureVisuals(np.c_[points["s"], points["t"]]) if "s" in points else None
    return trimesh.Trimesh(np.c_[points["x"], points["y"], points["z"]], faces, visual=visual, process=False)

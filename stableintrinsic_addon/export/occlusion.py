"""Ambient occlusion for exports, which the backend casts."""

from pathlib import Path

import numpy as np

from ..capture.format import schema
from ..jobs import Job
from ..runtime.worker import backend
from .sheets import Sheet


def cast_occlusion(sheets: list[Sheet], folder: Path) -> Job[None]:
    """Have the backend write each sheet's occlusion into `folder`. One without faces gets none."""
    parts = {sheet.atlas: pairs for sheet in sheets if (pairs := list(sheet.parts()))}
    pieces = [(index, *pair) for index, pairs in enumerate(parts.values()) for pair in pairs]
    corners = np.concatenate([snapshot.vertices[snapshot.faces[part.rows]] for _, snapshot, part in pieces])
    mesh = schema.Mesh(
        corners.reshape(-1, 3),
        np.arange(3 * len(corners)).reshape(-1, 3),
        np.concatenate([snapshot.likely_normals[part.rows] for _, snapshot, part in pieces]),
        np.concatenate([snapshot.uv_maps[part.uv_map][part.rows] for _, snapshot, part in pieces]),
        face_atlas=np.concatenate([np.full(len(part.rows), index) for index, _, part in pieces]),
    )
    schema.write_mesh_arrays(mesh, folder / "mesh.npz")
    schema.write_capture(schema.Capture([], folder / "mesh.npz", [], list(parts)), folder)
    yield from backend.run({"task": "occlusion", "capture": str(folder), "output": str(folder)})

"""The other objects, which may cast shadows on those that are estimated."""

import bpy
import numpy as np
from bpy.types import Object

from .meshes import Snapshot, read, triangle_count, world_vertices
from .studio import bounding_sphere

MOST_OBJECTS, MOST_TRIANGLES = 16, 2_000_000
SMALLEST_RAD = 0.1


def surroundings(snapshots: list[Snapshot]) -> dict[str, np.ndarray]:
    """The capture's arrays for the visible meshes that loom largest from the estimated ones."""
    own = {snapshot.item for snapshot in snapshots}
    centre, radius = bounding_sphere(np.concatenate([_box(item) for item in own]))

    def angular_size(item: Object) -> float:
        its_centre, its_radius = bounding_sphere(_box(item))
        return its_radius / (max(float(np.linalg.norm(its_centre - centre)), radius) + 1e-30)

    others = [
        item
        for item in bpy.context.view_layer.objects
        if item.type == "MESH" and item not in own and item.visible_get() and item.visible_shadow
    ]
    parts: list[np.ndarray] = []
    for item in sorted(others, key=angular_size, reverse=True)[:MOST_OBJECTS]:
        room = MOST_TRIANGLES - sum(map(len, parts))
        if angular_size(item) > SMALLEST_RAD and 0 < triangle_count(item) <= room:
            drawn = item.evaluated_get(bpy.context.evaluated_depsgraph_get())
            parts.append(world_vertices(drawn)[read(drawn.data.loop_triangles, "vertices", 3, np.int32)])
    if not parts:
        return {}
    owner = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    return {"surroundings": np.concatenate(parts), "surroundings_object": owner}


def _box(item: Object) -> np.ndarray:
    matrix = np.array(item.matrix_world)
    return np.asarray(np.array(item.bound_box) @ matrix[:3, :3].T + matrix[:3, 3])

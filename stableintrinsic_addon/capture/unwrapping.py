"""Smart UV Project, on welded copies of the faces that need it."""

import math

import bpy
import numpy as np
from bpy.types import Object

from ..errors import ArtistError
from ..jobs import Job
from ..runtime.helper import run_aside
from .meshes import corner_vertices, face_slots, read
from .scratch import Scratch

ATTEMPTS = ((0, 0.003), (3, 0.001), (12, 0.0002))
"""Smoothing steps and island margins. A noisy scan breaks into so many islands that margins crowd them."""
ENOUGH_AREA = 0.3


def unwrap(slots: dict[Object, list[int]]) -> Job[dict[Object, np.ndarray]]:
    """Corner UVs for each object, which pack the faces in its given slots into one shared square."""
    chosen, counts, points = [], [], []
    for item, wanted in slots.items():
        mesh = item.data
        totals = read(mesh.polygons, "loop_total", 1, np.int32)[:, 0]
        if not (faces := np.isin(face_slots(mesh, len(item.material_slots)), wanted)).any():
            raise ArtistError(f"The faces of '{item.name}' come from its modifiers. Apply them first.")
        chosen.append(np.repeat(faces, totals))
        counts.append(totals[faces])
        corners = corner_vertices(mesh)[chosen[-1]]
        points.append(
            read(mesh.attributes["position"].data, "vector", 3)[corners] * item.matrix_world.to_scale()
        )
    size = max(np.ptp(own, axis=0).max() for own in points) or 1
    apart = np.concatenate([(own - own.min(0)) / size + 2 * index for index, own in enumerate(points)])

    layout = yield from run_aside(("Unwrapping", 0.2), best_layout, apart, np.concatenate(counts))
    parts = np.split(layout, np.cumsum([len(own) for own in points])[:-1])
    layouts = {item: np.zeros((len(item.data.loops), 2), np.float32) for item in slots}
    for uv, corners, part in zip(layouts.values(), chosen, parts, strict=True):
        uv[corners] = part
    return layouts


def best_layout(corners: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """UVs [L,2] for the corners [L,3] of polygons that have `counts` of them each."""
    polygons, attempts = _Polygons(corners, counts), []
    for steps, margin in ATTEMPTS:
        attempts.append(polygons.project(steps, margin))
        if polygons.area(attempts[-1]) > ENOUGH_AREA:
            break
    return max(attempts, key=polygons.area)


class _Polygons:
    """Corners joined by position: glTF and STL files split them, which would make each face an island."""

    def __init__(self, points: np.ndarray, counts: np.ndarray) -> None:
        self.starts = np.cumsum(counts) - counts
        self.next = np.arange(len(points)) + 1
        self.next[self.starts + counts - 1] = self.starts
        keys = np.ascontiguousarray(points + 0.0).view(f"V{3 * points.itemsize}")[:, 0]
        _, first, self.corners = np.unique(keys, return_index=True, return_inverse=True)

        # A face that welding would fold onto itself keeps corners of its own.
        pairs = np.sort(np.repeat(np.arange(len(counts)), counts) * len(points) + self.corners)
        folded = np.repeat(
            np.isin(np.arange(len(counts)), pairs[1:][np.diff(pairs) == 0] // len(points)), counts
        )
        self.corners[folded] = len(first) + np.arange(folded.sum())
        self.vertices = np.concatenate([points[first], points[folded]])

    def area(self, uv: np.ndarray) -> float:
        turns = uv[:, 0].astype(float) * uv[self.next, 1] - uv[:, 1].astype(float) * uv[self.next, 0]
        return float(abs(np.add.reduceat(turns, self.starts)).sum() / 2)

    def project(self, smoothing_steps: int, margin: float) -> np.ndarray:
        vertices, valence = self.vertices, np.bincount(self.corners)[:, None]
        for _ in range(smoothing_steps):
            sums = [np.bincount(self.corners, axis) for axis in vertices[self.corners[self.next]].T]
            vertices = 0.3 * vertices + 0.7 * np.stack(sums, 1) / valence
        with Scratch() as scratch:
            mesh = scratch.own(bpy.data.meshes.new("Unwrap"))
            for collection, key, values in (
                (mesh.vertices, "co", vertices.astype(np.float32)),
                (mesh.loops, "vertex_index", self.corners.astype(np.int32)),
                (mesh.polygons, "loop_start", self.starts.astype(np.int32)),
            ):
                collection.add(len(values))
                collection.foreach_set(key, values.reshape(-1))
            mesh.update(calc_edges=True)
            item = scratch.own(bpy.data.objects.new("Unwrap", mesh))
            bpy.context.scene.collection.objects.link(item)
            scratch.select_only([item])
            bpy.ops.object.mode_set(mode="EDIT")
            try:
                bpy.ops.mesh.select_all(action="SELECT")
                bpy.ops.uv.smart_project(
                    angle_limit=math.radians(66), island_margin=margin, correct_aspect=False
                )
            finally:
                bpy.ops.object.mode_set(mode="OBJECT")
            return read(mesh.uv_layers[0].uv, "vector", 2)

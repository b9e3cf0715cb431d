"""Reads objects as they are drawn, with modifiers, in world space."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import bpy
import numpy as np
from bpy.types import Material, Mesh, Object

from ..errors import ArtistError
from ..material import original_of
from ..pixels import to_rec709
from .colours import Colour, colour_of
from .format import schema


@dataclass
class Part:
    """The triangles of one object that share a material slot, and where their textures go."""

    slot: int
    material: Material | None
    colour: Colour
    rows: np.ndarray
    uv_map: str = ""  # the layout of the new textures
    texture_set: str = ""

    @property
    def material_name(self) -> str:
        return self.material.name if self.material else ""


@dataclass
class Snapshot:
    item: Object
    vertices: np.ndarray  # [P,3]
    faces: np.ndarray  # [F,3]
    loops: np.ndarray  # [F,3]
    matrix: np.ndarray  # [4,4]
    corner_normals: np.ndarray  # [L,3], in the object's space
    vertex_normals: np.ndarray | None  # [P,3], if its faces are flat
    uv_maps: dict[str, np.ndarray]  # [F,3,2] each; "" is the one that renders
    attributes: dict[str, np.ndarray]  # [F,3,3] each, for those that the materials use
    parts: list[Part]

    @cached_property
    def normals(self) -> np.ndarray:
        """[F,3,3], as Blender shades it."""
        return self._to_world(self.corner_normals).take(self.loops, 0)

    @cached_property
    def likely_normals(self) -> np.ndarray:
        """[F,3,3], of the real object: scans are imported with flat faces."""
        if self.vertex_normals is None:
            return self.normals
        return schema.smoothed(self.normals, self._to_world(self.vertex_normals).take(self.faces, 0))

    def _to_world(self, normals: np.ndarray) -> np.ndarray:
        turned = normals @ np.linalg.pinv(self.matrix[:3, :3])
        return (turned / (np.linalg.norm(turned, axis=1, keepdims=True) + 1e-30)).astype(np.float32)


def take_snapshot(item: Object) -> Snapshot:
    evaluated = item.evaluated_get(bpy.context.evaluated_depsgraph_get())
    mesh = evaluated.data
    if not len(mesh.loop_triangles):
        raise ArtistError(
            f"'{item.name}' has no faces. Deselect it, or make a surface from its points first."
        )
    matrix = np.array(evaluated.matrix_world, np.float64)
    loops = read(mesh.loop_triangles, "loops", 3, np.int32)[
        :, :: -1 if np.linalg.det(matrix[:3, :3]) < 0 else 1
    ]
    faces = corner_vertices(mesh).take(loops)
    corner_normals = read(mesh.corner_normals, "vector", 3)
    vertex_normals = read(mesh.vertex_normals, "vector", 3) if mesh.normals_domain == "FACE" else None

    drawn = [slot.name for slot in evaluated.material_slots]
    slots = face_slots(mesh, len(drawn)).take(read(mesh.loop_triangle_polygons, "value", 1, np.int32)[:, 0])
    parts = []
    for slot in np.flatnonzero(np.bincount(slots)).tolist():
        if drawn and drawn[slot : slot + 1] != [own.name for own in item.material_slots][slot : slot + 1]:
            raise ArtistError(f"A modifier sets the materials of '{item.name}'. Apply it first.")
        material = original_of(item.material_slots[slot].material) if item.material_slots else None
        parts.append(Part(slot, material, colour_of(material, mesh), np.flatnonzero(slots == slot)))

    uv_maps = {layer.name: read(layer.uv, "vector", 2).take(loops, 0) for layer in mesh.uv_layers}
    if rendered := next((layer.name for layer in mesh.uv_layers if layer.active_render), None):
        uv_maps[""] = uv_maps[rendered]
    for part in parts:
        if not part.colour.repeats and (uv := uv_maps.get(part.colour.uv_map)) is not None:
            part.colour.needs_baking |= bool(abs(uv[part.rows] - 0.5).max() > 0.505)
    names = {part.colour.attribute for part in parts} - {""}
    attributes = {name: _corner_colours(mesh, name, faces, loops) for name in names}
    return Snapshot(
        item,
        world_vertices(evaluated),
        faces,
        loops,
        matrix,
        corner_normals,
        vertex_normals,
        uv_maps,
        attributes,
        parts,
    )


def world_vertices(item: Object) -> np.ndarray:
    matrix = np.array(item.matrix_world, np.float64)
    return np.asarray(
        read(item.data.attributes["position"].data, "vector", 3) @ matrix[:3, :3].T + matrix[:3, 3]
    )


def triangle_count(item: Object) -> int:
    mesh = item.evaluated_get(bpy.context.evaluated_depsgraph_get()).data
    return len(mesh.loops) - 2 * len(mesh.polygons)


def read(collection: Any, key: str, width: int, dtype: type = np.float32) -> np.ndarray:
    values: np.ndarray = np.empty((len(collection), width), dtype)
    collection.foreach_get(key, values.reshape(-1))
    return values


def corner_vertices(mesh: Mesh) -> np.ndarray:
    """Attributes are copied whole, where `mesh.loops` is read item by item."""
    return read(mesh.attributes[".corner_vert"].data, "value", 1, np.int32)[:, 0]


def face_slots(mesh: Mesh, slots: int) -> np.ndarray:
    if not (stored := mesh.attributes.get("material_index")):
        return np.zeros(len(mesh.polygons), np.int32)
    return read(stored.data, "value", 1, np.int32)[:, 0].clip(0, max(slots - 1, 0))


def _corner_colours(mesh: Mesh, name: str, faces: np.ndarray, loops: np.ndarray) -> np.ndarray:
    attribute = mesh.color_attributes[name]
    colours = read(attribute.data, "color", 4)
    # Before 5.0, bytes stay in sRGB's primaries.
    if attribute.data_type != "BYTE_COLOR" or bpy.app.version >= (5, 0):
        colours = to_rec709(colours)
    return colours[:, :3].take(faces if attribute.domain == "POINT" else loops, 0)

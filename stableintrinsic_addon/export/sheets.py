"""The maps that estimated materials show, as pixels on one layout."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from bpy.types import Material, NodeSocket, Object

from ..capture.baking import bake_input
from ..capture.colours import feeding
from ..capture.format import schema
from ..capture.images import image_size, is_tiled, linear_pixels, tile_of
from ..capture.meshes import Part, Snapshot, take_snapshot
from ..corrections.estimates import estimates_on, map_nodes, shader_of, uv_map_of
from ..corrections.formulas import Corrections
from ..errors import ArtistError
from ..jobs import Job
from ..material import INPUTS
from ..options import file_stem
from ..runtime.worker import backend


@dataclass(frozen=True)
class Sheet:
    """One texture set, or one UDIM tile of it."""

    atlas: schema.Atlas
    materials: list[Material]
    objects: list[Object]

    def finished(self, channel: str) -> Job[np.ndarray]:
        """Linear values [H,W,C] with the corrections in them. A map that the asset kept is baked."""
        material, tile = self.materials[0], self.atlas.tile
        yield f"Exporting {self.atlas.name}", 0
        if node := map_nodes(material).get(channel):
            settings = material.stableintrinsic
            lit = partial(linear_pixels, settings.lit, tile) if settings.lit else None
            values = linear_pixels(node.image, tile)[..., : 3 if channel == "albedo" else 1]
            return np.asarray(Corrections.of(settings).apply(channel, values, lit))

        socket_of = partial(_shader_input, INPUTS[channel])
        values = np.zeros((self.atlas.height, self.atlas.width, 1), np.float32)
        if not feeding(socket_of(material)):
            return np.full_like(values, socket_of(material).default_value)
        for snapshot, part in list(self.parts()):
            baked = yield from bake_input(snapshot, part, part.rows, self.atlas, socket_of)
            values = np.maximum(values, baked.mean(2, keepdims=True))
        return values

    def parts(self) -> Iterator[tuple[Snapshot, Part]]:
        """The triangles that lie on it."""
        for item in {
            item.data: item for item in self.objects if set(estimates_on([item])) & set(self.materials)
        }.values():
            snapshot = take_snapshot(item)
            for part in snapshot.parts:
                if (material := item.material_slots[part.slot].material) in self.materials:
                    name, rows = uv_map_of(map_nodes(material)["albedo"]), part.rows
                    name = name if name in snapshot.uv_maps else ""
                    if self.atlas.tile:
                        rows = rows[tile_of(snapshot.uv_maps[name][rows].mean(1)) == self.atlas.tile]
                    yield snapshot, replace(part, material=material, uv_map=name, rows=rows)


def sheets_of(objects: list[Object]) -> list[Sheet]:
    """Materials that show the same maps share their sheets."""
    groups = defaultdict(list)
    for material in estimates_on(objects):
        if "albedo" in (nodes := map_nodes(material)):
            images = tuple(nodes[key].image if key in nodes else material for key in schema.MAPS)
            groups[images, Corrections.of(material.stableintrinsic)].append(material)
    sheets, taken = [], set()
    for ((image, *_), _), materials in groups.items():
        stem = file_stem(re.sub(r"_albedo(\.\d+)?$", "", image.name))
        name = next(
            n for i in range(1, len(groups) + 1) if (n := stem + f"_{i}" * (i > 1)).casefold() not in taken
        )
        taken.add(name.casefold())
        for tile in [tile.number for tile in image.tiles] if is_tiled(image) else [None]:
            sheets.append(Sheet(schema.Atlas(name, *image_size(image, tile), tile), materials, objects))
    return sheets


def cast_occlusion(sheets: list[Sheet], folder: Path) -> Job[None]:
    """Have the backend write each sheet's occlusion into `folder`. All the objects shade each other."""
    pieces = [(index, *pair) for index, sheet in enumerate(sheets) for pair in sheet.parts()]
    corners = np.concatenate([snapshot.vertices[snapshot.faces[part.rows]] for _, snapshot, part in pieces])
    mesh = schema.Mesh(
        corners.reshape(-1, 3),
        np.arange(3 * len(corners)).reshape(-1, 3),
        np.concatenate([snapshot.likely_normals[part.rows] for _, snapshot, part in pieces]),
        np.concatenate([snapshot.uv_maps[part.uv_map][part.rows] for _, snapshot, part in pieces]),
        face_atlas=np.concatenate([np.full(len(part.rows), index) for index, _, part in pieces]),
    )
    schema.write_mesh_arrays(mesh, folder / "mesh.npz")
    schema.write_capture(
        schema.Capture([], folder / "mesh.npz", [], [sheet.atlas for sheet in sheets]), folder
    )
    yield from backend.run({"task": "occlusion", "capture": str(folder), "output": str(folder)})


def _shader_input(name: str, material: Material) -> NodeSocket:
    if not (shader := shader_of(material)):
        raise ArtistError(f"'{material.name}' has lost its Principled BSDF. Estimate it again.")
    return shader.inputs[name]

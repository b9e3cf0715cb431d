"""The maps that estimated materials show, as pixels on one layout."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import bpy
import numpy as np
from bpy.types import Image, Material, Object

from ..capture.baking import bake_input
from ..capture.colours import feeding
from ..capture.format import schema
from ..capture.images import image_size, is_tiled, linear_pixels, tile_of
from ..capture.meshes import Part, Snapshot, take_snapshot
from ..corrections.estimates import estimates_on, map_nodes, shader_input, uv_map_of, wired_maps
from ..corrections.formulas import Corrections
from ..errors import ArtistError
from ..jobs import Job
from ..options import file_stem
from ..pixels import resized, to_rec709


@dataclass(frozen=True)
class Sheet:
    """One texture set, or one UDIM tile of it, with all the scene's materials that show it."""

    atlas: schema.Atlas
    materials: list[Material]

    @property
    def channels(self) -> tuple[str, ...]:
        return (*schema.MAPS, "alpha") if feeding(shader_input("alpha", self.materials[0])) else schema.MAPS

    def finished(self, channel: str) -> Job[np.ndarray]:
        """What reaches the shader, as linear values [H,W,C]. Any nodes but our own are baked."""
        material, depth = self.materials[0], 3 if channel == "albedo" else 1
        yield f"Exporting {self.atlas.name}", 0
        if node := wired_maps(material).get(channel):
            settings = material.stableintrinsic
            lit = partial(self._pixels, settings.lit) if settings.lit else None
            return np.asarray(
                Corrections.of(settings).apply(channel, self._pixels(node.image)[..., :depth], lit)
            )

        socket_of = partial(shader_input, channel)
        values = np.zeros((self.atlas.height, self.atlas.width, 3), np.float32)
        if feeding(socket_of(material)):
            for snapshot, part in list(self.parts()):
                baked = yield from bake_input(snapshot, part, part.rows, self.atlas, socket_of)
                values = np.maximum(values, baked)
        else:
            values[:] = np.ravel(socket_of(material).default_value)[:3]
        return to_rec709(values) if channel == "albedo" else values.mean(2, keepdims=True)

    def parts(self) -> Iterator[tuple[Snapshot, Part]]:
        """The triangles that lie on it, selected or not: its files hold them all."""
        users = [item for item in _meshes() if set(estimates_on([item])) & set(self.materials)]
        for item in {item.data: item for item in users}.values():
            snapshot = take_snapshot(item)
            for part in snapshot.parts:
                if (material := item.material_slots[part.slot].material) in self.materials:
                    name, rows = uv_map_of(map_nodes(material)["albedo"]), part.rows
                    if (name := name if name in snapshot.uv_maps else "") not in snapshot.uv_maps:
                        raise ArtistError(
                            f"'{item.name}' has lost its UVs. Turn off the modifier that drops them."
                        )
                    if self.atlas.tile:
                        rows = rows[tile_of(snapshot.uv_maps[name][rows].mean(1)) == self.atlas.tile]
                    if len(rows):
                        yield snapshot, replace(part, material=material, uv_map=name, rows=rows)

    def _pixels(self, image: Image) -> np.ndarray:
        """At the albedo's size, which the artist may have changed."""
        return resized(linear_pixels(image, self.atlas.tile), self.atlas.width, self.atlas.height)


def sheets_of(objects: list[Object]) -> list[Sheet]:
    """The sheets that the objects show. Names are dealt over the scene, so that no selection changes them."""
    groups = defaultdict(list)
    for material in estimates_on(_meshes()):
        if albedo := map_nodes(material).get("albedo"):
            wired = wired_maps(material)
            is_plain = len(wired) == len(schema.MAPS) and not feeding(shader_input("alpha", material))
            look = (*(node.image for node in wired.values()), Corrections.of(material.stableintrinsic))
            groups[albedo.image, look if is_plain else material].append(material)
    sheets, taken, wanted = [], set(), set(estimates_on(objects))
    for (image, _), materials in groups.items():
        stem = file_stem(re.sub(r"_albedo(\.\d+)?$", "", image.name))
        name = next(n for i in count(1) if (n := stem + f"_{i}" * (i > 1)).casefold() not in taken)
        taken.add(name.casefold())
        if wanted & set(materials):
            for tile in [tile.number for tile in image.tiles] if is_tiled(image) else [None]:
                sheets.append(Sheet(schema.Atlas(name, *image_size(image, tile), tile), materials))
    return sheets


def _meshes() -> list[Object]:
    return sorted(
        (item for item in bpy.context.view_layer.objects if item.type == "MESH"), key=lambda item: item.name
    )

"""Joins the objects into the one mesh of a capture, with its atlases and source colours."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from ..errors import ArtistError
from ..jobs import Job, in_thread
from ..material import opacity_of
from ..pixels import to_rec709
from .baking import bake_input
from .colours import alpha_socket, colour_socket, feeding, is_clearness
from .format import schema
from .images import export_image, image_size, is_tiled, tile_of
from .layout import UV_NAME, uses_tiles
from .meshes import Part, Snapshot
from .surroundings import surroundings

_GATHERING = "Gathering the mesh and its colours", 0.3


def assemble(snapshots: list[Snapshot], folder: Path, source: str, texture_size: int) -> Job[schema.Capture]:
    """Write the mesh and any source textures into `folder`."""
    atlases: dict[tuple[str, int | None], schema.Atlas] = {}
    colours, pieces, first_vertex = _SourceColours(folder), [], 0
    for number, snapshot in enumerate(snapshots):
        normals = yield from in_thread(
            _GATHERING, partial(getattr, snapshot, "normals" if source == "render" else "likely_normals")
        )
        for part, tile, rows in _by_tile(snapshot):
            yield _GATHERING
            key = (part.texture_set, tile if uses_tiles(part) else None)
            bits = 16 if source == "texture" and part.colour.image and part.colour.image.is_float else 8
            atlas = schema.Atlas(
                key[0], *atlas_size(part, tile, source == "texture", texture_size), key[1], bits
            )
            before = atlases.get(key, atlas)
            atlases[key] = replace(max(before, atlas, key=lambda a: a.width), bits=max(before.bits, bits))
            piece = {
                "faces": snapshot.faces[rows] + first_vertex,
                "normals": normals[rows],
                "uv": snapshot.uv_maps[part.uv_map][rows],
                "face_object": np.full(len(rows), number, np.int32),
                "face_atlas": np.full(len(rows), list(atlases).index(key), np.int32),
            }
            if source == "texture":
                piece |= yield from colours.add(snapshot, part, tile, rows, atlas)
            pieces.append(piece)
        first_vertex += len(snapshot.vertices)

    columns = {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}
    if not any(material.vertex_colours for material in colours.materials):
        columns.pop("colours", None)
    yield _GATHERING
    vertices = np.concatenate([snapshot.vertices for snapshot in snapshots])
    schema.write_mesh_arrays(schema.Mesh(vertices, **columns, **surroundings(snapshots)), folder / "mesh.npz")
    return schema.Capture([], folder / "mesh.npz", colours.materials, list(atlases.values()))


class _SourceColours:
    """Collects the capture's materials, writing each image once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.materials: list[schema.SourceMaterial] = []
        self._export = cache(lambda image, tile: export_image(image, tile, self._next_file()))

    def add(
        self, snapshot: Snapshot, part: Part, tile: int | None, rows: np.ndarray, atlas: schema.Atlas
    ) -> Job[dict[str, np.ndarray]]:
        """Add the material of the triangles `rows`, and give their arrays for the mesh."""
        colour, name = part.colour, part.material_name or snapshot.item.name
        uv, painted = snapshot.uv_maps[part.uv_map], snapshot.attributes.get(colour.attribute)
        material = schema.SourceMaterial(
            name, tuple(to_rec709(colour.factor)), vertex_colours=painted is not None
        )
        if colour.needs_baking:
            file = self._next_file().with_suffix(".npy")
            np.save(file, to_rec709((yield from bake_input(snapshot, part, rows, atlas, colour_socket))))
            material = schema.SourceMaterial(name, texture=file)
        elif colour.image:
            texture, encoding = self._export(colour.image, tile)
            material, uv = replace(material, texture=texture, encoding=encoding), _source_uv(snapshot, part)
        self.materials.append(material)
        return {
            "face_material": np.full(len(rows), len(self.materials) - 1, np.int32),
            "source_uv": uv[rows],
            "colours": np.ones((len(rows), 3, 3), np.float32) if painted is None else painted[rows],
        }

    def _next_file(self) -> Path:
        return self.folder / f"source{len(self.materials)}"


def bake_alphas(snapshot: Snapshot, atlases: list[schema.Atlas]) -> Job[dict[int, np.ndarray]]:
    """Opacity [H,W] by slot, where glTF could not hold it: off the albedo's UVs, or as its opposite."""
    by_name, alphas = {atlas.name: atlas for atlas in atlases}, {}
    for part in snapshot.parts:
        if not ((socket := alpha_socket(part.material)) and feeding(socket)):
            continue
        if part.uv_map.startswith(UV_NAME) or (is_clearness(socket) and not uses_tiles(part)):
            baked = yield from bake_input(snapshot, part, part.rows, by_name[part.texture_set], opacity_of)
            alphas[part.slot] = baked.mean(2)
    return alphas


def _source_uv(snapshot: Snapshot, part: Part) -> np.ndarray:
    """Like Blender, fall back on the map that renders when the named one is gone."""
    uv = snapshot.uv_maps.get(part.colour.uv_map, snapshot.uv_maps.get(""))
    if uv is None:
        raise ArtistError(
            f"'{snapshot.item.name}' has an image texture but no UVs. Import it again with its UVs."
        )
    return uv


def _by_tile(snapshot: Snapshot) -> Iterator[tuple[Part, int | None, np.ndarray]]:
    """Each part's triangles, split by the UDIM tile of their source."""
    for part in snapshot.parts:
        if not is_tiled(part.colour.image):
            yield part, None, part.rows
            continue
        tiles = tile_of(_source_uv(snapshot, part)[part.rows].mean(1))
        yield from ((part, tile, part.rows[tiles == tile]) for tile in np.unique(tiles).tolist())


def atlas_size(part: Part, tile: int | None, with_colours: bool, asked: int) -> tuple[int, int]:
    if asked:
        return asked, asked
    image = part.colour.image
    if not (image and with_colours):
        return schema.DEFAULT_TEXTURE_PX, schema.DEFAULT_TEXTURE_PX
    width, height = image_size(image, tile)
    if max(width, height) > schema.MOST_TEXTURE_PX:
        raise ArtistError(
            f"The texture '{image.name}' is over {schema.MOST_TEXTURE_PX} pixels. Scale it down first."
        )
    side = max(width, height, schema.DEFAULT_TEXTURE_PX)
    return (side, side) if part.uv_map.startswith(UV_NAME) or part.colour.needs_baking else (width, height)

"""Joins the objects into the one mesh of a capture, with its atlases and source colours."""

from functools import cache
from pathlib import Path

import numpy as np
from bpy.types import Image

from ..errors import ArtistError
from .baking import bake_input
from .colours import alpha_socket, colour_socket, feeding
from .format import schema
from .images import export_image, image_size, is_tiled
from .layout import UV_NAME, uses_tiles
from .meshes import Part, Snapshot

DEFAULT_TEXTURE_PX = 2048


def assemble(snapshots: list[Snapshot], folder: Path, source: str, texture_size: int) -> schema.Capture:
    """Write the mesh and any source textures into `folder`."""
    atlases: dict[tuple[str, int | None], schema.Atlas] = {}
    materials: list[schema.SourceMaterial] = []
    pieces, first_vertex, with_colours = [], 0, source == "texture"

    @cache
    def export(image: Image, tile: int | None) -> tuple[Path, str]:
        return export_image(image, tile, folder / f"source{len(materials)}")

    for number, snapshot in enumerate(snapshots):
        normals = snapshot.normals if source == "render" else snapshot.likely_normals
        for part in snapshot.parts:
            for tile, rows in _by_tile(snapshot, part):
                key = (part.texture_set, tile if uses_tiles(part) else None)
                atlas = schema.Atlas(key[0], *_atlas_size(part, tile, with_colours, texture_size), key[1])
                atlases[key] = max(atlases.get(key, atlas), atlas, key=lambda entry: entry.width)
                uv = snapshot.uv_maps[part.uv_map][rows]
                piece = {
                    "faces": snapshot.faces[rows] + first_vertex,
                    "normals": normals[rows],
                    "uv": uv,
                }
                owners = {
                    "face_object": number,
                    "face_material": len(materials),
                    "face_atlas": list(atlases).index(key),
                }
                pieces.append(
                    piece | {name: np.full(len(rows), index, np.int32) for name, index in owners.items()}
                )
                if not with_colours:
                    continue

                colour, name = part.colour, part.material_name or snapshot.item.name
                painted = snapshot.attributes.get(colour.attribute)
                pieces[-1] |= {
                    "source_uv": uv,
                    "colours": np.ones_like(piece["normals"]) if painted is None else painted[rows],
                }
                if colour.needs_baking:
                    np.save(
                        file := folder / f"baked{len(materials)}.npy",
                        bake_input(snapshot, part, rows, atlas, colour_socket),
                    )
                    materials.append(schema.SourceMaterial(name, texture=file))
                    continue
                texture, encoding = export(colour.image, tile) if colour.image else (None, None)
                if texture:
                    pieces[-1]["source_uv"] = _source_uv(snapshot, part)[rows]
                materials.append(
                    schema.SourceMaterial(name, tuple(colour.factor), texture, encoding, painted is not None)
                )
        first_vertex += len(snapshot.vertices)

    columns = {key: np.concatenate([piece[key] for piece in pieces]) for key in pieces[0]}
    vertices = np.concatenate([snapshot.vertices for snapshot in snapshots])
    schema.write_mesh_arrays(schema.Mesh(vertices, **columns), folder / "mesh.npz")
    return schema.Capture([], folder / "mesh.npz", materials, list(atlases.values()))


def bake_alphas(snapshot: Snapshot, atlases: list[schema.Atlas]) -> dict[int, np.ndarray]:
    """Opacity [H,W] by slot, for parts with new UVs: glTF can keep alpha only on the albedo's UVs."""
    by_name = {atlas.name: atlas for atlas in atlases}
    return {
        part.slot: bake_input(snapshot, part, part.rows, by_name[part.texture_set], alpha_socket).mean(2)
        for part in snapshot.parts
        if part.uv_map.startswith(UV_NAME) and (socket := alpha_socket(part.material)) and feeding(socket)
    }


def _source_uv(snapshot: Snapshot, part: Part) -> np.ndarray:
    """Like Blender, fall back on the map that renders when the named one is gone."""
    uv = snapshot.uv_maps.get(part.colour.uv_map, snapshot.uv_maps.get(""))
    if uv is None:
        raise ArtistError(
            f"'{snapshot.item.name}' has an image texture but no UVs. Import it again with its UVs."
        )
    return uv


def _by_tile(snapshot: Snapshot, part: Part) -> list[tuple[int | None, np.ndarray]]:
    if not is_tiled(part.colour.image):
        return [(None, part.rows)]
    tiles = 1001 + np.floor(_source_uv(snapshot, part)[part.rows].mean(1)).astype(int).clip(0, [9, 99]) @ [
        1,
        10,
    ]
    return [(tile, part.rows[tiles == tile]) for tile in np.unique(tiles).tolist()]


def _atlas_size(part: Part, tile: int | None, with_colours: bool, asked: int) -> tuple[int, int]:
    if asked:
        return asked, asked
    image = part.colour.image
    if not (image and with_colours):
        return DEFAULT_TEXTURE_PX, DEFAULT_TEXTURE_PX
    width, height = image_size(image, tile)
    if max(width, height) > schema.MOST_TEXTURE_PX:
        raise ArtistError(
            f"The texture '{image.name}' is over {schema.MOST_TEXTURE_PX} pixels. Scale it down first."
        )
    side = max(width, height, DEFAULT_TEXTURE_PX)
    return (side, side) if part.uv_map.startswith(UV_NAME) or part.colour.needs_baking else (width, height)

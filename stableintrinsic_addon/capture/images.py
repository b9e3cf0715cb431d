"""Hands Blender's images to the backend."""

import re
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Image

from ..errors import ArtistError
from ..pixels import read_pixels

_FILE_MAGIC = (b"\x89PNG", b"\xff\xd8")


_TILE_MAGIC = (b"II*", b"MM\0", b"v/1")  # Blender gives no pixels for tiles, so TIFF and EXR go as files too


def is_tiled(image: Image | None) -> bool:
    return bool(image and image.source == "TILED")


def image_size(image: Image, tile: int | None = None) -> tuple[int, int]:
    """Its size in pixels. Asking loads it, so this is also the check that it can be read."""
    width, height = image.size
    if width and tile and image.tiles.get(tile):
        width, height = image.tiles.get(tile).size
    if not width:
        state = "cannot be read" if image.packed_file or _path(image, tile).is_file() else "is missing"
        raise ArtistError(
            f"The texture '{image.name}' {state} ({_path(image, tile)}). "
            "Restore the file, or use File > External Data > Find Missing Files."
        )
    return width, height


def export_image(image: Image, tile: int | None, stem: Path) -> tuple[Path, str]:
    """Write the image, or one UDIM tile, beside `stem`; give the file and its colour encoding."""
    space = image.colorspace_settings
    is_linear = space.is_data or bool(re.search(r"(?i)linear|^lin_|acescg", space.name))
    stored = b"" if image.is_dirty or image.source not in ("FILE", "TILED") else _stored_bytes(image, tile)
    if stored.startswith(_FILE_MAGIC + _TILE_MAGIC * bool(tile)):  # far quicker than copying pixels
        stem.write_bytes(stored)
        return stem, "linear" if is_linear else "srgb"
    if tile:
        raise ArtistError(
            f"Tile {tile} of '{image.name}' is not in a PNG, JPEG, TIFF or EXR file. Save it as one."
        )
    pixels = read_pixels(image)[..., :3]
    np.save(
        stem.with_suffix(".npy"),
        pixels.astype(np.float16) if image.is_float else (pixels * 255 + 0.5).astype(np.uint8),
    )
    return stem.with_suffix(".npy"), "linear" if is_linear or image.is_float else "srgb"


def _path(image: Image, tile: int | None) -> Path:
    name = image.filepath
    if tile:
        name = name.replace("<UDIM>", str(tile)).replace(
            "<UVTILE>", f"u{(tile - 1001) % 10 + 1}_v{(tile - 1001) // 10 + 1}"
        )
    return Path(bpy.path.abspath(name, library=image.library))


def _stored_bytes(image: Image, tile: int | None) -> bytes:
    for packed in image.packed_files:
        if not tile or packed.tile_number == tile:
            return bytes(packed.packed_file.data)
    return _path(image, tile).read_bytes() if _path(image, tile).is_file() else b""

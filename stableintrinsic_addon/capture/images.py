"""Hands Blender's images to the backend."""

import re
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Image

from ..errors import ArtistError
from ..pixels import read_image, read_pixels, to_linear, to_rec709
from .scratch import working_folder

_FILE_MAGIC = (b"\x89PNG", b"\xff\xd8")
_TILE_MAGIC = (b"II*", b"MM\0", b"v/1")  # Blender gives no pixels for tiles, so TIFF and EXR go as files too


def is_tiled(image: Image | None) -> bool:
    return bool(image and image.source == "TILED")


def tile_of(uv: np.ndarray) -> np.ndarray:
    """The UDIM number of UVs [...,2]."""
    u, v = np.floor(uv).astype(int).T
    return np.asarray(1001 + u.clip(0, 9) + 10 * v.clip(0, 99))


def is_linear(image: Image) -> bool:
    space = image.colorspace_settings
    return bool(space.is_data or re.search(r"(?i)linear|^lin_|acescg|aces2065", space.name))


def image_size(image: Image, tile: int | None = None) -> tuple[int, int]:
    """Its size in pixels. Asking loads it, so this is also the check that it can be read."""
    width, height = image.size
    if width and tile and image.tiles.get(tile):
        width, height = image.tiles.get(tile).size
    if not width:
        state = "cannot be read" if image.packed_file or path_of(image, tile).is_file() else "is missing"
        raise ArtistError(
            f"The texture '{image.name}' {state} ({path_of(image, tile)}). "
            "Restore the file, or use File > External Data > Find Missing Files."
        )
    return width, height


def export_image(image: Image, tile: int | None, stem: Path) -> tuple[Path, str]:
    """Write the image, or one UDIM tile, beside `stem`; give the file and its colour encoding."""
    stored = b"" if image.is_dirty or image.source not in ("FILE", "TILED") else _stored_bytes(image, tile)
    if stored.startswith(_FILE_MAGIC + _TILE_MAGIC * bool(tile)):  # far quicker than copying pixels
        stem.write_bytes(stored)
        return stem, "linear" if is_linear(image) else "srgb"
    if tile and image.is_dirty:
        raise ArtistError(f"'{image.name}' has unsaved changes. Save or pack it first.")
    if tile:
        raise ArtistError(
            f"Tile {tile} of '{image.name}' is not in a PNG, JPEG, TIFF or EXR file. Save it as one."
        )
    pixels = read_pixels(image)[..., :3]
    pixels = pixels if image.colorspace_settings.is_data or not image.is_float else to_rec709(pixels)
    np.save(
        stem.with_suffix(".npy"),
        pixels.astype(np.float16) if image.is_float else (pixels * 255 + 0.5).astype(np.uint8),
    )
    return stem.with_suffix(".npy"), "linear" if is_linear(image) or image.is_float else "srgb"


def linear_pixels(image: Image, tile: int | None) -> np.ndarray:
    """The image or one of its tiles, as linear floats [H,W,3]."""
    with working_folder() as folder:
        file, encoding = export_image(image, tile, folder / "image")
        pixels = (np.load(file) if file.suffix == ".npy" else read_image(file))[..., :3]
    pixels = pixels.astype(np.float32) / (255 if pixels.dtype == np.uint8 else 1)
    return to_linear(pixels) if encoding == "srgb" else pixels


def path_of(image: Image, tile: int | None = None) -> Path:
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
    return path_of(image, tile).read_bytes() if path_of(image, tile).is_file() else b""

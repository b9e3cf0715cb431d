"""Brings the backend's files into the .blend file as packed images."""

from pathlib import Path

import bpy
from bpy.types import Image

from .options import file_stem


def load_texture(file: Path, channel: str, tile: int | None) -> Image:
    image = bpy.data.images.load(str(file))
    name = file.name
    if tile:
        image.source, name = "TILED", name.replace(f".{tile}.", ".<UDIM>.")
        image.filepath = str(file.with_name(name))
        image.reload()  # finds the other tiles
    image.name = name.split(".")[0]
    if channel in ("albedo", "lit"):  # the names of colour spaces differ between configs
        probe = bpy.data.images.new("sRGB", 1, 1)
        image.colorspace_settings.name = probe.colorspace_settings.name
        bpy.data.images.remove(probe)
    else:
        image.colorspace_settings.is_data = True
    image.pack()
    image.filepath_raw = f"//textures/{image.name}{name[name.index('.') :]}"
    for packed in image.packed_files:
        packed.filepath = image.filepath_raw.replace("<UDIM>", str(packed.tile_number))
    return image


def add_light(file: Path, owner: str) -> Image:
    """The sky that refining found, as an image that stays in the file. The scene's world is left alone."""
    image = bpy.data.images.load(str(file))
    image.pack()
    image.name, image.use_fake_user = f"{owner} Light", True
    image.filepath_raw = image.packed_files[0].filepath = f"//textures/{file_stem(image.name)}.hdr"
    return image

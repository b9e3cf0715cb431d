"""Blender's images as arrays [H,W,C], top row first."""

from pathlib import Path

import bpy
import numpy as np
from bpy.types import Image
from mathutils import Color


def read_pixels(image: Image) -> np.ndarray:
    pixels = np.empty((image.size[1], image.size[0], image.channels), np.float32)
    image.pixels.foreach_get(pixels.reshape(-1))
    return pixels[::-1]


def write_pixels(image: Image, pixels: np.ndarray) -> None:
    if tuple(image.size) != pixels.shape[1::-1]:
        image.scale(*pixels.shape[1::-1])
    rgba = np.ones((*pixels.shape[:2], 4), np.float32)
    rgba[..., : max(pixels.shape[2], 3)] = pixels[::-1]
    image.pixels.foreach_set(rgba.reshape(-1))


def read_image(file: Path) -> np.ndarray:
    image = bpy.data.images.load(str(file))
    try:
        image.colorspace_settings.is_data = True
        return read_pixels(image)
    finally:
        bpy.data.images.remove(image)


def data_image(name: str, pixels: np.ndarray, floats: bool = False) -> Image:
    """A new image that holds one, three or four channels as they are, with no colour conversion."""
    height, width, channels = pixels.shape
    image = bpy.data.images.new(name, width, height, alpha=channels == 4, float_buffer=floats, is_data=True)
    write_pixels(image, pixels)
    return image


def write_image(file: Path, pixels: np.ndarray, deep: bool = False) -> None:
    """Write the values as they are. A `deep` .png has 16 bits; an .exr must be `deep`."""
    image = data_image(file.name, pixels, floats=deep)
    try:
        image.file_format = "OPEN_EXR" if file.suffix == ".exr" else "PNG"
        image.save(filepath=str(file))
    finally:
        bpy.data.images.remove(image)


def resized(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels
    image = data_image("Resize", pixels, floats=True)
    try:
        image.scale(width, height)
        return read_pixels(image)[..., : pixels.shape[2]]
    finally:
        bpy.data.images.remove(image)


def to_rec709(values: np.ndarray) -> np.ndarray:
    """Colours [...,3 or 4] of the scene's working space, which may be ACEScg, with the primaries of sRGB."""
    matrix = np.array([Color(primary).from_scene_linear_to_rec709_linear() for primary in np.eye(3)])
    if np.allclose(matrix, np.eye(3), atol=1e-3):
        return values
    return np.concatenate([(values[..., :3] @ matrix).clip(min=0), values[..., 3:]], -1).astype(values.dtype)


def to_linear(srgb: np.ndarray) -> np.ndarray:
    return np.where(srgb > 0.04045, ((srgb.clip(min=0) + 0.055) / 1.055) ** 2.4, srgb / 12.92)


def to_srgb(linear: np.ndarray) -> np.ndarray:
    return np.where(linear > 0.0031308, 1.055 * linear.clip(min=0) ** (1 / 2.4) - 0.055, linear * 12.92)

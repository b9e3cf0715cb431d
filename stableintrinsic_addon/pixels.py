"""Blender's images as arrays [H,W,C], top row first."""

from pathlib import Path

import bpy
import numpy as np
from bpy.types import Image


def read_pixels(image: Image) -> np.ndarray:
    pixels = np.empty((image.size[1], image.size[0], image.channels), np.float32)
    image.pixels.foreach_get(pixels.reshape(-1))
    return pixels[::-1]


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
    rgba = np.ones((height, width, 4), np.float32)
    rgba[..., : max(channels, 3)] = pixels[::-1]
    image.pixels.foreach_set(rgba.reshape(-1))
    return image


def write_image(file: Path, pixels: np.ndarray) -> None:
    """Write the values to an .exr, or to an 8-bit .png."""
    image = data_image(file.name, pixels, floats=file.suffix == ".exr")
    try:
        image.file_format = "OPEN_EXR" if image.is_float else "PNG"
        image.save(filepath=str(file))
    finally:
        bpy.data.images.remove(image)


def to_srgb(linear: np.ndarray) -> np.ndarray:
    return np.where(linear > 0.0031308, 1.055 * linear.clip(min=0) ** (1 / 2.4) - 0.055, linear * 12.92)

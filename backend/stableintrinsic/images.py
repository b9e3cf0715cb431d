"""Image files and resampling. Images are tensors [H,W,C] whose first row is the top."""

import os
from pathlib import Path

os.environ.setdefault("OPENCV_IO_ENABLE_OPENEXR", "1")

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from .colour import to_linear, to_srgb
from .errors import UserError

_JPEG_MAGIC = b"\xff\xd8"


def read_pixels(path: Path, *, upright: bool = True) -> np.ndarray:
    """RGB or RGBA in the file's own number type. Photos are turned `upright` by their EXIF tag."""
    try:
        if path.suffix == ".npy":
            return np.load(path)
        data = np.fromfile(path, np.uint8)  # OpenCV cannot open non-ASCII paths on Windows
        mode = cv2.IMREAD_COLOR if upright and data[:2].tobytes() == _JPEG_MAGIC else cv2.IMREAD_UNCHANGED
        pixels = cv2.imdecode(data, mode) if len(data) else None
    except (OSError, ValueError, cv2.error) as error:
        raise UserError(f"Cannot read {path} ({error}). Restore the file or correct its path.") from error
    if pixels is None:
        raise UserError(f"{path} is damaged or not an image. Save it again as PNG, JPEG, TIFF or EXR.")
    orders = {1: cv2.COLOR_GRAY2RGB, 3: cv2.COLOR_BGR2RGB, 4: cv2.COLOR_BGRA2RGBA}
    return cv2.cvtColor(pixels, orders[np.atleast_3d(pixels).shape[2]])


def unit_range(pixels: np.ndarray) -> Tensor:
    """Floats, with an integer type's full range mapped to 0..1."""
    if pixels.dtype.kind == "f":
        return torch.from_numpy(pixels.astype(np.float32)).nan_to_num_(0, 1, 0).clamp_(min=0)
    return torch.from_numpy(pixels.astype(np.float32)).div_(np.iinfo(pixels.dtype).max)


def linear_colour(pixels: np.ndarray, encoding: str | None = None) -> Tensor:
    """Linear RGB. Without an `encoding`, floats are taken as linear and integers as sRGB."""
    is_float = pixels.dtype.kind == "f"
    if encoding == "linear" or (is_float and encoding is None):
        return unit_range(pixels[..., :3])
    if pixels.dtype == np.uint8:
        curve = to_linear(torch.arange(256) / 255).numpy()
        return torch.from_numpy(cv2.LUT(np.ascontiguousarray(pixels[..., :3]), curve))
    return to_linear(unit_range(pixels[..., :3]))


def to_integers(values: Tensor, bits: int = 8, *, srgb: bool = False) -> np.ndarray:
    scaled = (to_srgb(values) if srgb else values).clamp(0, 1).mul_(2**bits - 1).add_(0.5)
    return scaled.cpu().numpy().astype(f"u{bits // 8}")


def write_png(path: Path, pixels: np.ndarray) -> None:
    """Write integers [H,W,C] with one, three or four channels. A failure spares any earlier file."""
    order = {1: [0], 3: [2, 1, 0], 4: [2, 1, 0, 3]}[pixels.shape[2]]
    _write(path, ".png", pixels[..., order])


def write_hdr(path: Path, radiance: Tensor) -> None:
    _write(path, ".hdr", radiance.numpy()[..., ::-1])


def _write(path: Path, kind: str, pixels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(cv2.imencode(kind, np.ascontiguousarray(pixels))[1].data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def resize(image: Tensor, width: int, height: int) -> Tensor:
    """Area averages when shrinking, bilinear when growing."""
    method = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_LINEAR
    parts = [part.contiguous().numpy() for part in image.split(4, 2)]  # OpenCV takes four channels
    return torch.from_numpy(
        np.dstack([cv2.resize(part, (width, height), interpolation=method) for part in parts])
    )


def sample_pixels(image: Tensor, pixels: Tensor, mode: str = "bilinear") -> Tensor:
    """Values [N,C] at pixel coordinates [N,2], measured from the top left corner."""
    grid = pixels * pixels.new_tensor([2 / image.shape[1], 2 / image.shape[0]]) - 1
    found = grid_sample(image.permute(2, 0, 1)[None], grid[None, None], mode, "border", align_corners=False)
    return found[0, :, 0].T


def sample_uv(image: Tensor, uv: Tensor) -> Tensor:
    """Values [N,C] of a repeating texture at Blender's UVs, whose origin is the bottom left."""
    pixels = torch.stack([uv[:, 0] % 1 * image.shape[1], (1 - uv[:, 1] % 1) * image.shape[0]], 1)
    return sample_pixels(image, pixels)

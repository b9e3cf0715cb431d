"""A frame's pixels, the way round that its camera was solved for."""

import torch
from torch import Tensor

from ..capture import Frame
from ..errors import UserError
from ..images import linear_colour, read_pixels, resize, unit_range


def read_frame_pixels(frame: Frame) -> tuple[Tensor, Tensor]:
    """Linear colour [H,W,3] and alpha [H,W,1], which includes the mask."""
    upright = frame.exif != "ignore"
    pixels = read_pixels(frame.image, upright=upright)
    if not frame.fits(*pixels.shape[1::-1]):  # programs disagree about EXIF rotation, and the shape tells
        pixels = read_pixels(frame.image, upright=(upright := not upright))
    alpha = unit_range(pixels[..., 3:]) if pixels.shape[2] == 4 else torch.ones(*pixels.shape[:2], 1)
    colour = linear_colour(pixels, frame.encoding)
    if frame.image.suffix.lower() == ".exr":  # the format is premultiplied
        colour /= alpha.clamp(min=1e-3)
    if frame.mask:
        mask = unit_range(read_pixels(frame.mask, upright=upright))
        mask = mask[..., :3].amax(2, keepdim=True) * mask[..., 3:].prod(2, keepdim=True)
        if abs(mask.shape[1] / mask.shape[0] * len(alpha) / alpha.shape[1] - 1) > 0.05:
            raise UserError(
                f"The mask {frame.mask} has another shape than its photo. Turn or crop it to match."
            )
        alpha = alpha * resize(mask / mask.max().clamp(min=1e-9), alpha.shape[1], len(alpha))
    return colour.mul_(alpha > 0), alpha

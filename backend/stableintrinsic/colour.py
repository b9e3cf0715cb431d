"""Colour encodings."""

import numpy as np
import torch
from torch import Tensor

BLACK_LEVEL = 0.004
"""Added before taking logarithms, so that noise in near-black pixels is not amplified."""
DARKEST_PAINT, BRIGHTEST_PAINT = 0.02, 0.95


def to_linear(srgb: Tensor) -> Tensor:
    return torch.where(srgb > 0.04045, ((srgb.clamp(min=0) + 0.055) / 1.055) ** 2.4, srgb / 12.92)


def to_srgb(linear: Tensor) -> Tensor:
    curve = 1.055 * linear.clamp(min=0.003) ** (1 / 2.4) - 0.055
    return torch.where(linear > 0.0031308, curve, linear * 12.92)


def to_log(linear: Tensor) -> Tensor:
    return (linear.clamp(min=0) + BLACK_LEVEL).log()


def from_log(log: Tensor) -> Tensor:
    return log.exp() - BLACK_LEVEL


def dimming(peaks: Tensor, ceiling: float = BRIGHTEST_PAINT) -> float:
    """The gain that keeps 97% of the brightest channels [N] under `ceiling`. Clipping would erase detail."""
    return ceiling / max(float(np.quantile(peaks, 0.97)), ceiling)


def luma(rgb: Tensor) -> Tensor:
    return rgb @ rgb.new_tensor([[0.299], [0.587], [0.114]])


def imagenet_normalised(srgb: Tensor) -> Tensor:
    """An image [H,W,3] as pretrained vision models take it, [1,3,H,W]."""
    mean, spread = srgb.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
    return ((srgb - mean) / spread).permute(2, 0, 1)[None]

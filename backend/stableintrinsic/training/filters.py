"""Filters on a batch's per-pixel values [B,N,C] that never reach off the mask [B,V,H,W]."""

from itertools import product

import torch
from torch import Tensor

from ..tensors import fused


@fused
def blurred(values: Tensor, mask: Tensor, position: Tensor, reach: Tensor, step: int) -> Tensor:
    """The mean of 3 x 3 pixels, `step` apart, but for those farther than `reach` [B,1,1] in space."""
    images, places = values.view(*mask.shape, -1), position.view(*mask.shape, 3)
    total, count = images, torch.ones_like(images[..., :1])
    for shift in product((-step, 0, step), repeat=2):
        if any(shift):
            gap = (places.roll(shift, (2, 3)) - places).square().sum(4, keepdim=True)
            near = mask.roll(shift, (2, 3))[..., None] & (gap < reach[..., None, None] ** 2)
            total, count = total + images.roll(shift, (2, 3)) * near, count + near
    return (total / count).view(values.shape)


def neighbours(mask: Tensor, pixels: Tensor, steps: Tensor) -> Tensor:
    """The pixels [B,n] that lie `steps` on, or the same ones where that is background."""
    flat = mask.flatten(1)
    beside = (pixels + steps) % flat.shape[1]
    return torch.where(flat.gather(1, beside), beside, pixels)


def halved(values: Tensor, mask: Tensor) -> Tensor:
    """Every other pixel of every other row."""
    return values.view(*mask.shape, -1)[:, :, ::2, ::2].flatten(1, 3)

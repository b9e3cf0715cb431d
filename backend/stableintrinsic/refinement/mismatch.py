"""How far rendered colours are from the photos'."""

import torch
from torch import Tensor

from ..colour import to_srgb
from .observations import Observations

CLIPPED = 0.97


def psnr_in(seen: Observations, colour: Tensor, held: Tensor) -> float:
    """Of rendered colours in the `held` [V] photos, each at the exposure that suits it."""
    weight, photo = seen.weight * held[seen.photo, None], seen.photo.flatten()
    totals = (
        torch.zeros(len(held), 3).index_add_(0, photo, (c * weight).flatten(0, 1))
        for c in (seen.colour, colour.clamp(max=1))
    )
    real, rendered = totals
    error = (
        srgb_error(colour * (real / (rendered + 1e-9))[seen.photo], seen.colour)
        .square()
        .mean(2, keepdim=True)
    )
    return float(-10 * ((error * weight).sum() / (weight.sum() + 1e-9) + 1e-10).log10())


def photo_shares(seen: Observations, used: Tensor) -> Tensor:
    weight = seen.weight * used[seen.photo, None]
    return weight / (weight.sum(1, keepdim=True) + 0.5)


def srgb_error(colour: Tensor, real: Tensor) -> Tensor:
    error = to_srgb(colour + 0.003) - to_srgb(real + 0.003)
    return error.where((real < CLIPPED) | (error < 0), 0)


def srgb_slope(linear: Tensor) -> Tensor:
    return 0.44 * (linear.clamp(min=0) + 0.006) ** (1 / 2.4 - 1)

"""How far rendered colours are from the photos'."""

from torch import Tensor

from ..colour import to_srgb
from .observations import Observations

CLIPPED = 0.97


def psnr_in(seen: Observations, colour: Tensor, held: Tensor) -> float:
    """Of rendered colours in the `held` [V] photos, each at the exposure that suits it."""
    real, rendered = (seen.photo_sums(c, len(held)) for c in (seen.colour, colour.clamp(max=1)))
    error = squared_error(colour * (real / (rendered + 1e-9))[seen.photo], seen.colour)
    weight = seen.weight * held[seen.photo, None]
    return float(-10 * ((error * weight).sum() / (weight.sum() + 1e-9) + 1e-10).log10())


def photo_shares(seen: Observations, used: Tensor) -> Tensor:
    weight = seen.weight * used[seen.photo, None]
    return weight / (weight.sum(1, keepdim=True) + 0.5)


def squared_error(colour: Tensor, real: Tensor) -> Tensor:
    """[P,L,1], in sRGB. Being brighter than a clipped pixel is no error."""
    error = to_srgb(colour + 0.003) - to_srgb(real + 0.003)
    return error.where((real < CLIPPED) | (error < 0), 0).square().mean(2, keepdim=True)


def srgb_slope(linear: Tensor) -> Tensor:
    return 0.44 * (linear.clamp(min=0) + 0.006) ** (1 / 2.4 - 1)

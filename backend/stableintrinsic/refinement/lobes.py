"""GGX summed over every direction, for a surface that is held still.

The shader's blurred sky is several percent off on rough and grazing reflections. That is as much as they
say about the light's colour and strength, and so about the albedo's.
"""

import torch
from torch import Tensor
from torch.nn.functional import linear

from ..parallel import spans, thread_map_alone
from ..tensors import dot
from .observations import Observations

INDEX_OF_REFRACTION = 1.5
_BLUR = 0.004
"""Added to the squared width of a lobe, which could else fall between the directions."""
_USUAL_METAL, _POINTS_IN_CACHE = 0.4, 40


class Lobes:
    def __init__(self, seen: Observations, surface: Tensor, directions: Tensor) -> None:
        """For the roughness and metallic `surface` [P,2]."""

        def some(span: slice) -> list[Tensor]:
            return _lobes(seen[span], surface[span, None, :1], surface[span, None, 1:], directions)

        parts = thread_map_alone(some, spans(len(surface), _POINTS_IN_CACHE))
        self.matte, self.tinted, self.clear, *self.of_itself = map(torch.cat, zip(*parts, strict=True))
        self.metal = surface[:, 1].nonzero()[:, 0]

    def reflect(self, irradiance: Tensor, lights: Tensor) -> tuple[Tensor, Tensor]:
        """What the shader's `reflect` gives, under the sky's `lights` [D,3]."""
        rows = lights.T.contiguous()  # several times faster this way round
        slope = self.matte * irradiance + self.of_itself[0]
        slope = slope.index_add(0, self.metal, linear(self.tinted, rows))
        return slope, linear(self.clear, rows) + self.of_itself[1]


def _lobes(seen: Observations, roughness: Tensor, metallic: Tensor, directions: Tensor) -> list[Tensor]:
    """The diffuse share, the weights [P,L,D] of reflections that the albedo tints (for the points with
    metal) and of those that it does not, and what each of the two shows of the object itself.
    """
    width = roughness**4 + _BLUR
    lit = (seen.normal @ directions.T).clamp(min=0)
    facing = dot(seen.to_eye, seen.normal).clamp(min=0.02)
    half_squared = (seen.to_eye @ (directions.T / 2)).add_(0.5).clamp_(min=1e-6)
    peak = (facing + lit).square_().div_(half_squared).clamp_(max=4).mul_((width - 1) / 4).add_(1)
    masking = torch.addcmul(lit * _slanted(facing, width), facing, _slanted(lit, width))
    lobe = (lit * width * (2 / len(directions))).div(masking.mul_(peak.square_()))

    total = lobe.sum(2, keepdim=True) + 1e-9
    kept = total.clamp(max=1).where(roughness > 0.4, 1)  # the sum of a narrow lobe is uneven
    lobe, cosine = lobe.div_(total), half_squared.sqrt_()
    clear, metal = _fresnel(cosine).mul_(kept).mul_(lobe), metallic.flatten() > 0
    matte = (1 - metallic) * (1 - clear.sum(2, keepdim=True))
    edge = (1 - cosine[metal]).pow_(5).mul_(lobe[metal])
    clear[metal] = clear[metal].lerp(edge, metallic[metal])

    # What one scattering loses, Blender gives back by a share that grows with the colour.
    tinted = (lobe[metal] - edge).mul_((metallic * kept / (1 - (1 - kept) * _USUAL_METAL))[metal])
    is_open = seen.transfer[:, None].sign()
    bounce = seen.bounce / (1.01 - seen.transfer.sum(1)).clamp(min=0.01)[:, None, None]
    glow = (seen.mirrored[..., :3] + 0.02 * bounce) / (1.02 - seen.mirrored[..., 3:])
    hidden = torch.zeros_like(total).index_put_((metal,), tinted @ (1 - is_open[metal]).mT)
    of_itself = hidden * glow, clear @ (1 - is_open).mT * glow
    return [matte, tinted.mul_(is_open[metal]), clear.mul_(is_open), *of_itself]


def _slanted(cosine: Tensor, width: Tensor) -> Tensor:
    return (cosine.square() * (1 - width) + width).sqrt()


def _fresnel(cosine: Tensor) -> Tensor:
    inside = (cosine.square() + (INDEX_OF_REFRACTION**2 - 1)).sqrt_()
    across, along = (
        (inside - c).div_(inside + c).square_() for c in (cosine, cosine * INDEX_OF_REFRACTION**2)
    )
    return across.add_(along).div_(2)

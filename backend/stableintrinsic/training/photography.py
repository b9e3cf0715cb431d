"""What a camera does to a batch of lit scenes, and what it sees behind the object."""

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor
from torch.nn.functional import avg_pool2d

from ..colour import to_linear, to_srgb
from ..tensors import fused, rows_of
from .dice import Dice
from .painting import Painter, Spots
from .scenes import Scene

_METERED_PIXELS = 1024
_TO_YCC = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]])
_BLOCK_PX = 4


def exposure(scene: Scene, dice: Dice) -> Tensor:
    """Gains [B,1,3] that are partly white balanced.

    They meter the object, the light, or something between: so brightness keeps some of its meaning.
    """
    some = dice.pixels(scene.mask, _METERED_PIXELS)
    colour, irradiance = rows_of(scene.colour, some), rows_of(scene.irradiance, some)
    cast = irradiance.mean(1, keepdim=True) + 1e-6
    balance = (cast.mean(2, keepdim=True) / cast) ** dice.uniform(0.4, 1.05)
    object_peak, light_peak = (
        (values * balance).amax(2, keepdim=True).topk(_METERED_PIXELS // 32, 1).values[:, -1:] + 1e-6
        for values in (colour, irradiance * 0.8)
    )
    by_object = dice.uniform(0.1, 0.85)
    return (
        balance * (dice.normal(0.25) - 0.4).exp() / (object_peak**by_object * light_peak ** (1 - by_object))
    )


def uneven_exposure(scene: Scene, baked: np.ndarray, dice: Dice) -> Tensor:
    """Log gains [B,N,3] of photos that were each metered and balanced, or of a texture blended from such."""
    blended = dice.noise(scene.position, (1, 3), (1, 3)) * dice.uniform(0.25, 1, 1, 2)
    each = dice.normal(1, scene.mask.shape[1], 2).repeat_interleave(scene.mask[0, 0].numel(), 1)
    return each.lerp(blended, dice.each(baked)) @ dice.put([[0.2, 0.2, 0.2], [0.035, 0, -0.035]])


def record(colour: Tensor, dice: Dice) -> Tensor:
    """What a camera keeps: an optional tone curve, noise, clipping and eight bits."""
    grain = dice.like((*colour.shape[:2], 1)) * dice.uniform(0, 1).square() * 0.016
    return _recorded(colour, dice.gate(0.3), dice.uniform(0.95, 1.2), grain)


@fused
def _recorded(colour: Tensor, curved: Tensor, gamma: Tensor, grain: Tensor) -> Tensor:
    toned = colour.clamp(0, 100) ** gamma
    encoded = to_srgb(colour.lerp(toned * 1.3 / (1 + toned**2 * 1.3).sqrt(), curved))
    return to_linear(((encoded + grain * (encoded + 0.3)).clamp(0, 1) * 255).round() / 255)


def through_jpeg(images: Tensor, dice: Dice) -> Tensor:
    """Linear images [V,H,W,3] with their cosine spectrum rounded. Blocks are as small as in use."""
    basis, order = dice.put(dct(np.eye(_BLOCK_PX), axis=0, norm="ortho")), np.arange(_BLOCK_PX)
    steps = dice.put(
        (1 + order[:, None] + order) * np.array([1, 2, 2])[:, None, None] * dice.rng.uniform(0.003, 0.015)
    )
    planes = to_srgb(images) @ dice.put(_TO_YCC.T)
    blocks = planes.unflatten(2, (-1, _BLOCK_PX)).unflatten(1, (-1, _BLOCK_PX)).permute(0, 1, 3, 5, 2, 4)
    blocks = basis.T @ ((basis @ blocks @ basis.T / steps).round() * steps) @ basis
    planes = blocks.permute(0, 1, 4, 2, 5, 3).reshape(images.shape)
    return to_linear((planes @ dice.put(np.linalg.inv(_TO_YCC).T)).clamp(0, 1))


def backdrop(painter: Painter, mask: Tensor, dice: Dice) -> tuple[Tensor, Tensor]:
    """A painted wall and table behind one object, as images: its material [V,H,W,5] and shading [V,H,W,1]."""
    rng, ticks = dice.rng, torch.linspace(1, -1, mask.shape[1], device=mask.device)
    z, x = torch.meshgrid(ticks, ticks, indexing="ij")
    position = torch.stack([x, 0 * x, z], 2).view(1, -1, 3)
    table = position[..., 2:] + position[..., :1] * rng.normal(0, 0.2) < rng.uniform(-0.6, 1.2)
    facing, zeros = dice.put([0.0, 1, 0]).expand_as(position), position.new_zeros(1, x.numel(), 6)
    spots = Spots(position, facing, zeros, zeros[..., :2], table.int() * 0 - 1, table)
    material = painter.paint(spots, np.ones(1, bool), dice)[0].view(*x.shape, 5) * dice.put([1.0, 1, 1, 1, 0])

    reach = mask.shape[1] // 8
    shift = int(rng.integers(reach + 1)), int(rng.integers(-reach, reach + 1))
    blur = int(rng.integers(reach + 1))
    shadow = avg_pool2d(mask.float().roll(shift, (1, 2)), 2 * blur + 1, 1, blur)[..., None]
    uneven = (dice.noise(position, (1, 2)) * rng.uniform(0, 0.35)).exp().view(*x.shape, 1)
    return material.expand(len(mask), -1, -1, -1), uneven * (1 - shadow * rng.uniform(0.1, 0.8))

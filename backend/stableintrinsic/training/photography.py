"""What a camera does to a lit scene, and what it sees behind the object."""

import math

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from ..colour import to_linear, to_srgb
from ..images import to_integers
from .painting import Painter, noise
from .scenes import Scene, to_images
from .staging import Spots


def exposure(colour: Tensor, irradiance: Tensor, rng: np.random.Generator) -> Tensor:
    """A gain [3] that is partly white balanced.

    It meters the object, the light, or something between: so brightness keeps some of its meaning.
    """
    cast = irradiance.mean(0) + 1e-6
    balance = (cast.mean() / cast) ** rng.uniform(0.4, 1.05)
    object_peak, light_peak = (
        (values[::7] * balance).amax(1).quantile(0.97) + 1e-6 for values in (colour, irradiance * 0.8)
    )
    by_object = rng.uniform(0.1, 0.85)
    return (
        balance * math.exp(rng.normal(-0.4, 0.25)) / (object_peak**by_object * light_peak ** (1 - by_object))
    )


def uneven_exposure(scene: Scene, rng: np.random.Generator) -> Tensor:
    """Gains [N,3] of photos that were each metered and balanced, or of a texture blended from such."""
    position, views = scene.pixels.position, len(scene.cameras)
    warmth = position.new_tensor([1, 0, -1])
    if scene.baked:
        level, drift = (noise(position, rng, rng.uniform(1, 3)) for _ in range(2))
        return (level * rng.uniform(0.05, 0.2) + drift * warmth * rng.uniform(0, 0.04)).exp()
    level, drift = position.new_tensor(rng.normal(size=(2, views, 1)))
    return (level * 0.2 + drift * warmth * 0.03).exp()[scene.view_of]


def record(colour: Tensor, rng: np.random.Generator) -> Tensor:
    """What a camera keeps: an optional tone curve, noise, clipping and eight bits."""
    if rng.random() < 0.25:
        colour = colour.clamp(min=0) ** rng.uniform(0.95, 1.2)
        colour = colour * 1.3 / (1 + colour**2 * 1.3).sqrt()
    grain = colour.new_tensor(rng.standard_normal((len(colour), 1), np.float32)) * rng.uniform(0, 0.012)
    encoded = to_srgb(colour)
    return to_linear(((encoded + grain * (encoded + 0.3)).clamp(0, 1) * 255).round() / 255)


def through_jpeg(mask: Tensor, colour: Tensor, rng: np.random.Generator) -> Tensor:
    """The colours of a small JPEG. Its blocks are finer than the network's pixels, as they are in use."""
    pixels = to_integers(to_images(mask, colour, float(colour.mean())).flatten(0, 1), srgb=True)
    scale = int(rng.integers(2, 4))
    large = cv2.resize(pixels[..., ::-1], None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST)
    file = cv2.imencode(".jpg", large, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 90))])[1]
    small = cv2.resize(
        np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR)), pixels.shape[1::-1], interpolation=cv2.INTER_AREA
    )
    return to_linear(torch.from_numpy(small).to(mask.device).flip(2)[mask.flatten(0, 1)] / 255)


def backdrop(painter: Painter, mask: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """A painted wall and table behind the object, as images: its material [V,H,W,5] and shading [V,H,W,1]."""
    ticks = torch.linspace(1, -1, mask.shape[1], device=mask.device)
    z, x = torch.meshgrid(ticks, ticks, indexing="ij")
    position = torch.stack([x, 0 * x, z], 2).view(-1, 3)
    table = position[:, 2] + position[:, 0] * rng.normal(0, 0.2) < rng.uniform(-0.6, 1.2)
    facing, flat = position.new_tensor([0, 1, 0]).expand_as(position), torch.zeros_like(position)
    spots = Spots(position, facing, flat, position.new_zeros(len(position), 5), table, table)
    wall, top = (painter.paint(spots, True, rng)[0] for _ in range(2))
    paint = wall.mix(top, table.float()[:, None])
    material = torch.cat([paint.albedo, paint.roughness, 0 * paint.metallic], 1).view(*x.shape, 5)

    reach = mask.shape[1] // 8
    shift = int(rng.integers(reach + 1)), int(rng.integers(-reach, reach + 1))
    blur = int(rng.integers(reach + 1))
    shadow = avg_pool2d(mask.float().roll(shift, (1, 2)), 2 * blur + 1, 1, blur)[..., None]
    uneven = (noise(position, rng, 1.5) * rng.uniform(0, 0.35)).exp().view(*x.shape, 1)
    return material.expand(len(mask), -1, -1, -1), uneven * (1 - shadow * rng.uniform(0.1, 0.8))

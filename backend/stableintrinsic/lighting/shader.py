"""A differentiable stand-in for the Principled BSDF: Lambert plus GGX, with shadows and bounce.

Light arrives along a fixed set of directions. For each point and direction, `paths` names where
that light comes from: a row of the radiance table, whose first rows are the directions' own sky
and whose other rows are glowing patches of the scene. Everything may have leading batch dimensions.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from ..tensors import dot
from .sky import Sky, ggx_lobe

DIELECTRIC_REFLECTANCE = 0.04


@dataclass(frozen=True)
class Material:
    albedo: Tensor  # [N,3], linear
    roughness: Tensor  # [N,1]
    metallic: Tensor  # [N,1]

    @classmethod
    def unpack(cls, values: Tensor) -> "Material":
        return cls(*values.split([3, 1, 1], -1))


def diffuse_transfer(normal: Tensor, directions: Tensor) -> Tensor:
    """The share [N,D] of each direction in what a white matte surface reflects."""
    return (normal @ (directions.mT * (4 / directions.shape[-2]))).clamp_(min=0)


def mirror(to_eye: Tensor, normal: Tensor) -> Tensor:
    return 2 * dot(to_eye, normal) * normal - to_eye


def gather_light(paths: Tensor, weights: Tensor, radiance: Tensor) -> Tensor:
    """The weighted sum [N,C] of the radiance rows that `paths` [N,D] name."""
    table = radiance.flatten(0, -2).contiguous()
    if radiance.ndim > 2:
        starts = torch.arange(0, len(table), radiance.shape[-2], device=paths.device, dtype=paths.dtype)
        paths = paths + starts.view(*radiance.shape[:-2], 1, 1)
    if torch.compiler.is_compiling():  # the compiler fuses this form, and cannot look into the other
        return torch.stack([(channel[paths] * weights).sum(-1) for channel in table.unbind(1)], -1)
    bags = weights.expand(paths.shape).flatten(0, -2)
    found = embedding_bag(paths.flatten(0, -2), table, per_sample_weights=bags, mode="sum")
    return found.view(*paths.shape[:-1], table.shape[1])


def shade(
    material: Material,
    normal: Tensor,
    to_eye: Tensor,
    paths: Tensor,
    directions: Tensor,
    radiance: Tensor,
    sky: Sky,
) -> tuple[Tensor, Tensor]:
    """The linear colour [N,3] of each point, and the irradiance [N,3] on it, over pi."""
    irradiance = gather_light(paths, diffuse_transfer(normal, directions), radiance)
    table = split_sky(radiance, directions.shape[-2])
    mirrored = mirrored_paths(mirror(to_eye, normal), material.roughness, paths, directions, table)
    slope, offset = reflect(material.roughness, material.metallic, normal, to_eye, irradiance, mirrored, sky)
    return material.albedo * slope + offset, irradiance


def split_sky(radiance: Tensor, directions: int) -> Tensor:
    """The table [R,4] with the sky's rows black, and marked in a fourth channel."""
    is_sky = (torch.arange(radiance.shape[-2], device=radiance.device) < directions).float()[:, None]
    return torch.cat([radiance * (1 - is_sky), is_sky.expand(*radiance.shape[:-1], 1)], -1)


def mirrored_paths(
    reflected: Tensor, roughness: Tensor, paths: Tensor, directions: Tensor, table: Tensor
) -> Tensor:
    """[N,4]: the scene's light in a reflection, and its share of open sky.

    The directions are too few for a sharp image of the sky, which is looked up by itself.
    """
    lobe = ggx_lobe(reflected @ directions.mT, roughness.square().clamp(min=0.1))
    return gather_light(paths, lobe, table) / lobe.sum(-1, keepdim=True)


def reflect(
    roughness: Tensor,
    metallic: Tensor,
    normal: Tensor,
    to_eye: Tensor,
    irradiance: Tensor,
    mirrored: Tensor,
    sky: Sky,
) -> tuple[Tensor, Tensor]:
    """The colour is the albedo times the first of these, plus the second."""
    glossy = mirrored[..., :3] + mirrored[..., 3:] * sky.reflect(mirror(to_eye, normal), roughness)
    glossy = glossy.lerp(irradiance, roughness**2)  # a rough lobe leans to the normal
    grazing = (1 - dot(normal, to_eye).clamp(0, 1)) ** 5 * (0.06 + 0.94 * (1 - roughness) ** 2)
    coat = (DIELECTRIC_REFLECTANCE + (1 - DIELECTRIC_REFLECTANCE) * grazing) * (1 - 0.4 * roughness**2)
    return ((1 - coat) * irradiance).lerp((1 - grazing) * glossy, metallic), coat.lerp(
        grazing, metallic
    ) * glossy


def shade_head_on(material: Material, normal: Tensor, to_eye: Tensor) -> tuple[Tensor, Tensor]:
    """What `shade` gives for a unit light beside the eye, such as a flash, which casts no visible shadow."""
    cosine = dot(normal, to_eye).clamp(0, 1)
    alpha2 = material.roughness.clamp(min=0.15) ** 4
    peak = 1 + (alpha2 - 1) * cosine.square()
    gloss = alpha2 / (peak * (cosine + (1 + alpha2 - peak).clamp(min=0).sqrt())).square()
    dielectric = (1 - DIELECTRIC_REFLECTANCE) * material.albedo + DIELECTRIC_REFLECTANCE * gloss
    return dielectric.lerp(material.albedo * gloss, material.metallic) * cosine, cosine

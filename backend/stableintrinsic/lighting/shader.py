"""A differentiable stand-in for the Principled BSDF: Lambert plus GGX, with shadows and bounce.

Light arrives along a fixed set of directions. For each point and direction, `paths` names where
that light comes from: a row of the radiance table, whose first rows are the directions' own sky
and whose other rows are glowing patches of the scene.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from .sky import Sky, ggx_lobe

DIELECTRIC_REFLECTANCE = 0.04


@dataclass(frozen=True)
class Material:
    albedo: Tensor  # [N,3], linear
    roughness: Tensor  # [N,1]
    metallic: Tensor  # [N,1]

    def __getitem__(self, rows: Tensor | slice) -> "Material":
        return Material(self.albedo[rows], self.roughness[rows], self.metallic[rows])

    def mix(self, other: "Material", amount: Tensor) -> "Material":
        return Material(
            self.albedo.lerp(other.albedo, amount),
            self.roughness.lerp(other.roughness, amount),
            self.metallic.lerp(other.metallic, amount),
        )


def diffuse_transfer(normal: Tensor, directions: Tensor) -> Tensor:
    """The share [N,D] of each direction in what a white matte surface reflects."""
    return (normal @ (directions.T * (4 / len(directions)))).clamp_(min=0)


def mirror(to_eye: Tensor, normal: Tensor) -> Tensor:
    return 2 * (to_eye * normal).sum(-1, keepdim=True) * normal - to_eye


def gather_light(paths: Tensor, weights: Tensor, radiance: Tensor) -> Tensor:
    """The weighted sum [N,C] of the radiance rows that `paths` [N,D] name."""
    return embedding_bag(paths, radiance.contiguous(), per_sample_weights=weights, mode="sum")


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

    # The directions are too few for a sharp reflection, so they only say how much of it is open sky.
    reflected = mirror(to_eye, normal)
    lobe = ggx_lobe(reflected @ directions.T, material.roughness.square().clamp(min=0.1))
    is_sky = (torch.arange(len(radiance), device=radiance.device) < len(directions)).float()[:, None]
    table = torch.cat([radiance * (1 - is_sky), is_sky], 1)
    bounced, open_sky = (gather_light(paths, lobe, table) / lobe.sum(1, keepdim=True)).split([3, 1], 1)
    glossy = bounced + open_sky * sky.reflect(reflected, material.roughness)
    glossy = glossy.lerp(irradiance, material.roughness**2)  # a rough lobe leans to the normal

    cosine = (normal * to_eye).sum(1, keepdim=True).clamp(0, 1)
    grazing = (1 - cosine) ** 5 * (0.06 + 0.94 * (1 - material.roughness) ** 2)
    coat = (DIELECTRIC_REFLECTANCE + (1 - DIELECTRIC_REFLECTANCE) * grazing) * (
        1 - 0.4 * material.roughness**2
    )
    dielectric = (1 - coat) * material.albedo * irradiance + coat * glossy
    metal = (material.albedo + (1 - material.albedo) * grazing) * glossy
    return dielectric.lerp(metal, material.metallic), irradiance


def shade_head_on(material: Material, normal: Tensor, to_eye: Tensor) -> tuple[Tensor, Tensor]:
    """What `shade` gives for a unit light beside the eye, such as a flash, which casts no visible shadow."""
    cosine = (normal * to_eye).sum(1, keepdim=True).clamp(0, 1)
    alpha2 = material.roughness.clamp(min=0.15) ** 4
    peak = 1 + (alpha2 - 1) * cosine.square()
    gloss = alpha2 / (peak * (cosine + (1 + alpha2 - peak).sqrt())).square()
    dielectric = (1 - DIELECTRIC_REFLECTANCE) * material.albedo + DIELECTRIC_REFLECTANCE * gloss
    return dielectric.lerp(material.albedo * gloss, material.metallic) * cosine, cosine

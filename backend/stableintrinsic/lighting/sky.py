"""Equirectangular skies, laid out as Blender's Environment Texture: Z is up, +X at the centre."""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, normalize

SKY_ROWS = 32
ROUGHNESS_LEVELS = 6


@cache
def sky_texels() -> tuple[Tensor, Tensor]:
    """Direction [T,3] and solid angle [T] of each texel."""
    polar = (torch.arange(SKY_ROWS) + 0.5) * math.pi / SKY_ROWS
    azimuth = math.pi - (torch.arange(2 * SKY_ROWS) + 0.5) * math.pi / SKY_ROWS
    polar, azimuth = (grid.flatten() for grid in torch.meshgrid(polar, azimuth, indexing="ij"))
    directions = torch.stack([polar.sin() * azimuth.cos(), polar.sin() * azimuth.sin(), polar.cos()], 1)
    return directions, polar.sin() * (math.pi / SKY_ROWS) ** 2


def ggx_lobe(cosine: Tensor, alpha: Tensor | float) -> Tensor:
    """Unnormalised GGX weight of light at `cosine` from the mirror direction, seen head on."""
    slope = torch.as_tensor((alpha * alpha - 1) / 2)  # the half vector's squared cosine is (1 + cosine) / 2
    return cosine.clamp(min=0) / torch.addcmul(slope + 1, cosine, slope).square()


@cache
def _blur_kernels() -> Tensor:
    directions, solid_angle = sky_texels()
    cosine = (directions @ directions.T).clamp(max=1)
    alphas = torch.linspace(0, 1, ROUGHNESS_LEVELS).square().clamp(min=0.02).tolist()
    return torch.stack([normalize(ggx_lobe(cosine, a) * solid_angle, p=1, dim=1) for a in alphas])


@dataclass(frozen=True)
class Sky:
    levels: Tensor  # [3,ROUGHNESS_LEVELS,H,W]: the radiance, blurred for each roughness
    turn_rad: float = 0

    @classmethod
    def from_radiance(cls, radiance: Tensor) -> "Sky":
        """From linear RGB [SKY_ROWS,2*SKY_ROWS,3]."""
        blurred = _blur_kernels().to(radiance.device) @ radiance.reshape(-1, 3)
        return cls(blurred.permute(2, 0, 1).unflatten(2, radiance.shape[:2]).contiguous())

    def reflect(self, directions: Tensor, roughness: Tensor) -> Tensor:
        """Radiance [N,3] around mirror directions [N,3], for roughness [N,1]."""
        azimuth = torch.atan2(directions[:, 1], directions[:, 0]) - self.turn_rad
        x = 1 - torch.remainder(azimuth / math.pi + 1, 2)
        y = directions[:, 2].clamp(-1 + 1e-6, 1 - 1e-6).acos() * 2 / math.pi - 1
        z = (roughness[:, 0] * 2 - 1) * (1 - 1 / ROUGHNESS_LEVELS)
        grid = torch.stack([x, y, z], 1)[None, None, None]
        found = grid_sample(self.levels[None], grid, padding_mode="border", align_corners=False)
        return found[0, :, 0, 0].T

    def lights(self, directions: Tensor) -> Tensor:
        """Radiance [D,3] of equal patches around `directions` that carry the sky's energy."""
        texels, solid_angle = (values.to(directions.device) for values in sky_texels())
        cos, sin = math.cos(self.turn_rad), math.sin(self.turn_rad)
        turned = texels @ texels.new_tensor([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        share = (turned @ directions.T * len(directions) * 1.5).softmax(1) * solid_angle[:, None]
        return share.T @ self.levels[:, 0].flatten(1).T * len(directions) / (4 * math.pi)

"""Equirectangular skies, laid out as Blender's Environment Texture: Z is up, +X at the centre."""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, normalize, threshold

SKY_ROWS = 32
ROUGHNESS_LEVELS = 6


@cache
@torch.inference_mode(False)
def sky_texels(device: torch.device | str = "cpu") -> tuple[Tensor, Tensor]:
    """Direction [T,3] and solid angle [T] of each texel."""
    polar = (torch.arange(SKY_ROWS) + 0.5) * math.pi / SKY_ROWS
    azimuth = math.pi - (torch.arange(2 * SKY_ROWS) + 0.5) * math.pi / SKY_ROWS
    polar, azimuth = (grid.flatten() for grid in torch.meshgrid(polar, azimuth, indexing="ij"))
    directions = torch.stack([polar.sin() * azimuth.cos(), polar.sin() * azimuth.sin(), polar.cos()], 1)
    return directions.to(device), (polar.sin() * (math.pi / SKY_ROWS) ** 2).to(device)


def sky_patches(directions: Tensor) -> Tensor:
    """The weight [...,T,D] of each texel in equal patches around `directions` [...,D,3]."""
    (texels, solid_angle), count = sky_texels(directions.device), directions.shape[-2]
    shares = threshold((texels @ directions.mT * (count * 1.5)).softmax(-1), 1e-9, 0)  # denormals are slow
    return shares * (solid_angle[:, None] * (count / (4 * math.pi)))


def ggx_lobe(cosine: Tensor, alpha: Tensor | float) -> Tensor:
    """Unnormalised GGX weight of light at `cosine` from the mirror direction, seen head on."""
    slope = torch.as_tensor((alpha * alpha - 1) / 2)  # the half vector's squared cosine is (1 + cosine) / 2
    return cosine.clamp(min=0) / torch.addcmul(slope + 1, cosine, slope).square()


@cache
@torch.inference_mode(False)
def _blur_spectra(device: torch.device) -> Tensor:
    """[frequency,row,ROUGHNESS_LEVELS*row]. A blur is the same along a row, so spectra multiply."""
    directions, solid_angle = sky_texels()
    cosine = (directions[:: 2 * SKY_ROWS] @ directions.T).clamp(max=1)
    alphas = torch.linspace(0, 1, ROUGHNESS_LEVELS).square().clamp(min=0.02).tolist()
    kernels = torch.cat([normalize(ggx_lobe(cosine, a) * solid_angle, p=1, dim=1) for a in alphas])
    return torch.fft.rfft(kernels.unflatten(1, (SKY_ROWS, -1))).permute(2, 1, 0).contiguous().to(device)


@dataclass(frozen=True)
class Sky:
    levels: Tensor  # [...,3,ROUGHNESS_LEVELS,H,W]: the radiance, blurred for each roughness

    @classmethod
    def from_radiance(cls, radiance: Tensor) -> "Sky":
        """From linear RGB [...,SKY_ROWS,2*SKY_ROWS,3]."""
        planes = radiance.movedim(-1, -3)
        spectra = torch.fft.rfft(planes.flatten(0, -3)).permute(2, 0, 1) @ _blur_spectra(radiance.device)
        blurred = torch.fft.irfft(spectra.permute(1, 2, 0)).clamp(min=0).contiguous()
        return cls(blurred.view(*planes.shape[:-2], ROUGHNESS_LEVELS, SKY_ROWS, -1))

    def turned(self, texels: Tensor) -> "Sky":
        """Turned anticlockwise about Z by whole `texels` [...]."""
        columns = (torch.arange(2 * SKY_ROWS, device=texels.device) + texels[..., None]) % (2 * SKY_ROWS)
        return Sky(self.levels.gather(-1, columns[..., None, None, None, :].expand_as(self.levels)))

    def reflect(self, directions: Tensor, roughness: Tensor) -> Tensor:
        """Radiance [...,N,3] around mirror directions [...,N,3], for roughness [...,N,1]."""
        x = -torch.atan2(directions[..., 1], directions[..., 0]) / math.pi
        y = directions[..., 2].clamp(-1 + 1e-6, 1 - 1e-6).acos() * 2 / math.pi - 1
        z = (roughness[..., 0] * 2 - 1) * (1 - 1 / ROUGHNESS_LEVELS)
        volumes = self.levels.reshape(-1, *self.levels.shape[-4:])
        grid = torch.stack([x, y, z.expand_as(x)], -1).view(len(volumes), 1, 1, -1, 3)
        found = grid_sample(volumes, grid, padding_mode="border", align_corners=False)
        return found[:, :, 0, 0].mT.reshape(directions.shape)

    def lights(self, patches: Tensor) -> Tensor:
        """Radiance [...,D,3] of the `sky_patches`, which carry the sky's energy."""
        return (self.levels[..., 0, :, :].flatten(-2) @ patches).mT

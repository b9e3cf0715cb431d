"""Paints and lights staged objects with our own shader, on the training device."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from ..lighting.shader import diffuse_transfer, gather_light, shade, shade_head_on
from ..lighting.sky import SKY_ROWS, Sky, sky_texels
from ..models.features import LIGHT_DIRECTIONS
from .painting import Painter, noise
from .scenes import Mix, Pixels, Scene, join_columns
from .staging import DIRECTIONS, FIRST_FLOOR_ROW, OBJECT_PATCHES, Shot, Spots, Staged

LAMP_SKIES = 40


class Relighter:
    def __init__(self, painter: Painter, skies: Tensor, device: torch.device) -> None:
        self.painter, self.device = painter, device
        radiance = [*skies, *(_lamps(np.random.default_rng(seed)) for seed in range(LAMP_SKIES))]
        self.skies = [Sky.from_radiance(sky / sky.mean()).levels.to(device) for sky in radiance]

    def light(self, staged: Staged, shots: list[Shot], mix: Mix, rng: np.random.Generator) -> Scene:
        spots = Spots(*join_columns([staged.patches, *(shot.spots for shot in shots)], self.device))
        directions, patches = staged.directions.to(self.device), len(staged.patches.part)
        material, bump = self.painter.paint(spots, not staged.textured or rng.random() < mix.repainted, rng)
        if rng.random() < mix.weathered:
            material = self.painter.weathered(material, spots, rng)
        normal = normalize(spots.normal + bump * rng.uniform(0.3, 1.1), dim=1)
        baked = rng.random() < mix.baked
        paths = paths_of(spots.sources, floor=rng.random() < (0.75 if baked else 0.4))
        floor_albedo = rng.uniform(0.05, 0.85) * np.exp(rng.normal(0, 0.06, 3))
        bounce = Bounce(
            material.albedo[:patches], normal[:patches], paths[:patches], directions, floor_albedo
        )

        seen = slice(patches, None)
        material, position, normal, paths = material[seen], spots.position[seen], normal[seen], paths[seen]
        mask = torch.stack([shot.mask for shot in shots]).to(self.device)
        view = mask.nonzero()[:, 0]
        eyes = torch.stack([shot.camera.position for shot in shots]).to(self.device)
        observer = _scanner(position, normal, rng) if baked else normalize(eyes[view] - position, dim=1)

        # A generator paints light that only roughly follows its mesh, and anew for each side.
        painted, lit_normal = baked and rng.random() < mix.painted_light, normal
        if painted:
            lit_normal = rippled(normal, position, rng.uniform(2, 12), rng.uniform(0.1, 0.35), rng)
        shares = torch.ones_like(material.metallic)
        if painted or rng.random() < mix.relit:
            shares = _sides(position, normal, rng) if baked else one_hot(view).float()
        sky, turntable = self._sky(rng), painted or rng.random() < 0.7
        colour, irradiance = torch.zeros(2, *normal.shape, device=self.device)
        for share in shares.T:
            rows = slice(None) if len(shares.T) == 1 else share > 0
            radiance = bounce.radiance(sky)
            shaded = shade(
                material[rows], lit_normal[rows], observer[rows], paths[rows], directions, radiance, sky
            )
            colour[rows] += shaded[0] * share[rows, None]
            irradiance[rows] += shaded[1] * share[rows, None]
            sky = replace(sky, turn_rad=rng.uniform(0, math.tau)) if turntable else self._sky(rng)

        if rng.random() < mix.flash:
            falloff = (1 - (position * observer).sum(1, keepdim=True) / rng.uniform(2.2, 5)) ** -2
            power = falloff * irradiance.mean() * math.exp(rng.uniform(-0.5, 2.5))
            flashed, cosine = shade_head_on(material, normal, observer)
            colour, irradiance = colour + flashed * power, irradiance + cosine * power

        sources = spots.sources[seen, :LIGHT_DIRECTIONS]
        visible = (sources == 0) | (sources > OBJECT_PATCHES)
        maps = torch.cat([material.albedo, material.roughness, material.metallic], 1)
        pixels = Pixels(position, spots.normal[seen], visible, colour, irradiance, maps, normal)
        return Scene([shot.camera for shot in shots], mask, baked, directions[:LIGHT_DIRECTIONS], pixels)

    def _sky(self, rng: np.random.Generator) -> Sky:
        photographed = len(self.skies) - LAMP_SKIES
        levels = self.skies[
            rng.integers(photographed if photographed and rng.random() < 0.7 else len(self.skies))
        ]
        if rng.random() < 0.3:
            levels = levels.lerp(self.skies[rng.integers(len(self.skies))], rng.uniform(0, 0.6))
        return Sky(levels.flip(3) if rng.random() < 0.5 else levels, rng.uniform(0, math.tau))


class Bounce:
    """Passes light between the patches of an object and its floor."""

    def __init__(
        self, albedo: Tensor, normal: Tensor, paths: Tensor, directions: Tensor, floor_albedo: np.ndarray
    ) -> None:
        self.albedo, self.paths, self.directions = albedo + 0.03, paths, directions
        self.albedo[FIRST_FLOOR_ROW - DIRECTIONS :] = albedo.new_tensor(floor_albedo)
        self.transfer = diffuse_transfer(normal, directions)

    def radiance(self, sky: Sky) -> Tensor:
        """The shader's radiance table after three bounces."""
        lights = sky.lights(self.directions)
        radiance = torch.cat([lights, torch.zeros_like(self.albedo)])
        for _ in range(3):
            radiance = torch.cat([lights, self.albedo * gather_light(self.paths, self.transfer, radiance)])
        return radiance


def rippled(
    normal: Tensor, position: Tensor, frequency: float, depth: float, rng: np.random.Generator
) -> Tensor:
    return normalize(
        normal + torch.cat([noise(position, rng, frequency) for _ in range(3)], 1) * depth, dim=1
    )


def _lamps(rng: np.random.Generator) -> Tensor:
    """A sky of one to four lamps or windows in a dim room."""
    texels, solid_angle = sky_texels()
    radiance = (1 + texels[:, 2:] * rng.uniform(0, 0.9)).repeat(1, 3) * rng.uniform(0.05, 0.8) / (4 * math.pi)
    for _ in range(rng.integers(1, 5)):
        way = normalize(torch.tensor([*rng.normal(size=2), rng.uniform(-0.1, 1.5)]).float(), dim=0)
        disc = (texels @ way > math.cos(rng.uniform(0.08, 0.6))).float()
        warmth = torch.tensor([1, 0, -1.2]).mul(rng.normal(0, 0.15)).exp()
        radiance += disc[:, None] / (disc @ solid_angle) * warmth * rng.uniform(0.2, 1)
    return radiance.view(SKY_ROWS, -1, 3)


def paths_of(sources: Tensor, floor: bool) -> Tensor:
    """Rows of the shader's radiance table. Sums of bytes are several times quicker than `where`."""
    if not floor:
        sources = sources * (sources <= OBJECT_PATCHES)
    to_last = torch.arange(DIRECTIONS - 1, -1, -1, device=sources.device, dtype=torch.uint8)
    return (to_last * sources.clamp(max=1) + to_last.flip(0)).int() + sources


def _scanner(position: Tensor, normal: Tensor, rng: np.random.Generator) -> Tensor:
    """The direction each point of a scan was photographed from: head on, or the best of many photos."""
    if rng.random() < 0.6:
        return normal
    cameras = normalize(position.new_tensor(rng.normal(size=(rng.integers(8, 30), 3))), dim=1)
    best = (normal @ cameras.T * rng.uniform(3, 30)).softmax(1) @ cameras
    return normalize(best * 3 - position + normal, dim=1)


def _sides(position: Tensor, normal: Tensor, rng: np.random.Generator) -> Tensor:
    """Each point's shares [N,K] in the pictures that a texture was blended from, with soft or hard seams."""
    count = rng.integers(2, 5)
    turns = position.new_tensor(rng.uniform(0, math.tau) + np.arange(count) * math.tau / count)
    ways = torch.stack([turns.cos(), turns.sin(), turns.new_tensor(rng.normal(0, 0.3, count))])
    shares = ((normal + position) @ ways * math.exp(rng.uniform(0.7, 4))).softmax(1)
    return normalize((shares - 0.03).clamp(min=0), p=1, dim=1)

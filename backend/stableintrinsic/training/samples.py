"""The data engine: paints, lights and photographs staged objects, on the training device."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..colour import to_linear, to_srgb
from ..lighting.fit import fit_lights, shading_of, shadowed_transfer
from ..lighting.shader import Material, diffuse_transfer, gather_light, shade
from ..lighting.sky import SKY_ROWS, Sky, sky_texels
from ..models.features import LIGHT_DIRECTIONS
from ..models.interface import Geometry, Views
from .assets import Assets
from .painting import Painter, noise
from .staging import DIRECTIONS, FIRST_FLOOR_ROW, OBJECT_PATCHES, Shot, Spots, Staged

LAMP_SKIES = 40


@dataclass(frozen=True)
class Truth:
    albedo: Tensor
    roughness: Tensor
    metallic: Tensor
    irradiance: Tensor
    normal: Tensor
    depth: Tensor


@dataclass(frozen=True)
class Mix:
    """How often each kind of sample is made."""

    repainted: float = 0.3
    baked: float = 0.5
    no_geometry: float = 0.15
    unlit: float = 0.04
    uneven: float = 0.2  # photos exposed differently, or a texture blended from such photos
    rough_geometry: float = 0.3  # the mesh's normals are noisy or faceted, as a scan's are


class SampleMaker:
    def __init__(self, assets: Assets, device: torch.device) -> None:
        self.device = device
        self.painter = Painter(assets.swatches, device)
        radiance = [*assets.skies, *(_lamps(np.random.default_rng(seed)) for seed in range(LAMP_SKIES))]
        self.skies = [Sky.from_radiance(sky / sky.mean()).levels.to(device) for sky in radiance]

    def make(self, staged: Staged, views: int, mix: Mix, rng: np.random.Generator) -> tuple[Views, Truth]:
        start, count = rng.integers(len(staged.shots)), len(staged.shots)
        shots = [
            staged.shots[(start + int((i + rng.random()) * count / views)) % count] for i in range(views)
        ]
        spots = Spots.join([staged.patches, *(shot.spots for shot in shots)], self.device)
        directions, seen = staged.directions.to(self.device), slice(len(staged.patches.part), None)
        material, bump = self.painter.paint(spots, not staged.textured or rng.random() < mix.repainted, rng)
        normal = normalize(spots.normal + bump * rng.uniform(0.3, 1.1), dim=1)
        baked, unlit = rng.random() < mix.baked, rng.random() < mix.unlit

        paths = _paths(spots.sources, floor=rng.random() < (0.75 if baked else 0.4))
        sky = self._sky(rng)
        radiance = _bounce(sky.lights(directions), material, normal, paths, directions, seen.start, rng)
        material = Material(material.albedo[seen], material.roughness[seen], material.metallic[seen])
        position, mesh_normal, normal, paths = (
            spots.position[seen],
            spots.normal[seen],
            normal[seen],
            paths[seen],
        )
        if rng.random() < mix.rough_geometry:
            mesh_normal = _roughened(mesh_normal, position, rng)
        to_eye, (camera_normal, true_normal), depth = _per_view(shots, position, mesh_normal, normal)
        observer = _scanner(position, normal, rng) if baked else to_eye
        colour, irradiance = shade(material, normal, observer, paths, directions, radiance, sky)
        if unlit:
            colour, irradiance = material.albedo, torch.ones_like(irradiance)
        else:
            gain = _exposure(colour, irradiance, rng)
            if rng.random() < mix.uneven:
                gain = gain * _uneven_exposure(shots, position, baked, rng)

            colour, irradiance = _record(colour * gain, rng), irradiance * gain

        geometry = None
        if rng.random() >= mix.no_geometry:
            known = directions[:LIGHT_DIRECTIONS]
            sources = spots.sources[seen, :LIGHT_DIRECTIONS]
            transfer = shadowed_transfer(mesh_normal, (sources == 0) | (sources > OBJECT_PATCHES), known)
            lights = fit_lights(transfer, colour, points=2500)
            light_fit = known, transfer, lights, shading_of(transfer, lights)
            geometry = Geometry(position, mesh_normal, to_eye, camera_normal, depth, *light_fit)
        mask = torch.stack([shot.mask for shot in shots]).to(self.device)
        truth = Truth(material.albedo, material.roughness, material.metallic, irradiance, true_normal, depth)
        return Views(mask, colour, geometry, baked), truth

    def _sky(self, rng: np.random.Generator) -> Sky:
        photographed = len(self.skies) - LAMP_SKIES
        levels = self.skies[
            rng.integers(photographed if photographed and rng.random() < 0.7 else len(self.skies))
        ]
        if rng.random() < 0.3:
            levels = levels.lerp(self.skies[rng.integers(len(self.skies))], rng.uniform(0, 0.6))
        return Sky(levels.flip(3) if rng.random() < 0.5 else levels, rng.uniform(0, math.tau))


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


def _paths(sources: Tensor, floor: bool) -> Tensor:
    """Rows of the shader's radiance table."""
    is_sky = sources == 0 if floor else (sources == 0) | (sources > OBJECT_PATCHES)
    own_row = torch.arange(DIRECTIONS, device=sources.device, dtype=torch.int32)
    return torch.where(is_sky, own_row, sources.int() + (DIRECTIONS - 1))


def _bounce(
    lights: Tensor,
    material: Material,
    normal: Tensor,
    paths: Tensor,
    directions: Tensor,
    patches: int,
    rng: np.random.Generator,
) -> Tensor:
    """The radiance table after three bounces between the first `patches` points."""
    albedo = material.albedo[:patches] + 0.03
    floor_albedo = rng.uniform(0.05, 0.85) * np.exp(rng.normal(0, 0.06, 3))
    albedo[FIRST_FLOOR_ROW - DIRECTIONS :] = albedo.new_tensor(floor_albedo)
    transfer = diffuse_transfer(normal[:patches], directions)
    radiance = torch.cat([lights, torch.zeros_like(albedo)])
    for _ in range(3):
        radiance = torch.cat([lights, albedo * gather_light(paths[:patches], transfer, radiance)])
    return radiance


def _per_view(shots: list[Shot], position: Tensor, *normals: Tensor) -> tuple[Tensor, list[Tensor], Tensor]:
    sizes = [len(shot.spots.part) for shot in shots]
    parts = zip(shots, position.split(sizes), torch.stack(normals).split(sizes, 1), strict=True)
    to_eye, turned, depth = zip(
        *(shot.camera.relate(points, ways) for shot, points, ways in parts), strict=True
    )
    return torch.cat(to_eye), list(torch.cat(turned, 1)), torch.cat(depth)


def _scanner(position: Tensor, normal: Tensor, rng: np.random.Generator) -> Tensor:
    """The direction each point of a scan was photographed from: head on, or the best of many photos."""
    if rng.random() < 0.6:
        return normal
    cameras = normalize(position.new_tensor(rng.normal(size=(rng.integers(8, 30), 3))), dim=1)
    best = (normal @ cameras.T * rng.uniform(3, 30)).softmax(1) @ cameras
    return normalize(best * 3 - position + normal, dim=1)


def _exposure(colour: Tensor, irradiance: Tensor, rng: np.random.Generator) -> Tensor:
    """A camera's gain [3]: between metering the object and metering the light, partly white balanced."""
    cast = irradiance.mean(0) + 1e-6
    balance = (cast.mean() / cast) ** rng.uniform(0.4, 1.05)
    object_peak, light_peak = (
        (values[::7] * balance).amax(1).quantile(0.97) + 1e-6 for values in (colour, irradiance * 0.8)
    )
    by_object = rng.uniform(0.1, 0.85)
    return (
        balance * math.exp(rng.normal(-0.4, 0.25)) / (object_peak**by_object * light_peak ** (1 - by_object))
    )


def _uneven_exposure(shots: list[Shot], position: Tensor, baked: bool, rng: np.random.Generator) -> Tensor:
    if baked:
        return (noise(position, rng, rng.uniform(1, 3)) * rng.uniform(0.05, 0.2)).exp()
    gains = np.exp(rng.normal(0, 0.2, (len(shots), 1)))
    return position.new_tensor(gains.repeat([len(shot.spots.part) for shot in shots], 0))


def _roughened(normal: Tensor, position: Tensor, rng: np.random.Generator) -> Tensor:
    if rng.random() < 0.5:
        turn, steps = normal.new_tensor(np.linalg.qr(rng.normal(size=(3, 3)))[0]), rng.uniform(2.5, 8)
        return normalize((normal @ turn * steps).round() @ turn.T, dim=1)
    frequency = rng.uniform(6, 40)
    ripples = torch.cat([noise(position, rng, frequency) for _ in range(3)], 1)
    return normalize(normal + ripples * rng.uniform(0.03, 0.15), dim=1)


def _record(colour: Tensor, rng: np.random.Generator) -> Tensor:
    """What a camera keeps: an optional tone curve, noise, clipping and eight bits."""
    if rng.random() < 0.25:
        colour = colour.clamp(min=0) ** rng.uniform(0.95, 1.2)
        colour = colour * 1.3 / (1 + colour**2 * 1.3).sqrt()
    grain = colour.new_tensor(rng.standard_normal((len(colour), 1), np.float32)) * rng.uniform(0, 0.012)
    encoded = to_srgb(colour)
    return to_linear(((encoded + grain * (encoded + 0.3)).clamp(0, 1) * 255).round() / 255)

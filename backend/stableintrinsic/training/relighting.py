"""Paints and lights a batch of staged objects with our own shader, on the training device."""

from dataclasses import dataclass, fields

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..lighting.shader import Material, diffuse_transfer, gather_light, shade, shade_head_on
from ..lighting.sky import Sky, sky_patches
from ..tensors import dot, fused
from .dice import Dice
from .filters import blurred
from .painting import Painter, Spots
from .scenes import KEY_LIGHTS, Mix, Scene
from .skies import Skies
from .staging import DIRECTIONS, OBJECT_PATCHES, PATCHES, lighting_directions


@dataclass(frozen=True)
class Painted:
    """Objects ready to light. Each column [B,PATCHES+N,C] lists the patches, then the pixels."""

    material: Tensor
    normal: Tensor
    observer: Tensor
    sources: Tensor
    floor: Tensor  # [B,1,3], its albedo, or zero for none

    def only(self, index: int) -> "Painted":
        return Painted(*(column[index : index + 1] for column in vars(self).values()))


class Relighter:
    def __init__(self, painter: Painter, skies: Skies, device: torch.device) -> None:
        self.painter, self.skies, self.directions = painter, skies, lighting_directions().to(device)

    def light(self, staged: dict[str, Tensor], baked: np.ndarray, mix: Mix, dice: Dice) -> Scene:
        spots, mask = Spots(*(staged[field.name] for field in fields(Spots))), staged["mask"]
        material, bump = self.painter.paint(spots, dice.which(mix.repainted), dice)
        material = self.painter.weathered(material, spots.position, dice.which(mix.weathered), dice)
        material = self.painter.soiled(material, spots, staged["visible"], dice.which(mix.soiled), dice)
        normal = normalize(spots.normal + bump, dim=2)
        eyes = staged["poses"][:, :, :3, 3].repeat_interleave(mask[0, 0].numel(), 1)
        observer = normalize(pad(eyes, (0, 0, PATCHES, 0)) - spots.position, dim=2)
        if baked.any():
            observer = observer.lerp(_scanner(spots.position, normal, dice), dice.each(baked))

        # A generator paints light that only roughly follows its mesh, and anew for each side.
        generated, lit_normal = baked & dice.which(mix.painted_light), normal
        if generated.any():
            lit_normal = rippled(
                normal, spots.position, (2, 12), dice.uniform(0.1, 0.35) * dice.each(generated), dice
            )
        floor = (
            dice.uniform(0.05, 0.85) * dice.normal(0.06, 1, 3).exp() * dice.gate(np.where(baked, 0.75, 0.4))
        )
        painted = Painted(material, lit_normal, observer, staged["sources"], floor)
        material, normal, observer, position, mesh_normal, sources, visible = (
            column[:, PATCHES:].contiguous()
            for column in (
                material,
                normal,
                observer,
                spots.position,
                spots.normal,
                painted.sources,
                staged["visible"],
            )
        )

        relit, views = generated | dice.which(mix.relit), mask.shape[1]
        sky = self.skies.draw(views, relit & ~baked, dice)
        sky = self.skies.spotlit(sky, eyes[:, 0], dice.which(mix.spotlit) & ~relit, dice)
        light = lit(painted, self.directions, sky)
        for index in np.flatnonzero(relit & baked).tolist():
            alone = dice.single()
            other = lit(
                painted.only(index), self.directions, self.skies.draw(views, np.zeros(1, bool), alone)
            )
            side = dot(normal[index] + position[index], normalize(alone.normal(1, 1, 3)[0], dim=1))
            light[index].lerp_(other[0], (side * alone.uniform(0.7, 4)[0].exp()).sigmoid())
        colour, irradiance = _softened(light, material, mask, position, dice)

        if (flash := dice.which(mix.flash)).any():
            falloff = (1 - dot(position, observer) / dice.uniform(2.2, 5)) ** -2
            power = falloff * dice.uniform(-0.5, 2.5).exp() * dice.each(flash)
            flashed, cosine = shade_head_on(Material.unpack(material), normal, observer)
            colour, irradiance = colour + flashed * power, irradiance + cosine * power

        key = self._key_light(sky, sources, ~relit & dice.which(0.8), dice)
        cameras = staged["poses"], staged["projections"]
        return Scene(
            mask, *cameras, position, mesh_normal, visible, *key, colour, irradiance, material, normal
        )

    def _key_light(self, sky: Sky, sources: Tensor, which: np.ndarray, dice: Dice) -> tuple[Tensor, Tensor]:
        """Stands in for `sharp_shading`, which casts more rays round a strong light."""
        energy = Sky(sky.levels[:, 0]).lights(sky_patches(self.directions)).mean(2)
        strongest, ways = energy.topk(KEY_LIGHTS)
        strong = (strongest.sum(1) > 0.25 * energy.sum(1))[:, None, None] * dice.each(which)
        met = sources.gather(2, ways[:, None].expand(-1, sources.shape[1], -1))
        return self.directions[ways] * strong, (met == 0) | (met > OBJECT_PATCHES)


def lit(painted: Painted, directions: Tensor, sky: Sky) -> Tensor:
    """[B,N,9] under skies [B,V]: the colour, the irradiance, and what that would be without shadows."""
    patches = slice(PATCHES)
    albedo = painted.material[:, None, patches, :3] + 0.03
    albedo[:, 0, OBJECT_PATCHES:] = painted.floor
    paths = _paths(painted.sources[:, None, patches], painted.floor)
    transfer = diffuse_transfer(painted.normal[:, None, patches], directions)
    lights = sky.lights(sky_patches(directions))
    radiance = pad(lights, (0, 0, 0, PATCHES))
    for _ in range(3):
        radiance = torch.cat([lights, albedo * gather_light(paths, transfer, radiance)], 2)
    return _shaded(painted, directions, radiance, sky)


@fused
def _shaded(painted: Painted, directions: Tensor, radiance: Tensor, sky: Sky) -> Tensor:
    material, normal, observer, sources = (
        column[:, PATCHES:].unflatten(1, (radiance.shape[1], -1))
        for column in (painted.material, painted.normal, painted.observer, painted.sources)
    )
    paths = _paths(sources, painted.floor)
    found = shade(Material.unpack(material), normal, observer, paths, directions, radiance, sky)
    unshadowed = diffuse_transfer(normal, directions) @ radiance[:, :, :DIRECTIONS]
    return torch.cat([*found, unshadowed], 3).flatten(1, 2)


def _paths(sources: Tensor, floor: Tensor) -> Tensor:
    """Rows of the shader's radiance table. Sums of bytes are several times quicker than `where`."""
    last = torch.where(floor[:, None, :, :1] > 0, PATCHES, OBJECT_PATCHES).byte()
    sources = sources * (sources <= last)
    to_last = torch.arange(DIRECTIONS - 1, -1, -1, device=sources.device, dtype=torch.uint8)
    return (to_last * sources.clamp(max=1) + to_last.flip(0)).int() + sources


def _softened(
    light: Tensor, material: Tensor, mask: Tensor, position: Tensor, dice: Dice
) -> tuple[Tensor, Tensor]:
    """The colour and irradiance, with the steps blurred that separate directions leave in a soft shadow."""
    colour, irradiance, unshadowed = light.split(3, 2)
    unshadowed = unshadowed + irradiance.mean((1, 2), keepdim=True) * 0.3 + 1e-6
    share, softness = irradiance / unshadowed, dice.uniform(-0.4, 1.6)
    for step in (1, 2):
        smooth = blurred(share, mask, position, torch.full_like(softness, 0.045 * step), step)
        share = share.lerp(smooth, (softness - step + 1).clamp(0, 1))
    soft, matte = share * unshadowed, material[..., :3] * (1 - material[..., 4:]) * 0.95
    return (colour + matte * (soft - irradiance)).clamp(min=0), soft


def rippled(
    normal: Tensor, position: Tensor, frequency: tuple[float, float], depth: Tensor, dice: Dice
) -> Tensor:
    return normalize(normal + dice.noise(position, *[frequency] * 3) * depth, dim=2)


def _scanner(position: Tensor, normal: Tensor, dice: Dice) -> Tensor:
    """The direction each point of a scan was photographed from: head on, or the best of many photos."""
    cameras = normalize(dice.normal(1, 16, 3), dim=2)
    best = (normal @ (cameras.mT * dice.uniform(3, 30))).softmax(2) @ cameras
    return normalize(best * 3 - position + normal, dim=2).lerp(normal, dice.gate(0.6))

"""Makes lit scenes into the inputs that would really arrive, with their faults, and the truth for them."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..geometry.cameras import relate
from ..tensors import fusing, rows_of
from .dice import Dice
from .filters import blurred, neighbours
from .painting import Painter
from .photography import backdrop, exposure, record, through_jpeg, uneven_exposure
from .relighting import rippled
from .scenes import Mix, Scene


@dataclass(frozen=True)
class Truth:
    albedo: Tensor
    roughness: Tensor
    metallic: Tensor
    irradiance: Tensor
    normal: Tensor
    depth: Tensor

    @classmethod
    def unpack(cls, values: Tensor) -> "Truth":
        return cls(*values.split([3, 1, 1, 3, 3, 1], -1))


@dataclass(frozen=True)
class Samples:
    scene: Scene  # with the mask, colours and geometry that arrive
    truth: Tensor  # [B,N,12], for `Truth.unpack`
    baked: np.ndarray  # [B]
    meshed: np.ndarray  # [B]


def make_samples(
    scene: Scene, baked: np.ndarray, one_view: np.ndarray, painter: Painter, mix: Mix, dice: Dice
) -> Samples:
    gain, unlit = exposure(scene, dice), dice.which(mix.unlit)
    if (uneven := dice.which(mix.uneven) & ~one_view).any():
        gain = gain * (uneven_exposure(scene, baked, dice) * dice.each(uneven)).exp()
    irradiance = (scene.irradiance * gain).lerp(torch.ones_like(gain), dice.each(unlit))
    colour = (scene.colour * gain).lerp(scene.material[..., :3], dice.each(unlit))

    # A pixel is a mean over its area, while its geometry is that of its centre.
    both, reach = torch.cat([colour, scene.material], 2), dice.each(np.where(baked, 0.05, 1))
    both = both.lerp(blurred(both, scene.mask, scene.position, reach, 1), dice.uniform(0, 0.35))
    colour, mask = both[..., :3].contiguous(), scene.mask.clone()
    truth = torch.cat([both[..., 3:], irradiance, *in_views(scene, scene.true_normal)[1:]], 2)

    unmasked = ~unlit & ~baked & dice.which(mix.background)
    with fusing(False):
        for index in np.flatnonzero(unmasked).tolist():
            _add_backdrop(mask[index], colour[index], truth[index], painter, dice.single())
    colour = record(colour, dice).lerp(colour, dice.each(unlit))
    for index in np.flatnonzero(dice.which(mix.jpeg)).tolist():
        colour[index] = through_jpeg(colour[index].view(*mask.shape[1:], 3), dice).view(-1, 3)

    meshed = baked | ~(unmasked | dice.which(np.where(one_view, mix.no_geometry**0.1, mix.no_geometry)))
    scene = _roughened(
        _coarsened(scene, dice.which(mix.coarse_geometry), dice), dice.which(mix.rough_geometry), dice
    )
    return Samples(replace(scene, mask=mask, colour=colour), truth, baked, meshed)


def in_views(scene: Scene, normal: Tensor) -> list[Tensor]:
    """What `relate` gives, for all pixels."""
    position, normal = (values.unflatten(1, (scene.mask.shape[1], -1)) for values in (scene.position, normal))
    return [values.flatten(1, 2) for values in relate(scene.poses, position, normal)]


def _add_backdrop(mask: Tensor, colour: Tensor, truth: Tensor, painter: Painter, dice: Dice) -> None:
    """Make one object's views into whole photos, which are seldom square."""
    material, shading = (values.flatten(0, 2) for values in backdrop(painter, mask, dice))
    on_object = mask.view(-1, 1)
    light = shading * (truth[:, 5:8] * on_object).sum(0) / on_object.sum() * dice.rng.uniform(0.6, 1.5)
    flat_and_far = dice.put([0.0, 0, 1, 1]).expand(len(light), 4)
    colour[:] = colour.where(on_object, (material[:, :3] + 0.02) * light)
    truth[:] = truth.where(on_object, torch.cat([material, light, flat_and_far], 1))
    bar = int(mask.shape[1] * dice.rng.uniform(0, 0.2))
    (mask if dice.rng.random() < 0.6 else mask.mT).zero_()[:, bar : mask.shape[1] - bar].fill_(True)


def _coarsened(scene: Scene, which: np.ndarray, dice: Dice) -> Scene:
    """Meshes that have lost their small relief, and shadows that fall a little out of place."""
    mask = scene.mask
    own = torch.arange(mask[0].numel(), device=mask.device).expand(len(mask), -1)

    def shifted(values: Tensor, which: np.ndarray) -> Tensor:
        steps = dice.rng.integers(-1, 2, (dice.count, 2)) @ [1, mask.shape[3]] * which
        return rows_of(values, neighbours(mask, own, dice.put(steps[:, None])))

    scene = replace(scene, key_visible=shifted(scene.key_visible, which | dice.which(0.4)))
    if not which.any():
        return scene
    smooth = blurred(scene.normal, mask, scene.position, dice.each(which * 0.15), 1)
    normal = normalize(smooth + 0.01 * scene.normal, dim=2)
    return replace(scene, normal=normal, visible=shifted(scene.visible, which))


def _roughened(scene: Scene, which: np.ndarray, dice: Dice) -> Scene:
    """Meshes whose normals are faceted or noisy, as a scan's are."""
    if not which.any():
        return scene
    faceted, turn = dice.which(0.5), dice.rotations(np.ones(dice.count, bool))
    facets = normalize((scene.normal @ turn * dice.uniform(2.5, 8)).round() @ turn.mT, dim=2)
    normal = scene.normal.lerp(facets, dice.each(which & faceted))
    depth = dice.uniform(0.03, 0.15) * dice.each(which & ~faceted)
    return replace(scene, normal=rippled(normal, scene.position, (6, 40), depth, dice))

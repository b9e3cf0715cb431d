"""The geometry and light fits that `views.py` gives an estimator in use, for a whole batch of samples."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..geometry.cameras import sphere_directions
from ..lighting.fit import fit_lights, light_under, shading_of, shadowed_transfer
from ..lighting.shader import diffuse_transfer
from ..models.features import LIGHT_DIRECTIONS, Inputs, prepare
from ..models.interface import Estimate, Geometry, Views
from ..tensors import fused, fusing, rows_of
from .dice import Dice
from .filters import halved
from .replay import replayed
from .samples import Samples, in_views
from .scenes import KEY_LIGHTS, Mix

_FITTED_PIXELS = 4096


def fitted_views(samples: Samples, model: Callable[[Inputs], Estimate], mix: Mix, dice: Dice) -> Views:
    """`model` makes the first estimate, when the light is to be fitted again."""
    scene, count = samples.scene, min(_FITTED_PIXELS, samples.scene.colour.shape[1] // 4)
    if not samples.meshed.any():
        return Views(scene.mask, scene.colour)
    directions = dice.put(sphere_directions(LIGHT_DIRECTIONS).numpy())
    transfer, key = _transfers(
        scene.normal, scene.visible, directions, scene.key_directions, scene.key_visible
    )

    def fit(steps: int, colour: Tensor, transfer_here: Tensor, key_here: Tensor) -> dict[str, Tensor]:
        both = torch.stack([pad(transfer_here, (0, KEY_LIGHTS)), torch.cat([transfer_here, key_here], 2)])
        plain, sharp = _fit_lights(both, colour.expand(2, -1, -1, -1), steps)
        shading = shading_of(transfer, sharp[:, :-KEY_LIGHTS]) + key @ sharp[:, -KEY_LIGHTS:]
        return {"lights": plain[:, :-KEY_LIGHTS].contiguous(), "shading": shading}

    # The network is told directions in the world, whose up is unknown in many captures.
    turn, (to_eye, camera_normal, depth) = (
        dice.rotations(dice.which(mix.tumbled)),
        in_views(scene, scene.normal),
    )
    projections = torch.cat([scene.projections[..., :3] @ turn[:, None], scene.projections[..., 3:]], 3)
    some = dice.pixels(scene.mask, count)
    geometry = Geometry(
        position=scene.position @ turn,
        normal=scene.normal @ turn,
        to_eye=to_eye @ turn,
        camera_normal=camera_normal,
        depth=depth,
        projections=projections,
        directions=directions @ turn,
        transfer=transfer,
        **fit(30, *(rows_of(values, some) for values in (scene.colour, transfer, key))),
    )
    views = Views(scene.mask, scene.colour, geometry, dice.each(samples.baked))
    if dice.rng.random() >= mix.refitted:
        return views

    mask, half_geometry = (
        scene.mask[:, :, ::2, ::2],
        geometry.changed(lambda values: halved(values, scene.mask)),
    )
    half, some = (
        Views(mask, halved(scene.colour, scene.mask), half_geometry, views.baked),
        dice.pixels(mask, count // 2),
    )
    albedo = _first_albedo(model, half, some, dice.each(samples.meshed))
    here = (rows_of(values, some) for values in (half_geometry.transfer, halved(key, scene.mask)))
    return replace(
        views,
        geometry=replace(geometry, **fit(60, light_under(rows_of(half.colour, some), albedo), *here)),
    )


@replayed
def _fit_lights(transfer: Tensor, colour: Tensor, steps: int) -> Tensor:
    return fit_lights(transfer, colour, steps=steps)


@replayed
def _first_albedo(model: Callable[[Inputs], Estimate], views: Views, some: Tensor, meshed: Tensor) -> Tensor:
    with fusing(False), torch.no_grad():
        return model(prepare(views, some, meshed)).albedo


@fused
def _transfers(
    normal: Tensor, visible: Tensor, directions: Tensor, key_directions: Tensor, key_visible: Tensor
) -> tuple[Tensor, Tensor]:
    key = diffuse_transfer(normal, key_directions) * key_visible * (KEY_LIGHTS / LIGHT_DIRECTIONS)
    return shadowed_transfer(normal, visible, directions), key

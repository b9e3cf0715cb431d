"""Makes a lit scene into the input that would really arrive, with its faults, and the truth for it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, normalize

from ..lighting.fit import fit_lights, shading_of, shadowed_transfer
from ..models.interface import Geometry, Views
from .painting import Painter
from .photography import backdrop, exposure, record, through_jpeg, uneven_exposure
from .relighting import rippled
from .scenes import Mix, Scene, to_images


@dataclass(frozen=True)
class Truth:
    albedo: Tensor
    roughness: Tensor
    metallic: Tensor
    irradiance: Tensor
    normal: Tensor
    depth: Tensor


def make_sample(scene: Scene, painter: Painter, mix: Mix, rng: np.random.Generator) -> tuple[Views, Truth]:
    unlit, pixels = rng.random() < mix.unlit, scene.pixels
    if unlit:
        colour, irradiance = pixels.material[:, :3], torch.ones_like(pixels.colour)
    else:
        gain = exposure(pixels.colour, pixels.irradiance, rng)
        if rng.random() < mix.uneven:
            gain = gain * uneven_exposure(scene, rng)
        colour, irradiance = pixels.colour * gain, pixels.irradiance * gain
    _, true_normal, depth = _per_view(scene, pixels.true_normal)
    mask, truth = scene.mask, torch.cat([pixels.material, irradiance, true_normal, depth], 1)

    unmasked = not unlit and not scene.baked and rng.random() < mix.background
    if unmasked:
        mask, colour, truth = _with_backdrop(mask, colour, truth, painter, rng)
    if not unlit:
        colour = record(colour, rng)
    if rng.random() < mix.jpeg:
        colour = through_jpeg(mask, colour, rng)

    geometry = None
    if not unmasked and rng.random() >= mix.no_geometry:
        if rng.random() < mix.coarse_geometry:
            scene = _coarsened(scene, rng)
        if rng.random() < mix.rough_geometry:
            scene = _roughened(scene, rng)
        geometry = _geometry(scene, colour)
    return Views(mask, colour, geometry, scene.baked), Truth(*truth.split([3, 1, 1, 3, 3, 1], 1))


def _geometry(scene: Scene, colour: Tensor) -> Geometry:
    pixels = scene.pixels
    transfer = shadowed_transfer(pixels.normal, pixels.visible, scene.directions)
    lights = fit_lights(transfer, colour, points=2500)
    light_fit = scene.directions, transfer, lights, shading_of(transfer, lights)
    to_eye, camera_normal, depth = _per_view(scene, pixels.normal)
    return Geometry(pixels.position, pixels.normal, to_eye, camera_normal, depth, *light_fit)


def _per_view(scene: Scene, normal: Tensor) -> list[Tensor]:
    """What `Camera.relate` gives, for all pixels."""
    sizes = scene.mask.sum((1, 2)).tolist()
    parts = zip(scene.cameras, scene.pixels.position.split(sizes), normal.split(sizes), strict=True)
    return [torch.cat(c) for c in zip(*(camera.relate(*part) for camera, *part in parts), strict=True)]


def _with_backdrop(
    mask: Tensor, colour: Tensor, truth: Tensor, painter: Painter, rng: np.random.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """Whole photos, which are seldom square: the mask, colours and truth of all their pixels."""
    material, shading = backdrop(painter, mask, rng)
    light = shading * truth[:, 5:8].mean(0) * rng.uniform(0.6, 1.5)
    flat_and_far = truth.new_tensor([0, 0, 1, 1]).expand(*mask.shape, 4)
    whole = torch.cat([(material[..., :3] + 0.02) * light, material, light, flat_and_far], 3)
    whole[mask] = torch.cat([colour, truth], 1)
    frame, bar = torch.zeros_like(mask), int(mask.shape[1] * rng.uniform(0, 0.2))
    (frame if rng.random() < 0.6 else frame.mT)[:, bar : mask.shape[1] - bar] = True
    return frame, whole[frame][:, :3], whole[frame][:, 3:]


def _coarsened(scene: Scene, rng: np.random.Generator) -> Scene:
    """A mesh that has lost its small relief, and whose shadows fall a little out of place."""
    mask, pixels, reach = scene.mask, scene.pixels, int(rng.integers(1, 3))
    images = to_images(mask, pixels.normal).permute(0, 3, 1, 2)
    smooth = avg_pool2d(images, 2 * reach + 1, 1, reach).permute(0, 2, 3, 1)[mask]
    own = torch.arange(len(smooth), device=mask.device)
    beside = to_images(mask, own[:, None], -1).roll(rng.integers(-1, 2, 2).tolist(), (1, 2))[mask][:, 0]
    visible = pixels.visible[torch.where(beside < 0, own, beside)]
    return scene.changed(normal=normalize(smooth + 0.01 * pixels.normal, dim=1), visible=visible)


def _roughened(scene: Scene, rng: np.random.Generator) -> Scene:
    """A mesh whose normals are faceted or noisy, as a scan's are."""
    normal, position = scene.pixels.normal, scene.pixels.position
    if rng.random() < 0.5:
        turn, steps = normal.new_tensor(np.linalg.qr(rng.normal(size=(3, 3)))[0]), rng.uniform(2.5, 8)
        return scene.changed(normal=normalize((normal @ turn * steps).round() @ turn.T, dim=1))
    return scene.changed(normal=rippled(normal, position, rng.uniform(6, 40), rng.uniform(0.03, 0.15), rng))

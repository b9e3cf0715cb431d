"""`--refine`: improves a photo set's estimate by inverse rendering, unless photos held back say otherwise."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..colour import dimming, to_log
from ..geometry.surface import Points
from ..lighting.shader import Material
from ..models.interface import metal_logit_of
from ..photo_set import PhotoSet
from ..texture.carry import Samples
from ..texture.fields import SampleField
from .observations import Observations, observe
from .solver import Prior, Solver
from .turning import light_follows_camera

POINTS, LEAST_PHOTOS, HELD_BACK = 24_000, 3, 6
OBSERVED_PX = 256
"""Photos are compared at this size, at which a camera may be a pixel off in 512."""
PRIOR = Prior()
_RELATIVE = torch.tensor([1.0, 1, 1, 1, 0])
"""Albedo and roughness keep their own fine structure. Metal is decided anew."""


@dataclass(frozen=True)
class Refined:
    radiance: Tensor  # the sky, laid out as Blender's
    held_back: list[str]
    psnr_before: float
    psnr_after: float

    @property
    def kept(self) -> bool:
        return self.psnr_after >= self.psnr_before


class UnfitError(Exception):
    """The photos cannot be refined. The message says why."""


def refine(photos: PhotoSet, progress: Callable[[float], None], prior: Prior = PRIOR) -> Refined:
    """Changes the set's estimate if it is `kept`."""
    count, chance = len(photos.views), torch.Generator().manual_seed(0)
    if count < LEAST_PHOTOS or not photos.asset:
        raise UnfitError(f"Refining needs a mesh and {LEAST_PHOTOS} photos, so it was left out.")
    share = POINTS / sum(len(view.colour) for view in photos.views)
    drawn = [v.points[torch.rand(len(v.colour), generator=chance) < share] for v in photos.views if v.points]
    projectors = photos.rough_projectors(OBSERVED_PX)
    if not (seen := observe(photos.asset.surface, Points.join(drawn), projectors)):
        raise UnfitError("No photo shows the mesh well, so refining was left out.")
    poses = torch.stack([view.camera.camera_to_world for view in photos.views if view.camera])
    if light_follows_camera(seen, poses[:, :3, :3]):
        raise UnfitError("The light follows the camera, as on a turntable, so refining was left out.")

    # The last photos of the order add the least to the coverage.
    held = torch.arange(count) >= count - max(1, count // HELD_BACK)
    with torch.inference_mode(False), torch.enable_grad():
        solver = Solver(seen[torch.arange(len(seen.place))], count, prior)  # a copy that may enter gradients

        def stage(steps: int, used: Tensor, rate: float, share: float, widening: float = 1) -> None:
            progress(share)
            solver.fit(steps, used, rate, widening)

        stage(80, ~held, 0.12, 0.3)
        before, light = solver.held_back_psnr(held), solver.radiance.detach()
        solver.free = True
        stage(160, ~held, 0.15, 0.45, widening=6)
        solver.decided = True
        stage(40, ~held, 0.05, 0.75)
        labels = [photos.frames[n].label for n in held.nonzero()[:, 0]]
        result = Refined(light, labels, before, solver.held_back_psnr(held))
        if not result.kept:
            return result
        stage(40, held | True, 0.05, 0.85)

    material = solver.render(torch.arange(len(seen.place)), held | True)[1]

    # The fit and the estimator are about equally unsure of the overall brightness, so they meet halfway.
    gain = ((to_log(solver.albedo).mean() - to_log(material.albedo).mean()) / 2).exp()
    gain = gain * dimming(material.albedo.amax(2) * gain)
    photos.use(_changed(photos.samples, seen, replace(material, albedo=material.albedo * gain)))
    return replace(result, radiance=solver.radiance.detach() / gain)


def _changed(views: list[Samples], seen: Observations, material: Material) -> list[Samples]:
    metal_logit = metal_logit_of(material.metallic * 3 - 1)  # past both ends, so that blends stay decided
    found = torch.cat([to_log(material.albedo), material.roughness, metal_logit], 2)[:, 0]
    field = SampleField(Samples(seen.place, seen.estimate[:, :3], found))

    def changed(view: Samples) -> Samples:
        gaps = field.at(view.place, view.values[:, :3])[0] - view.values * _RELATIVE
        smooth = SampleField(replace(view, correction=gaps)).at(view.place, view.log_colour)[0]
        return replace(view, correction=view.correction * _RELATIVE + smooth.where(_RELATIVE > 0, gaps))

    return [changed(view) for view in views]

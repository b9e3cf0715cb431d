"""Runs an estimator on views, with the geometry buffers and the light fit when there is a mesh."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from .colour import BRIGHTEST_PAINT, DARKEST_PAINT, to_log
from .errors import UserError
from .geometry.asset import Asset
from .geometry.cameras import Camera, relate, sphere_directions
from .geometry.surface import Points, unblocked
from .lighting.casters import true_casters
from .lighting.fit import fit_lights, light_under, shading_of, shadowed_transfer, sharp_shading
from .models.features import LIGHT_DIRECTIONS
from .models.interface import Estimator, Geometry, Views
from .texture.carry import Samples, places_on


@dataclass(frozen=True)
class View:
    """One square view at the estimator's size."""

    mask: Tensor  # [H,W]
    colour: Tensor  # [N,3], linear
    camera: Camera | None = None
    points: Points | None = None


def estimate_views(
    estimator: Estimator, views: list[View], asset: Asset | None, *, baked: bool, most_views: int
) -> list[Samples]:
    """Each view's corrections. Many views go in interleaved batches, so that each sees all sides."""
    batches = math.ceil(len(views) / most_views)
    maps: list[Tensor] = [torch.zeros(0)] * len(views)
    for first in range(batches):
        batch = views[first::batches]
        plain = Views(torch.stack([v.mask for v in batch]), torch.cat([v.colour for v in batch]), baked=baked)
        found = estimator.estimate(_with_geometry(estimator, plain, batch, asset) if asset else plain)
        values = torch.cat([found.albedo, found.roughness, found.metal_logit], 1)
        if not values.isfinite().all() or found.albedo.max() <= 0 < plain.colour.mean() - DARKEST_PAINT:
            fault = "black" if values.isfinite().all() else "NaN"
            raise UserError(
                f"The model gave {fault} instead of colours. Use the 'compact' model, or train yours again."
            )
        maps[first::batches] = values.split([len(view.colour) for view in batch])

    # An albedo whose bright parts would clip, which erases their detail, is dimmed as a whole.
    peak = np.quantile(torch.cat([values[:, :3].amax(1) for values in maps]), 0.97)
    gain, samples = BRIGHTEST_PAINT / max(float(peak), BRIGHTEST_PAINT), []
    for view, values in zip(views, maps, strict=True):
        log_colour = to_log(view.colour)
        place = (
            places_on(asset.surface, view.points.hits)
            if asset and view.points
            else torch.zeros(len(values), 6)
        )
        correction = torch.cat([to_log(values[:, :3] * gain) - log_colour, values[:, 3:]], 1)
        samples.append(Samples(place, log_colour, correction))
    return samples


def _with_geometry(estimator: Estimator, plain: Views, views: list[View], asset: Asset) -> Views:
    seen = [(view.camera, view.points) for view in views if view.camera and view.points]
    related = [relate(camera.camera_to_world, points.position, points.normal) for camera, points in seen]
    to_eye, camera_normal, depth = (torch.cat(column) for column in zip(*related, strict=True))
    points, directions = Points.join([points for _, points in seen]), sphere_directions(LIGHT_DIRECTIONS)
    own = asset.surface.visibility(points, directions)
    casters = true_casters(asset.surroundings, points, own, directions, plain.colour)

    def past_casters(points: Points, ways: Tensor, visible: Tensor) -> Tensor:
        for caster in casters:
            visible = unblocked(caster, points.ray_origin, ways, visible)
        return visible

    def visibility(rows: Tensor | slice, ways: Tensor) -> Tensor:
        return past_casters(points[rows], ways, asset.surface.visibility(points[rows], ways))

    transfer = shadowed_transfer(points.normal, past_casters(points, directions, own), directions)
    lights = fit_lights(transfer, plain.colour)
    light_fit = directions, transfer, lights, shading_of(transfer, lights)
    projections = torch.stack([camera.projection for camera, _ in seen])
    geometry = Geometry(points.position, points.normal, to_eye, camera_normal, depth, projections, *light_fit)
    return refitted(estimator, replace(plain, geometry=geometry), visibility)


def refitted(
    estimator: Estimator, views: Views, visibility: Callable[[Tensor | slice, Tensor], Tensor] | None = None
) -> Views:
    """The first light fit took paint for light. Fit again, once a quick estimate has said what the paint is.

    With `visibility`, the open sky of some pixels in any directions, a key light's shadows are sharpened in
    both fits. A shadow that the first one misplaces would be taken for paint.
    """
    even = torch.zeros_like(views.mask)
    even[:, ::2, ::2] = True
    some, geometry = even[views.mask], views.geometry
    if geometry is None or not some.any():
        return views

    def sharpened(part: Geometry, rows: Tensor | slice, refit: Callable[[Tensor], Tensor]) -> Geometry:
        if not visibility:
            return part
        open_sky = partial(visibility, rows)
        return replace(
            part,
            shading=sharp_shading(part.transfer, part.lights, part.directions, part.normal, open_sky, refit),
        )

    colour = views.colour[some]
    half_geometry = sharpened(
        geometry.changed(lambda values: values[some]), some, partial(fit_lights, colour=colour, steps=100)
    )
    half = Views(views.mask[:, ::2, ::2], colour, half_geometry, views.baked)
    light = light_under(colour, estimator.estimate(half).albedo)

    def refit(transfer: Tensor) -> Tensor:
        return fit_lights(transfer[some], light, steps=100)

    lights = refit(geometry.transfer)
    geometry = replace(geometry, lights=lights, shading=shading_of(geometry.transfer, lights))
    return replace(views, geometry=sharpened(geometry, slice(None), refit))

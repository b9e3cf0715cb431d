"""Runs an estimator on views, with the geometry buffers and the light fit when there is a mesh."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from .colour import BLACK_LEVEL, to_log
from .errors import UserError
from .geometry.cameras import Camera, sphere_directions
from .geometry.surface import Points, Surface
from .lighting.fit import fit_lights, shading_of, shadowed_transfer, sharp_shading
from .models.features import LIGHT_DIRECTIONS
from .models.interface import Estimator, Geometry, Views
from .texture.carry import Samples, place_of

MOST_VIEWS_AT_ONCE = 16
DARKEST_PAINT, BRIGHTEST_PAINT = 0.02, 0.95


@dataclass(frozen=True)
class View:
    """One square view at the estimator's size."""

    mask: Tensor  # [H,W]
    colour: Tensor  # [N,3], linear
    camera: Camera | None = None
    points: Points | None = None


def estimate_views(
    estimator: Estimator,
    views: list[View],
    surface: Surface | None,
    *,
    baked: bool,
) -> list[Samples]:
    """Each view's corrections. Many views go in interleaved batches, so that each sees all sides."""
    batches = math.ceil(len(views) / MOST_VIEWS_AT_ONCE)
    results: dict[int, Samples] = {}
    for first in range(batches):
        batch = views[first::batches]
        colour = torch.cat([view.colour for view in batch])
        plain = Views(torch.stack([view.mask for view in batch]), colour, baked=baked)
        maps = estimator.estimate(_with_geometry(estimator, plain, batch, surface) if surface else plain)
        log_colour = to_log(colour)
        correction = torch.cat(
            [to_log(_dimmed(maps.albedo)) - log_colour, maps.roughness, maps.metal_logit], 1
        )
        if not correction.isfinite().all():
            raise UserError(
                "The model gave NaN instead of colours. Use the 'compact' model, or train yours again."
            )
        start = 0
        for index, view in enumerate(batch):
            span = slice(start, start := start + len(view.colour))
            place = torch.zeros(len(view.colour), 6)
            if surface and view.points:
                place = place_of(view.points.position, view.points.hits.interpolate(surface.outward_normals))
            results[first + index * batches] = Samples(place, log_colour[span], correction[span])
    return [results[index] for index in range(len(views))]


def _dimmed(albedo: Tensor) -> Tensor:
    """The albedo, dimmed as a whole if its bright parts would clip, which would erase their detail."""
    peak = albedo.amax(1).quantile(0.97)
    return albedo * (BRIGHTEST_PAINT / peak.clamp(min=BRIGHTEST_PAINT))


def _with_geometry(estimator: Estimator, plain: Views, views: list[View], surface: Surface) -> Views:
    seen = [(view.camera, view.points) for view in views if view.camera and view.points]
    related = [camera.relate(points.position, points.normal) for camera, points in seen]
    to_eye, camera_normal, depth = (torch.cat(column) for column in zip(*related, strict=True))
    points, directions = Points.join([points for _, points in seen]), sphere_directions(LIGHT_DIRECTIONS)
    transfer = shadowed_transfer(points.normal, surface.visibility(points, directions), directions)
    lights = fit_lights(transfer, plain.colour)
    light_fit = directions, transfer, lights, shading_of(transfer, lights)
    geometry = Geometry(points.position, points.normal, to_eye, camera_normal, depth, *light_fit)
    return refitted(estimator, replace(plain, geometry=geometry), partial(surface.visibility, points))


def refitted(
    estimator: Estimator, views: Views, visibility: Callable[[Tensor], Tensor] | None = None
) -> Views:
    """The first light fit took paint for light. Fit again, once a quick estimate has said what the paint is.

    With `visibility`, the open sky in any directions, a key light's shadows are sharpened too.
    """
    even = torch.zeros_like(views.mask)
    even[:, ::2, ::2] = True
    some, geometry = even[views.mask], views.geometry
    if geometry is None or not some.any():
        return views
    half = Views(views.mask[:, ::2, ::2], views.colour[some], geometry[some], views.baked)
    light = (half.colour + BLACK_LEVEL) / (estimator.estimate(half).albedo.clamp(min=0) + DARKEST_PAINT)

    def refit(transfer: Tensor) -> Tensor:
        return fit_lights(transfer[some], light / light.mean(), steps=100)

    lights = refit(geometry.transfer)
    shading = shading_of(geometry.transfer, lights)
    if visibility:
        shading = sharp_shading(
            geometry.transfer, lights, geometry.directions, geometry.normal, visibility, refit
        )
    return replace(views, geometry=replace(geometry, lights=lights, shading=shading))

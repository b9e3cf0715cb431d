"""Runs an estimator on views, with the geometry buffers and the light fit when there is a mesh."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from .colour import DARKEST_PAINT, dimming, from_log, to_log
from .device import OnBestDevice
from .errors import UserError
from .geometry.asset import Asset
from .geometry.cameras import Camera, relate, sphere_directions
from .geometry.surface import Points, unblocked
from .lighting.casters import true_casters
from .lighting.fit import fit_lights, light_under, shading_of, shadowed_transfer, sharp_shading
from .models.features import LIGHT_DIRECTIONS
from .models.interface import Estimating, Geometry, Views
from .texture.agreement import surface_offsets
from .texture.carry import Samples, places_on

SHADING_SPREADS = 0.2, 0.35
"""The standard deviations of the log correction under which a texture is unlit, and over which it is lit."""


@dataclass(frozen=True)
class View:
    """One square view at the estimator's size."""

    mask: Tensor  # [H,W]
    colour: Tensor  # [N,3], linear
    camera: Camera | None = None
    points: Points | None = None


def estimate_views(
    estimator: OnBestDevice, views: list[View], asset: Asset | None, *, baked: bool, raw: bool = False
) -> list[Samples]:
    """Each view's corrections. Many views go in batches, so any run of them should see all sides.

    `raw` gives the estimator's own values for one batch, with nothing mended.
    """
    if raw:
        return estimator.retrying(lambda: _estimate(estimator, views, asset, baked, raw=True))
    samples = estimator.retrying(lambda: _in_batches(estimator, views, asset, baked))
    if asset and not baked:
        offsets = surface_offsets(samples)
        samples = [
            replace(own, correction=own.correction - by) for own, by in zip(samples, offsets, strict=True)
        ]
    if baked:
        shift = _unfounded_shift(torch.cat([own.correction[:, :3] for own in samples]))
        for own in samples:
            own.correction[:, :3] -= shift

    gain = dimming(torch.cat([from_log(own.values[:, :3].amax(1)) for own in samples]))
    for own in samples:
        own.correction[:, :3] = to_log(from_log(own.values[:, :3]) * gain) - own.log_colour
    return samples


def _unfounded_shift(correction: Tensor) -> Tensor:
    """A texture with hardly any shading is likely an albedo already, so it keeps its brightness and tint."""
    unlit, lit = SHADING_SPREADS
    spread = correction.mean(1).std(correction=0)
    return correction.median(0).values * ((lit - spread) / (lit - unlit)).clamp(0, 1)


def _in_batches(
    estimator: OnBestDevice, views: list[View], asset: Asset | None, baked: bool
) -> list[Samples]:
    """Without a surface to align them on, all batches share the first view, and are matched on that."""
    anchored = asset is None and len(views) > estimator.most_views
    batches = math.ceil((len(views) - anchored) / (estimator.most_views - anchored))
    samples: list[Samples] = []
    for numbers in np.array_split(np.arange(anchored, len(views)), batches):
        found = _estimate(estimator, views[:anchored] + [views[n] for n in numbers], asset, baked)
        if anchored and samples:
            drift = (found[0].correction - samples[0].correction).mean(0)
            found = [replace(own, correction=own.correction - drift) for own in found[1:]]
        samples += found
    return samples


def _estimate(
    estimator: Estimating, views: list[View], asset: Asset | None, baked: bool, raw: bool = False
) -> list[Samples]:
    eyes = torch.stack([view.camera.position for view in views if view.camera]) if asset else None
    masks, colours = torch.stack([view.mask for view in views]), torch.cat([view.colour for view in views])
    plain, meshed = (
        Views(masks, colours, None, baked, eyes),
        asset if estimator.traits.uses_geometry else None,
    )
    maps = _maps(estimator, _with_geometry(estimator, plain, views, meshed) if meshed else plain)
    if estimator.traits.uses_geometry and not (meshed or raw):
        maps = (maps + _mirrored_maps(estimator, plain)) / 2
    if not maps.isfinite().all() or maps[:, :3].max() <= 0 < colours.mean() - DARKEST_PAINT:
        fault = "black" if maps.isfinite().all() else "NaN"
        raise UserError(
            f"The model gave {fault} instead of colours. Use the 'compact' model, or train yours again."
        )

    samples, keeps_detail = [], raw or estimator.traits.keeps_detail
    for view, values in zip(views, maps.split([len(view.colour) for view in views]), strict=True):
        place = (
            places_on(asset.surface, view.points.hits)
            if asset and view.points
            else torch.zeros(len(values), 6)
        )
        both = torch.cat([values[:, :3], view.colour], 1)
        albedo, colour = to_log(both if keeps_detail else _without_detail(view.mask, both)).split(3, 1)
        samples.append(Samples(place, to_log(view.colour), torch.cat([albedo - colour, values[:, 3:]], 1)))
    return samples


def _maps(estimator: Estimating, views: Views) -> Tensor:
    found = estimator.estimate(views)
    return torch.cat([found.albedo, found.roughness, found.metal_logit], 1)


def _mirrored_maps(estimator: Estimating, views: Views) -> Tensor:
    """A second opinion, from the views turned left for right. Without a mesh, one alone is unsteady."""
    mask = views.mask.flip(2)
    order = (views.mask.flatten().cumsum(0) - 1).view_as(mask).flip(2)[mask]
    return _maps(estimator, replace(views, mask=mask, colour=views.colour[order]))[order.argsort()]


def _without_detail(mask: Tensor, values: Tensor) -> Tensor:
    """Blurred as far as a VAE garbles print, so that the source's own detail takes its place."""
    images = torch.zeros(*mask.shape, values.shape[1] + 1).index_put_((mask,), pad(values, (0, 1), value=1))
    smooth = avg_pool2d(images.permute(2, 0, 1), 7, 1, 3).permute(1, 2, 0)[mask]
    return smooth[:, :-1] / smooth[:, -1:]


def _with_geometry(estimator: Estimating, plain: Views, views: list[View], asset: Asset) -> Views:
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
    return _refitted(estimator, replace(plain, geometry=geometry), visibility)


def _refitted(
    estimator: Estimating, views: Views, visibility: Callable[[Tensor | slice, Tensor], Tensor]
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

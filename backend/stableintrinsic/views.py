"""Runs an estimator on views, with the geometry buffers and the light fit when there is a mesh."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .colour import to_log
from .errors import UserError
from .geometry.cameras import Camera, sphere_directions
from .geometry.surface import Points, Surface
from .lighting.fit import fit_lights, shadowed_transfer
from .models.features import LIGHT_DIRECTIONS
from .models.interface import Estimator, Geometry, Views
from .texture.carry import Samples, place_of

MOST_VIEWS_AT_ONCE = 16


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
    use_geometry: bool = True,
) -> list[Samples]:
    """Each view's corrections. Many views go in interleaved batches, so that each sees all sides."""
    batches = math.ceil(len(views) / MOST_VIEWS_AT_ONCE)
    results: dict[int, Samples] = {}
    for first in range(batches):
        batch = views[first::batches]
        colour = torch.cat([view.colour for view in batch])
        geometry = _geometry(batch, surface, colour) if surface and use_geometry else None
        maps = estimator.estimate(Views(torch.stack([view.mask for view in batch]), colour, geometry, baked))
        log_colour = to_log(colour)
        correction = torch.cat([to_log(maps.albedo) - log_colour, maps.roughness, maps.metal_logit], 1)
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


def _geometry(views: list[View], surface: Surface, colour: Tensor) -> Geometry:
    directions, columns = sphere_directions(LIGHT_DIRECTIONS), []
    for view in views:
        assert view.camera and view.points
        position, normal = view.points.position, view.points.normal
        transfer = shadowed_transfer(normal, surface.visibility(view.points, directions), directions)
        columns.append((position, normal, *view.camera.relate(position, normal), transfer))
    position, normal, to_eye, camera_normal, depth, transfer = (
        torch.cat(c) for c in zip(*columns, strict=True)
    )
    return Geometry(
        position, normal, to_eye, camera_normal, depth, directions, transfer, fit_lights(transfer, colour)
    )

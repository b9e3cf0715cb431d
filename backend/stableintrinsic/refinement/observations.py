"""What the photos show of some points on the surface, and where those points' light comes from."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..colour import from_log
from ..geometry.cameras import sphere_directions
from ..geometry.surface import Points, Surface
from ..lighting.shader import diffuse_transfer, gather_light, mirror, mirrored_paths, split_sky
from ..parallel import spans
from ..texture.carry import places_on
from ..texture.highlights import brightest_paint
from ..texture.photos import Projector
from .bounce import POINTS_AT_ONCE, patch_radiance, trace

DIRECTIONS = 512
LOOKS = 10
"""The most photos that are kept for a point, so that memory does not grow with their number."""
LEAST_WEIGHT = 0.03


@dataclass(frozen=True)
class Observations:
    """P points, each in up to L photos."""

    place: Tensor  # [P,6]
    normal: Tensor  # [P,1,3]
    estimate: Tensor  # [P,5], the estimator's values, fused
    colour: Tensor  # [P,L,3], linear
    weight: Tensor  # [P,L,1], 0 for none
    photo: Tensor  # [P,L]
    to_eye: Tensor  # [P,L,3]
    transfer: Tensor  # [P,DIRECTIONS], of the open sky
    bounce: Tensor  # [P,1,3], the irradiance from the object itself
    mirrored: Tensor  # [P,L,4]: what a reflection shows of the object, and its share of open sky

    def __getitem__(self, rows: Tensor | slice) -> "Observations":
        return Observations(*(column[rows] for column in vars(self).values()))

    def photo_sums(self, values: Tensor, photos: int) -> Tensor:
        """The weighted sums [photos,C] of values [P,L,C] in each photo."""
        weighted = (values * self.weight).flatten(0, 1)
        return torch.zeros(photos, values.shape[2]).index_add_(0, self.photo.flatten(), weighted)


def observe(surface: Surface, points: Points, projectors: Iterable[Projector]) -> Observations | None:
    """None if no photo shows any of the points well."""
    place, count = places_on(surface, points.hits), len(points.position)
    looks, rank = torch.zeros(count, LOOKS, 13), torch.zeros(count, LOOKS)
    chance = torch.Generator().manual_seed(0)
    for number, projector in enumerate(projectors):
        rows, values, weight = projector.project(place, "bilinear")
        to_eye = normalize(projector.camera.position - points.position[rows], dim=1)
        look = torch.cat([values, weight.sqrt(), to_eye, torch.full_like(weight, number)], 1)

        # A random choice keeps views from all round, which the best-weighted ones would not be.
        priority = torch.rand(len(rows), generator=chance) * (weight[:, 0] > LEAST_WEIGHT)
        lowest, slot = rank[rows].min(1)
        rows, slot, look, priority = (values[priority > lowest] for values in (rows, slot, look, priority))
        looks[rows, slot], rank[rows, slot] = look, priority
    if not (seen := rank.amax(1) > 0).any():
        return None

    looks = looks[seen][:, rank.amax(0) > 0]  # few photos leave slots that no point fills
    estimates, log_colour, weight, to_eye, photo = looks.split([5, 3, 1, 3, 1], 2)
    points, estimate, colour = points[seen], _fused(estimates, weight), from_log(log_colour) * (weight > 0)
    to_eye = to_eye.where(weight > 0, points.normal[:, None])
    glow = (colour * weight).sum(1) / weight.sum(1)
    light = _light_paths(surface, points, to_eye, estimate, glow)
    return Observations(
        place[seen], points.normal[:, None], estimate, colour, weight, photo[..., 0].long(), to_eye, *light
    )


def _fused(estimates: Tensor, weight: Tensor) -> Tensor:
    """The mean [P,5] of each point's estimates [P,L,5], without the highlights that some of them kept."""
    ceiling = brightest_paint(estimates[..., :3].where(weight > 0, torch.nan), 1)[:, None]
    mended = torch.cat([estimates[..., :3].minimum(ceiling), estimates[..., 3:]], 2)
    return (mended * weight**2).sum(1) / weight.square().sum(1)


def _light_paths(
    surface: Surface, points: Points, to_eye: Tensor, estimate: Tensor, glow: Tensor
) -> list[Tensor]:
    """The last three columns of `Observations`."""
    directions, found = sphere_directions(DIRECTIONS), []
    traced = trace(surface, points, directions)
    radiance = patch_radiance(surface, points, directions, traced, glow, from_log(estimate[:, :3]))
    table = split_sky(radiance, DIRECTIONS)
    for span in spans(len(traced), POINTS_AT_ONCE):
        paths, normal, roughness = traced[span], points.normal[span], estimate[span, 3:4]
        cosines, reflected = diffuse_transfer(normal, directions), mirror(to_eye[span], normal[:, None])
        mirrored = [mirrored_paths(look, roughness, paths, directions, table) for look in reflected.unbind(1)]
        bounce = gather_light(paths, cosines, table)[:, None, :3]
        found.append([cosines * (paths < DIRECTIONS), bounce, torch.stack(mirrored, 1)])
    return [torch.cat(column) for column in zip(*found, strict=True)]

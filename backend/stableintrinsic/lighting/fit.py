"""The light fit: the distant lights that best explain the colours, were the object one matte colour."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..colour import BLACK_LEVEL, DARKEST_PAINT
from ..geometry.cameras import cone_directions
from .shader import diffuse_transfer

BOUNCE_LIGHTS = 2
DIRECT = slice(-BOUNCE_LIGHTS)
"""The lights that come from a direction."""
REWEIGHTINGS = 2
KEY_LIGHT_SHARE = 0.2
KEY_LIGHT_CONES_RAD = (0.32, 0.16)
KEY_LIGHT_DIRECTIONS = 14

SHADING_FLOOR = 0.03
"""Least shading assumed anywhere, as a share of the mean."""


def shadowed_transfer(normal: Tensor, visible: Tensor, directions: Tensor) -> Tensor:
    """What each light adds to each point, [N,D+2].

    The last two lights stand for bounce: one is even, one comes from wherever the sky is hidden.
    """
    direct = diffuse_transfer(normal, directions).mul_(visible)
    hidden = (1 - direct.sum(-1, keepdim=True)).clamp(min=0)
    return torch.cat([direct, pad(hidden, (0, 1), value=1) * (4 / directions.shape[-2])], -1)


def fit_lights(transfer: Tensor, colour: Tensor, points: int = 20_000, steps: int = 30) -> Tensor:
    """Non-negative lights [D+2,3] for linear colours [N,3], scaled so that mean shading is 1.

    Errors count in proportion to brightness, and large ones, which are paint, count less. Leading
    dimensions are a batch.
    """
    stride = 1 + colour.shape[-2] // points
    transfer, colour = transfer[..., ::stride, :], colour[..., ::stride, :] + 1e-3
    colour = colour / colour.mean(-2, keepdim=True)
    grey = colour.mean(-1, keepdim=True)
    lights = transfer.new_ones(transfer.shape[-1], 3) / transfer.sum(-1, keepdim=True).mean(-2, keepdim=True)
    weight = torch.ones_like(grey)
    for _ in range(REWEIGHTINGS + 1):
        weighted = (transfer * (weight / weight.sum(-2, keepdim=True))).mT
        lights = _solve_non_negative(weighted @ transfer, weighted @ colour, lights, steps)
        fitted = transfer @ lights.mean(-1, keepdim=True) + SHADING_FLOOR
        misfit = ((grey + SHADING_FLOOR) / fitted).log()
        weight = 1 / ((fitted + 0.3) * (1 + misfit.square() * 2))
    return lights / (transfer @ lights).mean(-2, keepdim=True).clamp(min=1e-6)


def light_under(colour: Tensor, albedo: Tensor) -> Tensor:
    """The light to fit, once an estimate has said what the paint is."""
    light = (colour + BLACK_LEVEL) / (albedo.clamp(min=0) + DARKEST_PAINT)
    return light / light.mean((-2, -1), keepdim=True)


def shading_of(transfer: Tensor, lights: Tensor) -> Tensor:
    return transfer @ lights + SHADING_FLOOR


def sharp_shading(
    transfer: Tensor,
    lights: Tensor,
    directions: Tensor,
    normal: Tensor,
    visibility: Callable[[Tensor], Tensor],
    refit: Callable[[Tensor], Tensor],
) -> Tensor:
    """Shading [N,3] from a fit with more and more directions around the key light, if there is one.

    Evenly spread directions put the edges of a sun's shadows in the wrong place.
    `visibility` gives the open sky [N,d] in new directions [d,3], and `refit` the lights
    for a wider transfer.
    """
    direct, bounce = transfer[:, DIRECT], transfer[:, DIRECT.stop :]
    for cone_rad in KEY_LIGHT_CONES_RAD:
        energy = lights[DIRECT].mean(1) * direct.mean(0)
        nearby = (directions @ directions.T > math.cos(1.6 * cone_rad)) * energy
        key = nearby[nearby.sum(1).argmax()]
        if not key.sum() > KEY_LIGHT_SHARE:  # true of NaN too, which the caller reports
            break
        extra = cone_directions(normalize(key @ directions, dim=0), cone_rad, KEY_LIGHT_DIRECTIONS)
        share = KEY_LIGHT_DIRECTIONS / (transfer.shape[1] - BOUNCE_LIGHTS)  # each as strong as the others
        direct = torch.cat([direct, diffuse_transfer(normal, extra) * visibility(extra) * share], 1)
        directions = torch.cat([directions, extra])
        lights = refit(torch.cat([direct, bounce], 1))
    return shading_of(torch.cat([direct, bounce], 1), lights)


def light_shares(transfer: Tensor, lights: Tensor) -> Tensor:
    """Each light's share [N,D+2] of each point's shading, with unlit directions counted as dim."""
    strength = lights.mean(-1)[..., None, :]
    return normalize(transfer * (strength + 0.5 * strength.mean(-1, keepdim=True)), p=1, dim=-1)


def _solve_non_negative(gram: Tensor, target: Tensor, start: Tensor, steps: int) -> Tensor:
    """Accelerated projected gradient descent on the normal equations."""
    step = 1 / (gram.sum(-1, keepdim=True) + 1e-9)  # row sums bound a non-negative matrix
    pull, push, solution = (
        part.reshape(-1, *part.shape[-2:]) for part in (step * gram, step * target, start)
    )
    ahead = solution
    for index in range(steps):
        previous, solution = solution, (push + ahead).baddbmm_(pull, ahead, alpha=-1).clamp_(min=0)
        ahead = previous.lerp(solution, 1 + index / (index + 3))
    return solution.view(start.shape)

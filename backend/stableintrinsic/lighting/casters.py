"""Which of the objects around really cast their shadows on this one.

A scene holds things that were not there when a scan was taken, such as Blender's default cube. So
an object counts only if its shadows explain the colours.
"""

import torch
from torch import Tensor

from ..geometry.rays import RayCaster
from ..geometry.surface import Points, unblocked
from .fit import SHADING_FLOOR, fit_lights, shading_of, shadowed_transfer

LEAST_GAIN = 0.05
"""The share of the light fit's error that an object must remove."""
_POINTS = 5000


def true_casters(
    candidates: list[RayCaster], points: Points, visible: Tensor, directions: Tensor, colour: Tensor
) -> list[RayCaster]:
    """`visible` [N,D] is the sky that the object itself leaves open."""
    some = slice(None, None, 1 + len(colour) // _POINTS)
    normal, origins, visible, colour = (
        points.normal[some],
        points.ray_origin[some],
        visible[some],
        colour[some],
    )

    def error(open_sky: Tensor) -> float:
        transfer = shadowed_transfer(normal, open_sky, directions)
        shading = shading_of(transfer, fit_lights(transfer, colour)).mean(1)
        misfit = ((colour.mean(1) / (colour.mean() + 1e-6) + SHADING_FLOOR) / shading).log()
        return float(torch.log1p(2 * (misfit - misfit.median()).square()).mean())

    chosen, least = [], error(visible) if candidates else 0
    for caster in candidates:
        shadowed = unblocked(caster, origins, directions, visible)
        if (found := error(shadowed)) < least * (1 - LEAST_GAIN):
            chosen.append(caster)
            visible, least = shadowed, found
    return chosen

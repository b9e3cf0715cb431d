"""Tells a light that follows the camera, as on a turntable or with a flash, from one that stays put.

The solver would take its moving shades for reflections, and held-back photos do not show that.
"""

import torch
from torch import Tensor

from ..colour import to_log
from .observations import Observations

LEAST_SHARE, LEAST_SPREAD = 0.4, 0.15
"""A light follows if it explains this share of how points' brightness varies, and this spread of its log."""


def light_follows_camera(seen: Observations, rotations: Tensor) -> bool:
    """Whether points brighten and dim with their slant to the cameras, which have `rotations` [V,3,3]."""
    x, y, z = (seen.normal[:, :, None] @ rotations[seen.photo])[:, :, 0].unbind(2)
    slant = [x, y, z, x * y, x * z, y * z, x * x - y * y, z * z]
    values, weight = torch.stack([*slant, to_log(seen.colour.mean(2))], 2), seen.weight
    at_point = weight.sum(1, keepdim=True)
    in_photo = seen.photo_sums(torch.ones_like(weight), len(rotations)) + 1e-9
    for _ in range(5):  # take out each point's paint and each photo's exposure
        values = values - (values * weight).sum(1, keepdim=True) / at_point
        values = values - (seen.photo_sums(values, len(rotations)) / in_photo)[seen.photo]
    moments = (values * weight).flatten(0, 1).T @ values.flatten(0, 1) / weight.sum()
    fitted = torch.linalg.solve(moments[:-1, :-1] + 1e-4 * torch.eye(len(slant)), moments[:-1, -1])
    return float(moments[-1, :-1] @ fitted) > max(LEAST_SHARE * float(moments[-1, -1]), LEAST_SPREAD**2)

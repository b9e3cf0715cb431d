"""Takes highlights out of a photo's albedo: a point is no brighter than most other photos saw it."""

from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor

from .photos import Correction, Photo, Projector

MARGIN = 0.08
"""How much brighter it may be, as a logarithm."""
REACH_PX = 1
"""The others' brightest value within this many guide pixels counts, so that white print is never cut."""
LEAST_WEIGHT = 0.08


def witness(photo: Photo, correction: Correction) -> Projector:
    projector = photo.projector(correction, photo.guide_px)
    reach = np.ones((2 * REACH_PX + 1,) * 2, np.uint8)
    return replace(
        projector, maps=torch.from_numpy(cv2.dilate(projector.maps[..., :3].contiguous().numpy(), reach))
    )


def brightest_paint(seen: Tensor, axis: int) -> Tensor:
    """The most that a log albedo may be, from the photos along `axis`. NaN is for one that did not see it."""
    return seen.nanmedian(axis).values.nan_to_num(torch.inf) + MARGIN


def without_highlights(correction: Correction, witnesses: list[Projector]) -> Correction:
    if not witnesses or correction.place is None:
        return correction
    seen = torch.full((len(correction.place), 3, len(witnesses)), torch.nan)
    for index, other in enumerate(witnesses):
        rows, values, weight = other.project(correction.place, "bilinear")
        seen[rows, :, index] = values.where(weight > LEAST_WEIGHT, torch.nan)
    values = correction.values.clone()
    own = values[correction.solid]
    own[:, :3] = torch.minimum(own[:, :3], brightest_paint(seen, 2) - correction.log_colour)
    values[correction.solid] = own
    return replace(correction, values=values)

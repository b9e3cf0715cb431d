"""Evens out the metal and roughness that `compact` gives pixel by pixel. Maps are [1,N,C]."""

import torch
from torch import Tensor

from ..colour import to_log
from .pooling import average_alike, likeness_cues

KEYS = 384
METAL_REACH = (0.5, 0.12, 0.12, 0.5, 0.5, 0.5)
"""How far metal is pooled: in log brightness, two log colour differences, and position."""
PLACE_REACH, NORMAL_REACH, METALLIC_REACH = 0.1, 0.5, 0.25
"""How far roughness is pooled. A place is in radii of the object, or in half widths of an image."""
CONTRAST, MESHLESS_CONTRAST = 0.7, 0.4
"""The share of the variation that is kept after that. Held-out objects bear out no more."""


def even_metal(logit: Tensor, albedo: Tensor, position: Tensor) -> Tensor:
    """A material is metal or not as a whole: deciding pixel by pixel would leave blotches."""
    return _pooled(logit, likeness_cues(to_log(albedo), position) / position.new_tensor(METAL_REACH))


def even_roughness(roughness: Tensor, metallic: Tensor, place: Tensor, normal: Tensor | None) -> Tensor:
    """The network copies print into roughness. Pooling by shape and metal, blind to colour, takes it out."""
    cues = [place / PLACE_REACH, metallic / METALLIC_REACH]
    if normal is not None:
        cues.append(normal / NORMAL_REACH)
    contrast = MESHLESS_CONTRAST if normal is None else CONTRAST
    return roughness.mean().lerp(_pooled(roughness, torch.cat(cues, 2)), contrast)


def _pooled(values: Tensor, cues: Tensor) -> Tensor:
    return average_alike(cues[:, None], values[:, None], torch.zeros_like(values.mT), KEYS)[:, 0]

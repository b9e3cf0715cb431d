"""Pairs of points [n,2,2], red first, and the markers that show one to a judge."""

import numpy as np
import torch
from torch import Tensor

from .modalities import Modality
from .pictures import Picture

MARKED_PX = 512
BORDER_PX, NEAREST_PX, FARTHEST_PX = 30, 20, 350
PAIRS, SAME_SHARE = 40, 0.4
_CANDIDATES = 1024


def draw_pairs(
    picture: Picture, modality: Modality, count: int, rng: np.random.Generator, guide: Tensor | None
) -> Tensor:
    """Up to `count` pairs. They are any two pixels, unless readings [N,READINGS] `guide` the choice."""
    centres = (picture.mask.nonzero().flip(1) + 0.5) / len(picture.mask)
    rows = torch.from_numpy(rng.integers(len(centres), size=(_CANDIDATES + 8 * count, 2)))
    pairs = centres[rows]
    if guide is None:
        return pairs[rows[:, 0] != rows[:, 1]][:count]

    distance = (pairs[:, 0] - pairs[:, 1]).norm(dim=1) * MARKED_PX
    inside = ((pairs - 0.5).abs() <= 0.5 - BORDER_PX / MARKED_PX).flatten(1).all(1)
    usable = inside & (distance >= NEAREST_PX) & (distance <= FARTHEST_PX) & modality.is_clear(guide[rows])
    pairs, rows = pairs[usable], rows[usable]
    if modality.ordinal:
        return pairs[:count]

    # Each kind gets its share of the places, and either fills those that the other cannot.
    same, wanted = modality.relation(guide[rows]), rng.binomial(count, SAME_SHARE)
    spare = torch.where(same, same.cumsum(0) > wanted, (~same).cumsum(0) > count - wanted)
    return pairs[spare.int().argsort(stable=True)[:count]]


def some_pairs(
    picture: Picture, modality: Modality, count: int, rng: np.random.Generator, guide: Tensor | None
) -> Tensor:
    """Any two pixels if a model's `guide` shows no difference anywhere, which may be just what is wrong."""
    pairs = draw_pairs(picture, modality, count, rng, guide)
    return pairs if len(pairs) else draw_pairs(picture, modality, count, rng, None)


def marked(image: Tensor, pair: Tensor) -> Tensor:
    """The image [MARKED_PX,MARKED_PX,3] with a ringed dot of pure red and one of pure green."""
    image, ticks = image.clone(), torch.arange(MARKED_PX)
    for (x, y), colour in zip((pair * MARKED_PX).long(), torch.eye(3)[:2], strict=True):
        distance = ((ticks - x) ** 2 + (ticks[:, None] - y) ** 2).sqrt()
        image[(distance <= 1) | ((distance >= 4) & (distance <= 6))] = colour
    return image

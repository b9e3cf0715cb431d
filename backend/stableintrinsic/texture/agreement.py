"""Makes the views of one object agree, though they were estimated in different batches."""

import numpy as np
import torch
from torch import Tensor

from .carry import NORMAL_WEIGHT, Samples

CELL_SIZE, ROUNDS = 0.04, 12
_SAMPLES_A_VIEW = 2000


def spread_order(eyes: np.ndarray) -> list[int]:
    """Each camera [V,3] the farthest from those before, so that any run of them sees all sides.

    It does not depend on the order given, except among cameras in one place.
    """
    known = np.lexsort(eyes.T)
    order, gap = [], np.full(len(eyes), np.inf)
    for _ in known:
        order.append(chosen := known[gap[known].argmax()])
        gap = np.minimum(gap, np.linalg.norm(eyes - eyes[chosen], axis=1))
        gap[chosen] = -1
    return list(map(int, order))


def surface_offsets(views: list[Samples]) -> Tensor:
    """How far [V,5] each view's values are from what all views say of the same places. Their mean is zero."""
    parts = [view[:: 1 + len(view.place) // _SAMPLES_A_VIEW] for view in views]
    some, view = (
        Samples.join(parts),
        torch.repeat_interleave(torch.tensor([len(part.place) for part in parts])),
    )
    steps = some.place / torch.tensor([CELL_SIZE] * 3 + [NORMAL_WEIGHT] * 3)
    cell = (steps.round().long() * 128 ** torch.arange(6)).sum(1).unique(return_inverse=True)[1]
    values, offsets, weight = some.values, torch.zeros(len(views), 5), torch.ones(len(cell), 1)

    def means(groups: Tensor, values: Tensor, doubt: float) -> Tensor:
        sums = torch.zeros(int(groups.max()) + 1, 6).index_add_(
            0, groups, torch.cat([values * weight, weight], 1)
        )
        return sums[:, :5] / (sums[:, 5:] + doubt)

    for _ in range(ROUNDS):
        misfit = values - means(cell, values - offsets[view], 1e-9)[cell]
        weight = 1 / (
            1 + ((misfit - offsets[view])[:, :3].mean(1, keepdim=True) / 0.2).square()
        )  # print differs
        offsets = means(view, misfit, 5)
    return offsets - offsets.mean(0)

"""What a sample is rewarded for. Each names the pixels to look at, and scores the readings there."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from scipy.sparse import coo_matrix, identity
from scipy.sparse.linalg import spsolve
from torch import Tensor

from ...judging.answers import agreement
from ...judging.modalities import NEARNESS, NORMAL, READINGS, Modality
from ...judging.pictures import Picture

SPREAD_PIXELS, GRID = 1024, 32
_LEAST_FACING = 0.2


@dataclass(frozen=True)
class Reward:
    rows: Tensor  # [n]. The first are all over the picture, in random order, as `compact` wants them
    used: Tensor  # [n,READINGS]
    of: Callable[[Tensor], Tensor]  # from readings [group,n,READINGS]


def judged(
    picture: Picture, modality: Modality, pairs: Tensor, answers: Tensor, rng: np.random.Generator
) -> Reward:
    spread = torch.from_numpy(rng.permutation(len(picture.colour))[:SPREAD_PIXELS])
    rows = torch.cat([spread, picture.rows(pairs).flatten()])
    used = torch.zeros(len(rows), READINGS, dtype=torch.bool)
    used[len(spread) :, modality.channels] = True

    def share(found: Tensor) -> Tensor:
        return agreement(modality, found[:, len(spread) :].unflatten(1, (-1, 2)), answers).nan_to_num()

    return Reward(rows, used, share)


def consistent(picture: Picture, rng: np.random.Generator) -> Reward:
    """The appendix's alternative, which needs no judge: depth should be what the normals add up to."""
    stride, numbers = max(1, len(picture.mask) // GRID), torch.full(picture.mask.shape, -1)
    numbers[picture.mask] = torch.arange(len(picture.colour))
    row, column = (picture.mask.nonzero()[rng.integers(len(picture.colour))] % stride).tolist()
    grid = numbers[row::stride, column::stride]
    cells = (grid >= 0).nonzero()
    cells = cells[rng.permutation(len(cells)).tolist()]
    used = torch.zeros(len(cells), READINGS, dtype=torch.bool)
    used[:, NORMAL] = used[:, NEARNESS] = True
    return Reward(grid[cells[:, 0], cells[:, 1]], used, partial(depth_normal_reward, cells))


def depth_normal_reward(cells: Tensor, found: Tensor) -> Tensor:
    """Minus the mean gap between the nearness at grid `cells` [n,2] and that which the normals imply.

    A picture does not say how large a pixel is, so the second is given the first's mean and spread.
    """
    nearness, implied = found[..., NEARNESS][..., 0], integrated(cells, found[..., NORMAL])
    nearness, implied = (values - values.mean(1, keepdim=True) for values in (nearness, implied))
    scale = nearness.norm(dim=1, keepdim=True) / (implied.norm(dim=1, keepdim=True) + 1e-9)
    return -(nearness - implied * scale).abs().mean(1)


def integrated(cells: Tensor, normal: Tensor) -> Tensor:
    """The least-squares heights [G,n], in cells and towards the camera, that have the normals [G,n,3]."""
    count, place = len(cells), torch.full((cells.amax(0) + 2).tolist(), -1)
    place[cells[:, 0], cells[:, 1]] = torch.arange(count)
    slopes = normal[..., [1, 0]] * torch.tensor([1, -1]) / normal[..., 2:].clamp(min=_LEAST_FACING)
    onward = torch.stack([place[cells[:, 0] + 1, cells[:, 1]], place[cells[:, 0], cells[:, 1] + 1]], 1)
    start, axis = (onward >= 0).nonzero(as_tuple=True)
    end, edges = onward[start, axis], np.arange(len(start))
    signs = np.repeat([1.0, -1], len(edges))
    differences = coo_matrix(
        (signs, (np.tile(edges, 2), torch.cat([end, start]).numpy())), (len(edges), count)
    )
    rises = (slopes[:, start, axis] + slopes[:, end, axis]).T.numpy() / 2
    heights = spsolve((differences.T @ differences + 1e-8 * identity(count)).tocsc(), differences.T @ rises)
    return torch.from_numpy(heights.reshape(count, -1).T).float()

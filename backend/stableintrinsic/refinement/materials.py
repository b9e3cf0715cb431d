"""The clusters of points whose roughness, metal and paint change together."""

import warnings

import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor

from .observations import Observations

MATERIALS = 16


def find_materials(seen: Observations) -> tuple[Tensor, Tensor]:
    """Each point's shares [P,M] in clusters of like colour, estimate and place; how alike [M,M] they look."""
    log_albedo, roughness, metal = seen.estimate.split([3, 1, 1], 1)
    grey = log_albedo.mean(1, keepdim=True)
    cues = torch.cat(
        [grey, (log_albedo - grey) * 4, roughness * 3, metal.sigmoid() * 2, seen.place[:, :3] * 0.5], 1
    )
    start = cues[torch.linspace(0, len(cues) - 1, MATERIALS).long()]
    with warnings.catch_warnings(action="ignore"):  # an empty cluster does no harm
        centres = torch.from_numpy(kmeans2(cues.numpy(), start.numpy(), 12, minit="matrix")[0])
    membership = (-torch.cdist(cues, centres).square() / 0.1).softmax(1)
    looks, size = centres[:, :4] * torch.tensor([0.7, 1.5, 1.5, 1.5]), membership.mean(0)
    return membership, (-torch.cdist(looks, looks).square()).exp() * size * size[:, None]

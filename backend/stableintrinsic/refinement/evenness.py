"""A prior for the light that the estimator left in its albedo: things are made of few colours.

What it left changes with the sky that each point sees, so it lies in a few patterns that the mesh gives.
Taking it out draws the colours of all the points together. Paint that merely follows the shape does too,
so each pattern has a price. None may follow how open a point is, because dirt in creases does.
"""

import torch
from torch import Tensor, nn

PATTERNS, COMPARED = 24, 400
_AXES = (1 / 3, 1 / 3, 1 / 3), (0.5, 0, -0.5), (-0.25, 0.5, -0.25)
"""From log RGB to brightness and two colour differences."""
_ALIKE, _PRICE = (0.6, 0.16, 0.16), (0.4, 3, 3)
_DARK = 0.01


class Evenness(nn.Module):
    def __init__(self, albedo: Tensor, transfer: Tensor) -> None:
        """For linear albedos [P,3], and the share [P,D] of each direction in the points' light."""
        super().__init__()
        # Not at import, which can be in inference mode, whose tensors may not enter gradients.
        self.axes, self.alike, self.price = map(torch.tensor, (_AXES, _ALIKE, _PRICE))
        self.to_rgb = self.axes.inverse().T
        centred = transfer - transfer.mean(0)
        openness = centred.sum(1, keepdim=True)
        centred = centred - openness * (openness.T @ centred) / (openness.square().sum() + 1e-6)
        energy, ways = (
            part[..., -PATTERNS:].flip(-1) for part in torch.linalg.eigh(centred.T.cov(correction=0))
        )
        self.patterns = centred @ ways / (energy + 1e-4 * energy[0] + 1e-12).sqrt()
        self.colours = (albedo + _DARK).log() @ self.axes.T
        self.amounts = nn.Parameter(torch.zeros(PATTERNS, 3))

    def log_gain(self, rows: Tensor) -> Tensor:
        """[n,3], for the albedo."""
        return self._shift(rows) @ self.to_rgb

    def loss(self, rows: Tensor) -> Tensor:
        """The entropy of the colours of some points in random order, and the price."""
        rows = rows[: 2 * COMPARED]
        first, second = ((self.colours[rows] + self._shift(rows)) / self.alike).chunk(2)
        gaps = first.square().sum(1, keepdim=True) + second.square().sum(1) - 2 * first @ second.T
        entropy = -((1 + gaps).reciprocal().pow(3).mean(1) + 1e-3).log().mean()
        return (
            entropy
            + ((self.amounts * 0.06).square() * self.price * (1 + torch.arange(PATTERNS)[:, None] / 8)).sum()
        )

    def _shift(self, rows: Tensor) -> Tensor:
        return self.patterns[rows] @ self.amounts * 0.06

"""The curve by which a camera adds contrast and rolls off highlights."""

import torch
from torch import Tensor, nn

_TOE = 0.05
"""The share of the middle tone below which the curve is nearly straight."""
_RATES, _MOST = (0.1, 0.2), (0.6, 0.9)


class Tone(nn.Module):
    """A power, and then a shoulder. It starts out straight, and never moves black or the `middle` tone."""

    def __init__(self, middle: float) -> None:
        super().__init__()
        self.middle, self.amounts = middle, nn.Parameter(torch.full((2,), 1e-3))

    def forward(self, light: Tensor) -> Tensor:
        """The linear colour that a photo shows of this light."""
        power, shoulder, black, span = self._shape()
        raised = ((light.clamp(min=0) / self.middle + _TOE) ** power - black) / span * self.middle
        return raised / (1 + shoulder * (raised - self.middle))

    def undone(self, colour: Tensor) -> Tensor:
        power, shoulder, black, span = self._shape()
        colour = colour.clamp(min=0)
        raised = colour * (1 - shoulder * self.middle) / (1 - shoulder * colour.clamp(max=1))
        return ((raised / self.middle * span + black) ** (1 / power) - _TOE) * self.middle

    def loss(self) -> Tensor:
        """Steep from the start, so that photos without a curve are given none."""
        return self.amounts.abs().sum()

    def _shape(self) -> tuple[Tensor, ...]:
        contrast, shoulder = (self.amounts.abs() * torch.tensor(_RATES)).minimum(torch.tensor(_MOST))
        power = 1 + contrast
        return power, shoulder, _TOE**power, (1 + _TOE) ** power - _TOE**power

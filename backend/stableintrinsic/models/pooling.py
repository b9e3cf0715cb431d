"""Layers in which each pixel learns from all the others of its object."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from ..tensors import rows_of
from .layers import zeroed

DRAWN_BY_WEIGHT = 0.75
"""The power of its weight by which a pixel is drawn. Under 1, distrusted parts keep some pixels too."""
GROUP_SIZE = 16
"""How many drawn pixels are merged into each key, on average."""


def likeness_cues(log_albedo: Tensor, position: Tensor) -> Tensor:
    """Brightness, two colour differences and position, [B,N,6]."""
    grey = log_albedo.mean(2, keepdim=True)
    return torch.cat([grey + 2, log_albedo[..., ::2] - grey, position], 2)


def drawn(log_weight: Tensor, level: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Rows [B,H,count] that stand for all N of `log_weight` [B,H,N], and the log weights they then have.

    The network trusts few pixels, so an even draw would leave it a dozen, and an answer that changes with
    the draw. These are drawn by weight, at even steps through the order of `level` [B,N].
    """
    order = level.argsort(1)[:, None].expand_as(log_weight)
    log_chance = log_weight.detach() * DRAWN_BY_WEIGHT
    total = log_chance.softmax(2).gather(2, order).cumsum(2)
    steps = (torch.arange(count, device=total.device) + 0.5) / count * total[..., -1:]
    rows = order.gather(2, torch.searchsorted(total, steps).clamp(max=order.shape[2] - 1))
    return rows, (log_weight - log_chance).gather(2, rows)


def average_alike(cues: Tensor, values: Tensor, log_weight: Tensor, keys: int) -> Tensor:
    """For each point, the mean of all `values` [B,H,N,C], by `log_weight` [B,H,N] and Gaussian likeness.

    `cues` [B,H,N,E] start with the brightness. `keys` groups of like points stand for all N.
    """
    members, width = max(1, min(GROUP_SIZE, cues.shape[2] // keys)), values.shape[3]
    rows, log_weight = drawn(log_weight, cues[:, 0, :, 0], keys * members)
    some = rows_of(cues, rows)
    centres = some[:, :, members // 2 :: members].detach()
    group = (some.detach() @ centres.mT - centres.square().sum(3)[:, :, None] / 2).argmax(3, keepdim=True)
    share = log_weight.softmax(2)[..., None]
    terms = torch.cat([some * share, rows_of(values, rows) * share, share], 3)
    sums = torch.zeros_like(terms[:, :, :keys]).scatter_add(2, group.expand_as(terms), terms)
    weight = sums[..., -1:] + 1e-30  # a point drawn twice can leave a group empty
    key, value = (sums[..., :-1] / weight).split([cues.shape[3], width], 3)

    bias = weight.log() - key.square().sum(3, keepdim=True) / 2  # makes a dot product of the distance
    value = pad(value, (0, key.shape[3] + 1 - width))  # the fused kernel wants equal widths
    query, key = pad(cues, (0, 1), value=1), torch.cat([key, bias], 3)
    return scaled_dot_product_attention(query, key, value, scale=1)[..., :width]


class MaterialPooling(nn.Module):
    """Averages each pixel with pixels from all views that look like the same material.

    Real objects are made of few materials, so what differs within one is mostly light. One head
    starts out local and the others global; all learn what makes two pixels alike. With `by_hue` they
    start out nearly blind to brightness, and so reach across the edge of a shadow or a reflection.
    """

    SIZE = 16

    def __init__(self, width: int, heads: int, by_hue: bool = False) -> None:
        super().__init__()
        self.heads, self.width_out = heads, heads * self.SIZE
        self.embed = nn.Linear(width, heads * (self.SIZE - 7))
        self.confidence = zeroed(nn.Linear(width, heads))
        self.value = nn.Linear(width, heads * (self.SIZE - 4))
        scales = [[2.0, 8, 8, 4, 4, 4], [1.2, 8, 8, 0.5, 0.5, 0.5]] + [[0.4, 3, 3, 1, 1, 1]] * (heads - 2)
        if by_hue:
            scales = [[0.3, *row[1:]] for row in scales]
        self.log_scale = nn.Parameter(torch.tensor(scales).log() / 4)

    def forward(
        self, features: Tensor, log_albedo: Tensor, position: Tensor, keys: int, power: Tensor | float = 1
    ) -> Tensor:
        """[B,N,heads,SIZE]: the pooled albedo's offset from the pixel's, its spread, and features.

        The pixels' weights are raised to `power`.
        """
        grey = log_albedo.mean(2, keepdim=True)
        scaled = likeness_cues(log_albedo, position)[:, None] * (4 * self.log_scale).exp()[:, None]
        embedding = torch.cat([scaled, self._heads(self.embed(features))], 3)

        moments = torch.cat([log_albedo, grey.square()], 2)[:, None].expand(-1, self.heads, -1, -1)
        values = torch.cat([moments, self._heads(self.value(features))], 3)
        pooled = average_alike(embedding, values, self.confidence(features).mT * power, keys).transpose(1, 2)
        mean, square, rest = pooled.split([3, 1, self.SIZE - 4], 3)
        spread = ((square - mean.mean(3, keepdim=True).square()).clamp(min=0) + 0.01).sqrt()
        return torch.cat([mean - log_albedo[:, :, None], spread, rest], 3)

    def _heads(self, values: Tensor) -> Tensor:
        return values.unflatten(2, (self.heads, -1)).transpose(1, 2)


class LightRefit(nn.Module):
    """Keeps the part of a log shading guess that geometry can explain.

    It is a ridge regression on a basis of light shares and smooth functions of the normal, in
    which the network chooses the pixels to trust.
    """

    MOST_POINTS = 8192

    def __init__(self, width: int) -> None:
        super().__init__()
        self.trust = zeroed(nn.Linear(width, 1))
        self.log_ridge = nn.Parameter(torch.tensor(-1.8))

    def forward(self, features: Tensor, basis: Tensor, guess: Tensor, power: Tensor | float = 1) -> Tensor:
        trust, known, wanted = self.trust(features).mT * power, basis, guess
        if basis.shape[1] > self.MOST_POINTS:
            rows, trust = drawn(trust, guess.mean(2), self.MOST_POINTS)
            known, wanted = rows_of(basis, rows[:, 0]), rows_of(guess, rows[:, 0])
        weighted = known.mT * trust.softmax(2)
        ridge = (4 * self.log_ridge).exp() + 1e-5
        gram = weighted @ known + ridge * torch.eye(basis.shape[2], device=basis.device)
        return basis @ torch.linalg.solve_ex(gram, weighted @ wanted)[0]

"""Layers that judge whole parts of an object.

Light, gloss and metal show in how a part's colour varies with its shape, which no one pixel can tell.
A part is whatever is near one of the first pixels and like it in colour.
"""

import torch
from torch import Tensor, nn

from .layers import Attention, zeroed
from .pooling import likeness_cues

WIDTH, MOST_POINTS = 96, 4096


class Parts(nn.Module):
    def __init__(self, seen: int, summary: int, parts: int) -> None:
        super().__init__()
        self.parts = parts
        self.log_scale = nn.Parameter(torch.tensor([1.5, 8, 8, 2.5, 2.5, 2.5]).log() / 4)
        self.own = nn.Linear(seen, WIDTH)
        self.evidence = nn.Sequential(nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU())
        self.whole = nn.Sequential(nn.LayerNorm(summary), nn.Linear(summary, WIDTH))
        self.token = nn.Linear(2 * WIDTH + 6, WIDTH)
        self.together = nn.Sequential(Attention(WIDTH, 3), Attention(WIDTH, 3), nn.LayerNorm(WIDTH))

    def tokens(self, columns: list[Tensor], summary: Tensor, cues: Tensor) -> Tensor:
        """[B,parts,WIDTH], from what is known of each pixel [B,N,C], and its `likeness_cues`."""
        some = slice(MOST_POINTS)
        members = self.shares(cues[:, : self.parts], cues[:, some])
        evidence = self.evidence(self.own(torch.cat([column[:, some] for column in columns], 2)))
        mean, square = (members @ torch.cat([evidence, evidence.square()], 2)).chunk(2, 2)
        spread = ((square - mean.square()).clamp(min=0) + 1e-3).sqrt()
        tokens = self.token(torch.cat([mean, spread, cues[:, : self.parts]], 2))
        return self.together(tokens + 0.3 * self.whole(summary)[:, None])

    def shares(self, cues: Tensor, among: Tensor) -> Tensor:
        """Weights [B,N,M] by Gaussian likeness, which add up to 1 for each of the N `cues`."""
        scale = (4 * self.log_scale).exp()
        among = among * scale
        return torch.baddbmm(among.square().sum(2)[:, None], cues * scale, among.mT, beta=-0.5).softmax(2)


class PartRound(Parts):
    """Tells each pixel what was found of the parts that are like it."""

    def __init__(self, width: int, seen: int, summary: int, parts: int) -> None:
        super().__init__(seen, summary, parts)
        self.norm, self.found = nn.LayerNorm(width), nn.Linear(WIDTH, width)
        self.mix, self.update = nn.Linear(width + 6, width), zeroed(nn.Linear(width, width))

    def forward(
        self, features: Tensor, columns: list[Tensor], summary: Tensor, log_albedo: Tensor, place: Tensor
    ) -> Tensor:
        normed, cues = self.norm(features), likeness_cues(log_albedo, place).detach()
        centres = cues[:, : self.parts]
        shares, tokens = self.shares(cues, centres), self.tokens([normed, *columns], summary, cues)
        unlike = (shares @ centres - cues).abs() * 4  # a small part may have no token of its own
        mixed = self.mix(torch.cat([normed, unlike], 2)) + shares @ self.found(tokens)
        return features + self.update(mixed.relu_())


class UnlitHead(Parts):
    """Tells a texture that is an albedo already from one that has light in it."""

    def __init__(self, seen: int, summary: int, parts: int) -> None:
        super().__init__(seen, summary, parts)
        self.verdict = zeroed(nn.Linear(WIDTH, 1))

    def forward(self, columns: list[Tensor], summary: Tensor, log_albedo: Tensor, place: Tensor) -> Tensor:
        """The log odds [B,1,1] of no lighting. It passes no gradient back, so it costs the maps nothing."""
        cues = likeness_cues(log_albedo, place).detach()
        tokens = self.tokens([column.detach() for column in columns], summary.detach(), cues)
        return self.verdict(tokens.mean(1, keepdim=True)) * 3 - 3

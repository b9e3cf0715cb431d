"""Tells a texture that is an albedo already from one that has light in it."""

import torch
from torch import Tensor, nn

from .layers import Attention, likeness_cues, zeroed

WIDTH, MOST_POINTS = 96, 4096


class UnlitHead(nn.Module):
    """Light shows in how a whole part's colour varies with its shape, which no one pixel can tell.

    A part is whatever is near one of the first pixels and like it in colour.
    """

    def __init__(self, width: int, summary: int, parts: int) -> None:
        super().__init__()
        self.parts = parts
        self.log_scale = nn.Parameter(torch.tensor([1.5, 8, 8, 2.5, 2.5, 2.5]).log() / 4)
        self.own = nn.Linear(width, WIDTH)
        self.evidence = nn.Sequential(nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU())
        self.whole = nn.Sequential(nn.LayerNorm(summary), nn.Linear(summary, WIDTH))
        self.token = nn.Linear(2 * WIDTH + 6, WIDTH)
        self.together = nn.Sequential(Attention(WIDTH, 3), Attention(WIDTH, 3), nn.LayerNorm(WIDTH))
        self.verdict = zeroed(nn.Linear(WIDTH, 1))

    def forward(self, columns: list[Tensor], summary: Tensor, log_albedo: Tensor, place: Tensor) -> Tensor:
        """The log odds [B,1,1] of no lighting, from what is known of each pixel [B,N,C].

        It passes no gradient back, so learning this costs the maps nothing.
        """
        some = slice(MOST_POINTS)
        cues = likeness_cues(log_albedo[:, some], place[:, some]).detach()
        scaled = cues * (4 * self.log_scale).exp()
        members = (scaled[:, : self.parts] @ scaled.mT - scaled.square().sum(2)[:, None] / 2).softmax(2)
        evidence = self.evidence(self.own(torch.cat([column[:, some] for column in columns], 2).detach()))
        mean, square = (members @ torch.cat([evidence, evidence.square()], 2)).chunk(2, 2)
        spread = ((square - mean.square()).clamp(min=0) + 1e-3).sqrt()
        tokens = self.token(torch.cat([mean, spread, cues[:, : self.parts]], 2))
        tokens = self.together(tokens + 0.3 * self.whole(summary.detach())[:, None])
        return self.verdict(tokens.mean(1, keepdim=True)) * 3 - 3

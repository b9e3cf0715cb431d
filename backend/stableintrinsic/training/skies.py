"""The skies that samples are lit by: photographed ones, varied and blended, and generated lamps."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..lighting.sky import SKY_ROWS, Sky, sky_texels
from .dice import Dice

VARIATIONS, LEAST_LAMP_SKIES, SPOTLIGHTS = 4, 40, 40


class Skies:
    def __init__(self, photographed: Tensor, device: torch.device) -> None:
        rng = np.random.default_rng(0)
        varied = [_varied(sky, rng) for sky in photographed for _ in range(VARIATIONS)]
        lamps = [_lamps(rng) for _ in range(max(LEAST_LAMP_SKIES, len(varied) // 2))]
        spotlights = [_spotlight(rng) for _ in range(SPOTLIGHTS)]
        radiance = torch.stack([torch.ones_like(lamps[0]), *varied, *lamps, *spotlights]).to(device)
        levels = Sky.from_radiance(radiance / radiance.mean((1, 2, 3), keepdim=True)).levels
        self.levels, self.spotlights = levels[:-SPOTLIGHTS], levels[-SPOTLIGHTS:]

    def draw(self, views: int, relit: np.ndarray, dice: Dice) -> Sky:
        """Skies [B,V]. They are the same in all views, but for `relit` objects: turned, or wholly new."""
        rng, size = dice.rng, (dice.count, views)
        anew = relit & dice.which(0.3)

        def by_view(values: np.ndarray, differs: np.ndarray) -> Tensor:
            return dice.put(np.where(differs[:, None], values, values[:, :1]))

        def one(even: float) -> Tensor:
            number = rng.integers(1, len(self.levels), size) * (rng.random(size) >= even)
            turn = by_view(rng.integers(2 * SKY_ROWS, size=size), relit)
            return Sky(self.levels[by_view(number, anew)]).turned(turn).levels

        second = by_view(rng.uniform(0, 0.7, size) * (rng.random(size) < 0.3), anew)
        return Sky(one(0.01).lerp(one(0.3), second[..., None, None, None, None]))

    def spotlit(self, sky: Sky, eye: Tensor, which: np.ndarray, dice: Dice) -> Sky:
        """With the skies of `which` objects replaced by one lamp, on about the side of their `eye` [B,3]."""
        if not which.any():
            return sky
        azimuth = torch.atan2(eye[:, 1], eye[:, 0]) + dice.normal(0.8, 1)[:, 0]
        lamp = Sky(self.spotlights[dice.put(dice.rng.integers(SPOTLIGHTS, size=dice.count))])
        levels = lamp.turned((azimuth * SKY_ROWS / math.pi).long()).levels[:, None]
        return Sky(sky.levels.lerp(levels, dice.each(which)[..., None, None, None]))


def _varied(sky: Tensor, rng: np.random.Generator) -> Tensor:
    grey = sky.mean(2, keepdim=True) + 1e-6
    varied = grey ** rng.uniform(0.8, 1.15) * (sky / grey + 1e-6) ** rng.uniform(0.6, 1.3)
    return varied.flip(1) if rng.random() < 0.5 else varied


def _lamps(rng: np.random.Generator) -> Tensor:
    """A sky of one to four lamps or windows in a room that is dim or dark."""
    texels, solid_angle = sky_texels()
    room = rng.uniform(0.1, 0.9) ** 2 / (4 * math.pi)
    radiance = (1 + texels[:, 2:] * rng.uniform(0, 0.9)).repeat(1, 3) * room
    for _ in range(rng.integers(1, 5)):
        way = normalize(torch.tensor([*rng.normal(size=2), rng.uniform(-0.1, 1.5)]).float(), dim=0)
        disc = (texels @ way > math.cos(rng.uniform(0.08, 0.6))).float()
        warmth = torch.tensor([1, 0, -1.2]).mul(rng.normal(0, 0.15)).exp()
        radiance += disc[:, None] / (disc @ solid_angle) * warmth * rng.uniform(0.2, 1)
    return radiance.view(SKY_ROWS, -1, 3)


def _spotlight(rng: np.random.Generator) -> Tensor:
    """One small lamp towards +X in a dark room: its shadows are hard and deep."""
    (texels, solid_angle), height = sky_texels(), rng.uniform(0.1, 1.1)
    way = torch.tensor([math.cos(height), 0, math.sin(height)])
    disc = (texels @ way > math.cos(rng.uniform(0.08, 0.2))).float()
    room = math.exp(rng.uniform(-3.5, -0.5)) / (4 * math.pi)
    return (disc / (disc @ solid_angle) + room).view(SKY_ROWS, -1, 1).repeat(1, 1, 3)

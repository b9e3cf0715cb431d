"""Single pictures with all their true maps, from the data engine."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch

from ...judging.modalities import readings
from ...judging.pictures import Picture
from ...models.interface import Estimate
from ..batches import Data, Sources
from ..recipe import Recipe
from ..samples import Truth
from ..scenes import Mix
from ..validation import CLEAN

_MIX = replace(Mix(), baked=0, unlit=0, one_view=0, repainted=0.6, background=0.4, captured=0.15)


class Renders:
    """Each depends only on its number, and is made when it is first wanted."""

    def __init__(self, sources: Sources, view_px: int, shapes: int, device: torch.device) -> None:
        self._recipe = Recipe(views=1, view_px=view_px, staged_views=4, shapes=shapes, mix=_MIX)
        self._sources, self._device = sources, device
        self.made: dict[tuple[bool, int], Picture] = {}

    def picture(self, number: int, held: bool = False) -> Picture:
        """`held` ones show objects that training never sees, in their own paint and with no background."""
        if (held, number) not in self.made:
            data, rng = self._data, np.random.default_rng([number, held])
            photos = [shots for shots in data.held_captured if not shots.baked]
            subjects = photos if photos and number % 2 else data.held_staged
            chosen = [subjects[number // 2 % len(subjects)]] if held else data.draw(0, 1, rng)
            samples = data.samples(chosen, CLEAN if held else _MIX, rng)
            mask = samples.scene.mask[0, 0].cpu()
            colour, maps = (
                values[0].cpu()[mask.flatten()] for values in (samples.scene.colour, samples.truth)
            )
            truth = Truth.unpack(maps)
            found = readings(colour, Estimate(*vars(truth).values()), truth.metallic)
            self.made[held, number] = Picture(mask, colour, found)
        return self.made[held, number]

    @cached_property
    def _data(self) -> Data:
        return Data(self._recipe, self._sources, self._device)

"""Hands `compact` its batches. On a processor, making one costs more than learning from it, so each can
be used several times, and be made ahead by other processes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch.utils.data import DataLoader, Dataset

from ..errors import UserError
from ..models.compact import Compact
from ..parallel import using_threads
from .batches import Batch, Data, Sources
from .recipe import Recipe

REUSED_AFTER = 30
"""How many new batches come between two uses of one."""


@dataclass
class Batches(Dataset):
    recipe: Recipe
    sources: Sources
    device: torch.device
    first: int  # the lowest number that will be asked for
    guide: Compact  # makes the first estimates, for the second light fits
    parts: range
    threads: int  # its share of all the cores

    @cached_property
    def data(self) -> Data:
        return Data(self.recipe, self.sources, self.device, self.first)

    @cached_property
    def _stocked(self) -> Data:
        """The learner waits for the first objects, so they are cast on its cores too."""
        with using_threads(self.threads):
            _ = self.data.pool.at(self.first), self.data.captured
        return self.data

    def __getitem__(self, number: int) -> dict[int, Batch] | UserError:
        try:
            return {part: self._stocked.numbered(number, part, self.guide) for part in self.parts}
        except UserError as error:  # raised in a worker, its message would become a traceback
            return error


class Feed:
    def __init__(
        self, recipe: Recipe, sources: Sources, device: torch.device, guide: Compact, step: int, parts: range
    ) -> None:
        self.reuse, ahead = recipe.reuse, recipe.workers if device.type == "cpu" else 0
        self._next, self._kept = self._oldest(step), dict[int, dict[int, Batch]]()
        own = replace(recipe, workers=0) if ahead else recipe
        threads = (torch.get_num_threads() + ahead) // max(ahead, 1)
        batches = Batches(own, sources, device, self._next, guide, parts, threads)
        numbers = range(self._next, 2**62)
        self._coming: Iterator[dict[int, Batch] | UserError] = map(batches.__getitem__, numbers)
        if ahead:
            options: dict = {"multiprocessing_context": "spawn", "prefetch_factor": 24 // ahead + 1}
            self._coming = iter(DataLoader(batches, None, sampler=numbers, num_workers=ahead, **options))
        self.data, self._shared = batches.data, bool(ahead)
        _ = self.data.held_captured  # a bad one should not wait for the first report

    def at(self, step: int, part: int) -> Batch:
        """Steps must not go back."""
        newest, turn = divmod(step, self.reuse)
        while self._next <= newest:
            if isinstance(made := next(self._coming), UserError):
                raise made
            self._kept[self._next] = {n: each.copied() for n, each in made.items()} if self._shared else made
            self._kept.pop(self._oldest(step) - 1, None)
            self._next += 1
        return self._kept[(newest - turn * REUSED_AFTER) % (newest + 1)][part]

    def _oldest(self, step: int) -> int:
        return max(0, step // self.reuse - (self.reuse - 1) * REUSED_AFTER)

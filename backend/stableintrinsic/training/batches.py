"""Batches for `compact`. Each depends only on its number, so resuming changes none."""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..datasets.readers import find_captures
from ..errors import UserError
from ..models.features import Inputs, prepare
from ..models.interface import Estimate
from ..parallel import thread_map_alone
from ..tensors import rows_of
from .assets import Assets
from .captures import captured_scene, load_capture, object_name
from .dice import Dice
from .filters import neighbours
from .fitting import fitted_views
from .pack import read_pack
from .painting import Painter
from .recipe import Recipe
from .relighting import Relighter
from .samples import Samples, Truth, make_samples
from .scenes import Mix, Scene
from .shapes import random_shape
from .shots import Shots, laid_out
from .skies import Skies
from .staging import PATCHES, seeded_by, stage
from .supply import HELD_SHAPES, Pool, Variations, numbered

SPOTLIT_ALONE = 6
"""How many times as often single photos are spotlit. Other views would show mostly the dark side."""


@dataclass(frozen=True)
class Sources:
    pack: Path | None = None  # without one there are only generated shapes under generated lamps
    captures: Path | None = None
    validation: Path | None = None
    datasets: Sequence[str] = ()  # for the paper's recipes: each KIND=FOLDER
    training_list: Path | None = None
    photos: Path | None = None  # for ReasonX
    trust_remote_code: bool = False  # whether its judge may run code from the hub


@dataclass(frozen=True)
class Batch:
    inputs: Inputs
    truth: Truth
    colour: Tensor

    def copied(self) -> "Batch":
        truth = Truth(*(values.clone() for values in vars(self.truth).values()))
        return Batch(self.inputs.changed(Tensor.clone), truth, self.colour.clone())


class Data:
    """An object that the recipe or a validation capture holds out is never trained on in any form."""

    def __init__(self, recipe: Recipe, sources: Sources, device: torch.device, step: int = 0) -> None:
        captures, validation = (
            find_captures(path) if path else [] for path in (sources.captures, sources.validation)
        )
        assets = read_pack(sources.pack) if sources.pack else Assets([], [], torch.zeros(0))
        names = {model.name for model in assets.models} | set(map(object_name, captures))
        held = {name for name in names if zlib.crc32(name.encode()) % recipe.hold_out == 0}
        held |= set(map(object_name, validation))
        used = [model.name for model in assets.models if model.name not in held]
        self.recipe, self.device, self.pool = (
            recipe,
            device,
            Pool(Variations(recipe, sources.pack, used), device, step),
        )
        self.painter = Painter(assets, held, device)
        self.relighter = Relighter(self.painter, Skies(assets.skies, device), device)

        self._load = partial(load_capture, view_px=recipe.view_px)
        self._captures = [path for path in captures if object_name(path) not in held]
        self._held_captures = validation + [path for path in captures if object_name(path) in held]
        self._held_models = [model for model in numbered(assets.models) if model.name in held]
        if not self.pool.variations.originals and not self._captures:
            raise UserError("Nothing is left to train on. Give more objects, or raise shapes or hold_out.")

    # Each is cast when it is first used: a process that makes batches needs other ones than one that scores.
    @cached_property
    def captured(self) -> list[Shots]:
        return self._cast(self._load, self._captures)

    @cached_property
    def held_captured(self) -> list[Shots]:
        return self._cast(self._load, self._held_captures)

    @cached_property
    def held_staged(self) -> list[Shots]:
        return self._cast(
            lambda model: stage(model, self.recipe.view_px, self.recipe.staged_views, seeded_by(model.name)),
            self._held_models or [random_shape(seed) for seed in range(HELD_SHAPES)],
        )

    def _cast(self, make: Callable[..., Shots | None], items: Sequence[object]) -> list[Shots]:
        return [shots.to(self.device) for shots in thread_map_alone(make, items) if shots]

    def draw(self, step: int, count: int, rng: np.random.Generator, scans: bool = True) -> list[Shots]:
        """Things to train on. Captured `scans` are left out only if there is anything else."""
        staged = self.pool.at(step)
        captured = [c for c in self.captured if scans or not c.baked] or self.captured * (not staged)
        share = self.recipe.mix.captured if staged and captured else float(not staged)
        subjects = captured if rng.random() < share else staged  # one kind, so that no tensor changes shape
        return [subjects[index] for index in rng.integers(len(subjects), size=count)]

    def numbered(self, number: int, part: int, model: Callable[[Inputs], Estimate]) -> Batch:
        """A batch to train on. One of single photos has as many objects as others have views."""
        recipe, mix = self.recipe, self.recipe.mix
        rng = np.random.default_rng([recipe.seed, number, part, 1])
        if rng.random() >= mix.one_view:
            subjects = self.draw(number, recipe.objects_per_step, rng)
            return self.batch(subjects, replace(mix, one_view=0), model, rng)
        subjects = self.draw(number, recipe.objects_per_step * recipe.views, rng, scans=False)
        bare = float(rng.random() < mix.no_geometry**0.1)
        lamp = min(mix.spotlit * SPOTLIT_ALONE, 1)
        return self.batch(
            subjects, replace(mix, one_view=1, baked=0, no_geometry=bare, spotlit=lamp), model, rng
        )

    def samples(self, subjects: Sequence[Shots], mix: Mix, rng: np.random.Generator) -> Samples:
        """Those that are yet to be lit come first."""
        views = 1 if mix.one_view == 1 and not mix.baked else self.recipe.views
        scenes, flags = [], []
        for unlit in (True, False):
            if group := [subject for subject in subjects if (subject.baked is None) == unlit]:
                dice = Dice(rng, len(group), self.device)
                baked = dice.which(mix.baked) if unlit else np.array([subject.baked for subject in group])
                one_view = dice.which(mix.one_view) & ~baked
                columns = laid_out(group, views, one_view, dice, PATCHES * unlit)
                scenes.append(
                    self.relighter.light(columns, baked, mix, dice) if unlit else captured_scene(columns)
                )
                flags.append([baked, one_view])
        baked, one_view = np.concatenate(flags, 1)
        return make_samples(
            Scene.join(scenes), baked, one_view, self.painter, mix, Dice(rng, len(subjects), self.device)
        )

    def batch(
        self,
        subjects: Sequence[Shots],
        mix: Mix,
        model: Callable[[Inputs], Estimate],
        rng: np.random.Generator,
    ) -> Batch:
        """The second half of its pixels neighbours the first. `model` is for `fitted_views`."""
        samples, dice = self.samples(subjects, mix, rng), Dice(rng, len(subjects), self.device)
        views = fitted_views(samples, model, mix, dice)
        pairs = math.ceil(self.recipe.pixels / 2 * max(views.mask.shape[1] / self.recipe.views, 1 / 3))
        first, width = dice.pixels(views.mask, pairs), self.recipe.view_px
        steps = dice.put(rng.choice([1, width, 1, width, 2, 2 * width], first.shape[1]))
        chosen = torch.cat([first, neighbours(views.mask, first, steps)], 1)
        inputs = prepare(views, chosen, dice.each(samples.meshed))
        return Batch(inputs, Truth.unpack(rows_of(samples.truth, chosen)), rows_of(views.colour, chosen))

"""Batches for `compact`. Each depends only on its step and the weights, so resuming changes none."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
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

        def cast(make: Callable[..., Shots | None], items: Sequence[object]) -> list[Shots]:
            return [shots.to(device) for shots in thread_map_alone(make, items) if shots]

        load = partial(load_capture, view_px=recipe.view_px)
        self.captured = cast(load, [path for path in captures if object_name(path) not in held])
        self.held_captured = cast(load, validation + [path for path in captures if object_name(path) in held])
        self.held_staged = cast(
            lambda model: stage(model, recipe.view_px, recipe.staged_views, seeded_by(model.name)),
            [model for model in numbered(assets.models) if model.name in held]
            or [random_shape(seed) for seed in range(HELD_SHAPES)],
        )
        if not self.pool.variations.originals and not self.captured:
            raise UserError("Nothing is left to train on. Give more objects, or raise shapes or hold_out.")

    def draw(self, step: int, count: int, rng: np.random.Generator) -> list[Shots]:
        """Things to train on."""
        staged = self.pool.at(step)
        share = self.recipe.mix.captured if staged and self.captured else float(not staged)
        kinds = (self.captured if rng.random() < share else staged for _ in range(count))
        return [subjects[rng.integers(len(subjects))] for subjects in kinds]

    def samples(self, subjects: Sequence[Shots], mix: Mix, rng: np.random.Generator) -> Samples:
        """Those that are yet to be lit come first."""
        scenes, flags = [], []
        for unlit in (True, False):
            if group := [subject for subject in subjects if (subject.baked is None) == unlit]:
                dice = Dice(rng, len(group), self.device)
                baked = dice.which(mix.baked) if unlit else np.array([subject.baked for subject in group])
                one_view = dice.which(mix.one_view) & ~baked
                columns = laid_out(group, self.recipe.views, one_view, dice, PATCHES * unlit)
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
        first, width = dice.pixels(views.mask, self.recipe.pixels // 2), self.recipe.view_px
        steps = dice.put(rng.choice([1, width, 1, width, 2, 2 * width], first.shape[1]))
        chosen = torch.cat([first, neighbours(views.mask, first, steps)], 1)
        inputs = prepare(views, chosen, dice.each(samples.meshed))
        return Batch(inputs, Truth.unpack(rows_of(samples.truth, chosen)), rows_of(views.colour, chosen))

"""Batches for the trainer. Each depends only on its seed and the weights, so resuming changes none."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ..errors import UserError
from ..models.features import Inputs, prepare
from ..models.interface import Estimator, Views
from ..parallel import thread_map_alone
from ..views import refitted
from .assets import SWATCH_PX, Assets
from .captures import Captured, find_captures, load_capture, object_name
from .pack import read_pack
from .painting import Painter
from .recipe import Recipe
from .relighting import Relighter
from .samples import Truth, make_sample
from .scenes import Mix, pick_views
from .shapes import random_shape
from .staging import Staged, stage

Subject = Staged | Captured
Kind = TypeVar("Kind", Staged, Captured)


@dataclass(frozen=True)
class Sources:
    pack: Path | None = None  # without one there are only generated shapes under generated lamps
    captures: Path | None = None
    validation: Path | None = None


@dataclass(frozen=True)
class Batch:
    inputs: Inputs
    truth: Truth
    colour: Tensor


class Data:
    """An object that the recipe or a validation capture holds out is never trained on in any form."""

    def __init__(self, recipe: Recipe, sources: Sources, device: torch.device) -> None:
        captures, validation = (
            find_captures(path) if path else [] for path in (sources.captures, sources.validation)
        )
        bare = Assets([], np.zeros((0, SWATCH_PX, SWATCH_PX, 9), np.uint8), torch.zeros(0))
        assets = read_pack(sources.pack) if sources.pack else bare
        self.recipe, self.device, self.painter = recipe, device, Painter(assets.swatches, device)
        self.relighter = Relighter(self.painter, assets.skies, device)
        named = set(map(object_name, validation))

        def is_held(name: str) -> bool:
            return name in named or zlib.crc32(name.encode()) % recipe.hold_out == 0

        validation += [path for path in captures if is_held(object_name(path))]
        load = partial(load_capture, view_px=recipe.view_px)
        self.captured = _cast(load, [path for path in captures if not is_held(object_name(path))])
        self.held_captured = _cast(load, validation)

        shapes = [random_shape(seed) for seed in range(recipe.shapes + 2)]
        put_on_stage = partial(stage, view_px=recipe.view_px, views=recipe.staged_views)
        self.staged = _cast(
            put_on_stage, [model for model in assets.models if not is_held(model.name)] + shapes[2:]
        )
        self.held_staged = _cast(
            put_on_stage, [model for model in assets.models if is_held(model.name)] or shapes[:2]
        )
        if not self.staged and not self.captured:
            raise UserError("Nothing is left to train on. Give more objects, or raise shapes or hold_out.")

    def draw(self, rng: np.random.Generator) -> Subject:
        """Something to train on."""
        from_cycles = self.captured and (not self.staged or rng.random() < self.recipe.mix.captured)
        subjects = self.captured if from_cycles else self.staged
        return subjects[rng.integers(len(subjects))]

    def sample(self, subject: Subject, mix: Mix, rng: np.random.Generator) -> tuple[Views, Truth]:
        chosen = pick_views(len(subject.shots), self.recipe.views, rng.random() < mix.one_view, rng)
        if isinstance(subject, Staged):
            scene = self.relighter.light(subject, [subject.shots[index] for index in chosen], mix, rng)
        else:
            scene = Captured.join([subject.shots[index] for index in chosen], self.device)
        return make_sample(scene, self.painter, mix, rng)

    def batch(
        self, subjects: Sequence[Subject], mix: Mix, model: Estimator, rng: np.random.Generator
    ) -> Batch:
        """`model` makes the first estimate, for the samples whose light is fitted again as it is in use."""
        inputs, truths, colours = [], [], []
        for subject in subjects:
            views, truth = self.sample(subject, mix, rng)
            if rng.random() < mix.refitted:
                views = refitted(model, views)
            chosen = _neighbour_pairs(views.mask, self.recipe.pixels // 2, rng)
            inputs.append(prepare(views, chosen))
            truths.append([values[chosen] for values in vars(truth).values()])
            colours.append(views.colour[chosen])
        truth = Truth(*(torch.stack(column) for column in zip(*truths, strict=True)))
        return Batch(Inputs.join(inputs), truth, torch.stack(colours))


def _cast(make: Callable[..., Kind], items: Sequence[object]) -> list[Kind]:
    """Make each item ready, and leave out those that no camera sees."""
    with tqdm(total=len(items), desc="Casting rays", unit="object", disable=None if items else True) as bar:

        def work(item: object) -> Kind:
            made = make(item)
            bar.update()
            return made

        return [made for made in thread_map_alone(work, items) if made.shots]


def _neighbour_pairs(mask: Tensor, pairs: int, rng: np.random.Generator) -> Tensor:
    """Random masked pixels, then a neighbour of each (itself, where that is background)."""
    flat = mask.flatten()
    pixel = flat.nonzero()[:, 0]
    first = torch.from_numpy(rng.integers(len(pixel), size=pairs)).to(mask.device)
    steps = np.array([1, mask.shape[2], 1, mask.shape[2], 2, 2 * mask.shape[2]])
    beside = (pixel[first] + torch.from_numpy(rng.choice(steps, pairs)).to(mask.device)) % len(flat)
    return torch.cat([first, torch.where(flat[beside], flat.cumsum(0)[beside] - 1, first)])

"""The objects to train on. Worker processes keep casting new variations of them while a GPU trains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.nn.functional import normalize
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from ..geometry.surface import bounding_sphere
from ..parallel import spans, thread_map_alone
from .assets import Model
from .pack import read_pack
from .recipe import Recipe
from .shapes import random_shape
from .shots import Shots
from .staging import seeded_by, stage

HELD_SHAPES, CAST_AT_ONCE = 2, 32


def numbered(models: list[Model]) -> list[Model]:
    """The models, with their faces naming a texture by its place among those of all the models."""
    starts = np.cumsum([0] + [len(model.textures) for model in models]).tolist()
    return [
        replace(m, face_texture=m.face_texture + n, textures=[]) for m, n in zip(models, starts, strict=False)
    ]


@dataclass
class Variations(Dataset):
    """An endless list: every object as it is, then round after round of them stretched, tipped and joined."""

    recipe: Recipe
    pack: Path | None
    names: Sequence[str]  # of the pack's objects to use

    @cached_property
    def models(self) -> list[Model]:
        """Each worker reads the pack itself, which is quicker than being sent it."""
        models = numbered(read_pack(self.pack).models) if self.pack else []
        return [model for model in models if model.name in self.names]

    @property
    def originals(self) -> int:
        return len(self.names) + self.recipe.shapes

    def __getitem__(self, index: int) -> Shots | None:
        rng, (lap, place) = seeded_by("variation", index), divmod(index, self.originals)
        place = int(seeded_by("order", lap).permutation(self.originals)[place])
        model = self.models[place] if place < len(self.names) else random_shape(HELD_SHAPES + index)
        if lap:
            model = _varied(model, self.models, rng)
        return stage(model, self.recipe.view_px, self.recipe.staged_views, rng)


class Pool:
    """The latest variations. Which they are depends only on the step, so a run resumes with the same."""

    def __init__(self, variations: Variations, device: torch.device, step: int) -> None:
        self.variations, self.device, self.step = variations, device, step
        self._staged: dict[int, Shots | None] = {}
        recipe, wanted = variations.recipe, self._wanted()
        if recipe.workers:
            indices = range(wanted.start, 2**62 if recipe.restaged else wanted.stop)
            options: dict = {"multiprocessing_context": "spawn", "prefetch_factor": 6}
            options["pin_memory"] = device.type == "cuda"
            self._coming = iter(
                DataLoader(variations, None, sampler=indices, num_workers=recipe.workers, **options)
            )

    def at(self, step: int) -> list[Shots]:
        """Steps must not go back."""
        self.step = step
        wanted = self._wanted()
        missing = range(max(self._staged, default=wanted.start - 1) + 1, wanted.stop)
        shown = tqdm(missing, "Casting rays", unit="object", disable=None if len(missing) > 9 else True)
        for index, shots in zip(shown, self._cast(missing), strict=True):
            self._staged[index] = shots and shots.to(self.device)
        self._staged = {index: self._staged[index] for index in wanted}
        return [shots for shots in self._staged.values() if shots]

    def _cast(self, indices: range) -> Iterator[Shots | None]:
        if self.variations.recipe.workers:
            yield from islice(self._coming, len(indices))
        else:
            _ = self.variations.models  # now, or each thread would read the pack
            for span in spans(len(indices), CAST_AT_ONCE):
                yield from thread_map_alone(self.variations.__getitem__, indices[span])

    def _wanted(self) -> range:
        recipe, originals = self.variations.recipe, self.variations.originals
        end = originals + int(self.step * recipe.restaged) if originals else 0
        return range(max(0, end - max(recipe.pool, originals)), end)


def _varied(model: Model, others: list[Model], rng: np.random.Generator) -> Model:
    model = _posed(model, rng)
    if others and rng.random() < 0.25:
        other, count = _posed(others[rng.integers(len(others))], rng), len(model.vertices)
        moved = other.vertices * rng.uniform(0.3, 0.8) + model.vertices[rng.integers(count)]
        other = replace(other, vertices=moved, faces=other.faces + count)
        columns = ("vertices", "normals", "uv", "faces", "face_texture")
        model = replace(model, **{key: torch.cat([vars(model)[key], vars(other)[key]]) for key in columns})  # type: ignore[arg-type]
    centre, radius = bounding_sphere(model.vertices)
    return replace(model, vertices=(model.vertices - centre) / radius)


def _posed(model: Model, rng: np.random.Generator) -> Model:
    """Stretched towards a compact shape, mirrored, turned, and sometimes tipped over."""
    extent = (model.vertices.amax(0) - model.vertices.amin(0)).numpy() + 0.1
    stretch = np.exp(rng.normal(0, 0.18, 3)) * extent ** -rng.uniform(0, 0.5) * [rng.choice([-1, 1]), 1, 1]
    turn = Rotation.from_euler("z", rng.uniform(0, 360), degrees=True)
    if rng.random() < 0.25:
        turn = Rotation.from_quat(rng.normal(size=4))
    matrix = torch.tensor(turn.as_matrix() * stretch).float()
    vertices = model.vertices @ matrix.T
    normals = normalize(model.normals @ matrix.inverse(), dim=1)
    return replace(model, vertices=vertices / vertices.norm(dim=1).max(), normals=normals)

"""Scores a model on held-out objects. The samples ignore the recipe's mix, so that runs can be compared."""

from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np
import torch

from ..models.compact import Compact
from ..parallel import spans
from .batches import Data
from .losses import figures
from .scenes import Mix
from .shots import Shots

CLEAN = replace(Mix(**{field.name: 0 for field in fields(Mix)}), refitted=1)
MESSY = replace(
    CLEAN, uneven=0.6, jpeg=0.6, one_view=0.1, background=0.3, rough_geometry=0.5, coarse_geometry=0.6
)


def validate(model: Compact, data: Data) -> dict[str, float]:
    """Figures without a prefix are of our own shader's samples; the others are of captures."""
    staged = [data.held_staged[n % len(data.held_staged)] for n in range(data.recipe.validation_samples)]
    scans, photos = ([c for c in data.held_captured if c.baked == baked] for baked in (True, False))
    sets: dict[str, tuple[Sequence[Shots], Mix]] = {
        "": (staged, Mix(refitted=1, repainted=0)),
        "scan_": (scans, CLEAN),
        "photos_": (photos, CLEAN),
        "images_": (photos, replace(CLEAN, no_geometry=1)),
        "messy_": (scans[::2] + photos[1::2], MESSY),
    }
    return {
        prefix + key: value
        for prefix, (subjects, mix) in sets.items()
        if subjects
        for key, value in score(model, data, subjects, mix).items()
    }


@torch.no_grad()
def score(model: Compact, data: Data, subjects: Sequence[Shots], mix: Mix) -> dict[str, float]:
    groups = [subjects[span] for span in spans(len(subjects), data.recipe.objects_per_step)]
    batches = (data.batch(group, mix, model, np.random.default_rng(n)) for n, group in enumerate(groups))
    rows = [figures(model(batch.inputs), batch.truth, batch.colour) for batch in batches]
    return {
        key: float(np.average([row[key] for row in rows], weights=list(map(len, groups)))) for key in rows[0]
    }

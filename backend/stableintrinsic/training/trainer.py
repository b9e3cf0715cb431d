"""Runs a recipe."""

import math
import time
from pathlib import Path

from accelerate import Accelerator

from ..errors import UserError
from .batches import Sources
from .compact_task import CompactTask
from .loop import Run
from .recipe import Recipe


def train(recipe: Recipe, folder: Path, sources: Sources, stop_minutes: float = math.inf) -> bool:
    """Train into `folder` for at most `stop_minutes`, and say whether the recipe is finished."""
    deadline, accelerator = time.monotonic() + stop_minutes * 60, Accelerator()
    if not (folder / "state.pt").exists() and (folder / "model.safetensors").exists():
        raise UserError(f"{folder} holds a model that is not a run to resume. Train into another folder.")
    return Run(CompactTask(recipe, sources, accelerator.device), accelerator, folder).train(deadline)

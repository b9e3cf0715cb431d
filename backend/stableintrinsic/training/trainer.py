"""Runs a recipe."""

import math
import time
from pathlib import Path

from accelerate import Accelerator

from ..catalogue import PIPELINE_INDEX
from ..device import best_device
from ..errors import UserError
from .batches import Sources
from .compact_task import CompactTask
from .loop import Run
from .paper.recipes import PaperRecipe
from .recipe import Recipe


def train(
    recipe: Recipe | PaperRecipe, folder: Path, sources: Sources, stop_minutes: float = math.inf
) -> bool:
    """Train into `folder` for at most `stop_minutes`, and say whether the recipe is finished."""
    deadline = time.monotonic() + stop_minutes * 60
    accelerator = Accelerator(
        mixed_precision="no", cpu=best_device() == "cpu"
    )  # the recipe sets the precision
    accelerator.gradient_accumulation_steps = 1
    has_compact, has_stages = (
        (folder / "model.safetensors").exists(),
        any(folder.glob(f"[0-9]-*/{PIPELINE_INDEX}")),
    )
    if isinstance(recipe, PaperRecipe):
        foreign = has_compact
    else:
        foreign = has_stages or (has_compact and not (folder / "state.pt").exists())
    if foreign or (folder / PIPELINE_INDEX).exists():
        raise UserError(f"{folder} holds a model that is not a run to resume. Train into another folder.")

    if isinstance(recipe, PaperRecipe):
        if sources.captures or sources.validation:
            raise UserError(
                "This recipe takes its data from --dataset, which may also name a folder of captures."
            )
        from .paper.stages import train_stages  # `compact` trains without diffusers

        return train_stages(recipe, folder, sources, accelerator, deadline)
    if sources.datasets:
        raise UserError("--dataset is for the paper's recipes. Give this one --data or --captures.")
    return Run(CompactTask(recipe, sources, accelerator.device), accelerator, folder).train(deadline)

"""Runs a recipe."""

import math
import time
from pathlib import Path

import torch
from accelerate import Accelerator

from ..catalogue import PIPELINE_INDEX
from ..device import best_device
from ..errors import UserError
from ..parallel import using_threads
from .batches import Sources
from .compact_task import CompactTask
from .loop import Run
from .paper.recipes import PaperRecipe
from .reasonx.recipes import ReasonxRecipe
from .reasonx.stages import train_reasonx
from .recipe_files import AnyRecipe


def train(recipe: AnyRecipe, folder: Path, sources: Sources, stop_minutes: float = math.inf) -> bool:
    """Train into `folder` for at most `stop_minutes`, and say whether the recipe is finished."""
    deadline = time.monotonic() + stop_minutes * 60
    accelerator = Accelerator(
        mixed_precision="no", cpu=best_device() == "cpu"
    )  # the recipe sets the precision
    accelerator.gradient_accumulation_steps = 1
    _check(recipe, folder, sources)
    if isinstance(recipe, PaperRecipe):
        from .paper.stages import train_stages  # `compact` trains without diffusers

        return train_stages(recipe, folder, sources, accelerator, deadline)
    if isinstance(recipe, ReasonxRecipe):
        return train_reasonx(recipe, folder, sources, accelerator, deadline)
    with using_threads(torch.get_num_threads() - recipe.workers):
        return Run(CompactTask(recipe, sources, accelerator.device, folder), accelerator, folder).train(
            deadline
        )


def _check(recipe: AnyRecipe, folder: Path, sources: Sources) -> None:
    has_model = any((folder / file).exists() for file in ("model.safetensors", PIPELINE_INDEX))
    if isinstance(recipe, PaperRecipe):
        foreign = has_model
    else:
        has_stages = any(folder.glob(f"[0-9]-*/{PIPELINE_INDEX}"))
        foreign = has_stages or (has_model and not (folder / "state.pt").exists())
    if foreign:
        raise UserError(f"{folder} holds a model that is not a run to resume. Train into another folder.")

    if isinstance(recipe, PaperRecipe) and (sources.captures or sources.validation):
        raise UserError(
            "This recipe takes its data from --dataset, which may also name a folder of captures."
        )
    if sources.datasets and not isinstance(recipe, PaperRecipe):
        raise UserError("--dataset is for the paper's recipes. Give this one --data or --captures.")
    if sources.photos and not isinstance(recipe, ReasonxRecipe):
        raise UserError("--photos is for the reasonx recipes. The others need true maps.")

"""Runs a recipe's stages in turn, each into a model folder of its own."""

import json
from pathlib import Path

import torch
from accelerate import Accelerator

from ...datasets.objects import split
from ...diffusion.folders import IDARB_STEPS, starting_point
from ...diffusion.pipeline import StableIntrinsicPipeline
from ...diffusion.untrained import new_detail_network, random_pipeline
from ...errors import UserError
from ...models.loading import loading, model_folder
from ..batches import Sources
from ..loop import Run
from .generated import generate
from .recipes import STAGES, PaperRecipe
from .task import PaperTask

_FINISHED = "finished"


def stage_folder(run: Path, stage: str) -> Path:
    return run / f"{STAGES.index(stage)}-{stage.replace('_', '-')}"


def train_stages(
    recipe: PaperRecipe, run: Path, sources: Sources, accelerator: Accelerator, deadline: float
) -> bool:
    if not sources.datasets:
        if not recipe.generated:
            raise UserError("This recipe needs data. Give it some with --dataset KIND=FOLDER.")
        with accelerator.main_process_first():
            if not (run / "data").exists():
                generate(run / "data", recipe.generated, recipe.view_px, sources.pack)
    objects = split(sources.datasets or [f"arb={run / 'data'}"], sources.training_list)
    if not objects[0]:
        raise UserError("No object is left to train on. Give more, or a training list that names some.")

    start = recipe.start_from
    for stage in (name for name in STAGES if getattr(recipe, name).steps):
        folder = stage_folder(run, stage)
        settings = _settings(recipe, stage)
        if (folder / _FINISHED).exists():
            if json.loads((folder / _FINISHED).read_bytes()) != settings:
                raise UserError(
                    f"{folder} was finished with other settings. Use its recipe, or train into another "
                    "folder with start_from naming a stage to go on from."
                )
        else:
            task = PaperTask(recipe, stage, _pipeline(recipe, stage, start).to(accelerator.device), objects)
            if not Run(task, accelerator, folder).train(deadline):
                return False
            if accelerator.is_main_process:
                (folder / _FINISHED).write_text(json.dumps(settings))
            del task
            accelerator.free_memory()
        start = str(folder)
    return True


def _settings(recipe: PaperRecipe, stage: str) -> dict[str, object]:
    """Those that make a stage another one. The batch may be shared out anew between processes."""
    own, shape = getattr(recipe, stage), [recipe.model.vae_widths, recipe.model.unet_widths]
    settings = {"start_from": recipe.start_from, "widths": list(map(list, shape))}
    return settings | {key: getattr(own, key) for key in ("steps", "minutes", "gradient_matching")}


def _pipeline(recipe: PaperRecipe, stage: str, start: str) -> StableIntrinsicPipeline:
    torch.manual_seed(getattr(recipe, stage).seed)
    with loading(start):
        old = starting_point(model_folder(start)) if start else random_pipeline(recipe.model)
    din = (old.din or new_detail_network(old.vae, recipe.model)) if stage == "detail" else None
    steps = IDARB_STEPS if stage == "multi_step" else 1
    return StableIntrinsicPipeline(
        old.vae, old.unet, old.scheduler, old.prompts, din, recipe.model.view_px, steps
    )

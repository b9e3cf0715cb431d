"""Runs a ReasonX recipe: the judge into `judge/`, then the model into the run's own folder."""

from pathlib import Path

import torch
from accelerate import Accelerator

from ...catalogue import SUPERMAT_FILE
from ...errors import UserError
from ...judging.answers import CachedJudge
from ...judging.folders import JUDGE_FOLDER, load_judge, new_judge
from ...judging.judge import Judge, TrueJudge
from ...models.compact import Compact
from ...models.loading import load_estimator, model_folder
from ..batches import Sources
from ..compact_task import CompactTask
from ..loop import Run
from ..recipe import RECIPES, Recipe
from .album import Album, photo_album
from .grpo_task import GrpoTask
from .judge_task import JudgeTask
from .policies import CompactPolicy, Policy
from .recipes import ReasonxRecipe
from .renders import Renders


def train_reasonx(
    recipe: ReasonxRecipe, run: Path, sources: Sources, accelerator: Accelerator, deadline: float
) -> bool:
    stage, device = recipe.grpo, accelerator.device
    _check(recipe, sources)
    renders = Renders(sources, recipe.judge.model.view_px, recipe.shapes, device)
    if stage.steps:  # first, so that a wrong model or folder does not wait for the judge
        policy = _policy(recipe, device)
        album = _album(recipe, sources, stage.view_px or policy.traits.view_px, renders, device)

    judge: Judge = TrueJudge()
    if not recipe.judge_from and (run / "state.pt").exists():  # the model's state depends on this judge
        if not (run / JUDGE_FOLDER).exists():
            raise UserError(f"The run in {run} trained no judge. Use its recipe, or another folder.")
        judge = load_judge(str(run), str(device), sources.trust_remote_code)
    elif not recipe.judge_from:
        torch.manual_seed(recipe.judge.seed)
        judge = new_judge(recipe.judge.model, sources.trust_remote_code).placed(device)
        if not Run(JudgeTask(recipe.judge, judge, renders), accelerator, run / JUDGE_FOLDER).train(deadline):
            return False
    elif recipe.judge_from != TrueJudge.name:
        judge = load_judge(recipe.judge_from, str(device), sources.trust_remote_code)
    if not stage.steps:
        return True

    lessons = Recipe(shapes=recipe.shapes, view_px=min(Recipe.view_px, stage.view_px or Recipe.view_px))
    supervised = CompactTask(lessons, sources, device) if stage.interleaved else None
    judge = judge if isinstance(judge, TrueJudge) else CachedJudge(judge, run)
    return Run(GrpoTask(stage, policy, judge, album, supervised), accelerator, run).train(deadline)


def _check(recipe: ReasonxRecipe, sources: Sources) -> None:
    if sources.photos and recipe.judge_from == TrueJudge.name:
        raise UserError("Photos have no true answers. Leave out --photos, or name a judge.")
    if recipe.start_from and recipe.grpo.steps and not sources.photos and recipe.judge_from != TrueJudge.name:
        raise UserError("This recipe needs photos. Give it a folder of them with --photos.")


def _policy(recipe: ReasonxRecipe, device: torch.device) -> Policy:
    stage, start = recipe.grpo, recipe.start_from
    torch.manual_seed(stage.seed)
    if start and (model_folder(start) / SUPERMAT_FILE).exists():
        raise UserError("SuperMat cannot be tuned. Start from another model.")
    model = load_estimator(start) if start else Compact(RECIPES["smoke"].model)
    if isinstance(model, Compact):
        return CompactPolicy(model.to(device), stage, device)
    if stage.interleaved or stage.reward != "judge":
        raise UserError("Interleaved steps and the depth-normal reward are only for a compact model.")
    from .latent_policy import LatentPolicy  # `compact` trains without diffusers

    return LatentPolicy(model, stage, device)  # type: ignore[arg-type]


def _album(
    recipe: ReasonxRecipe, sources: Sources, view_px: int, renders: Renders, device: torch.device
) -> Album:
    if sources.photos:
        return photo_album(sources.photos, view_px, recipe.grpo.hold_out)
    if view_px != recipe.judge.model.view_px:
        renders = Renders(sources, view_px, recipe.shapes, device)
    return Album(renders.picture, recipe.judge.renders, recipe.grpo.validation_samples)

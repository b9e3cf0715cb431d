"""Recipes by name, and TOML files that change them."""

import json
import tomllib
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..judging.modalities import MODALITIES
from ..models.features import FEATURES
from .paper.recipes import PAPER_RECIPES, PaperRecipe, Stage
from .reasonx.recipes import REASONX_RECIPES, GrpoStage, ReasonxRecipe
from .recipe import RECIPES, Recipe

AnyRecipe = Recipe | PaperRecipe | ReasonxRecipe
_BUILT_IN: dict[str, AnyRecipe] = {**RECIPES, **PAPER_RECIPES, **REASONX_RECIPES}
_COUNTS = {
    *("steps", "objects_per_step", "accumulation", "report_steps", "views", "view_px", "pixels"),
    *("staged_views", "hold_out", "validation_samples", "attention_heads", "pooling_keys"),
    *(
        "reuse",
        "groups",
        "head_width",
        "layers",
        "renders",
        "pairs",
        "rank",
        "sampler_steps",
        "trained_steps",
    ),
}


def read_recipe(name: str) -> AnyRecipe:
    """A built-in recipe, or a TOML file whose `base` names the one it changes."""
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    try:
        stored = Path(name).read_bytes()
        settings = tomllib.loads(stored.decode(json.detect_encoding(stored)))
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot read the recipe {name} ({error}). Name a TOML file or one of: {', '.join(_BUILT_IN)}."
        ) from error
    base = str(settings.pop("base", "compact"))
    if base not in _BUILT_IN:
        raise UserError(f"The recipe's base '{base}' is unknown. Use one of: {', '.join(_BUILT_IN)}.")
    recipe = _changed(_BUILT_IN[base], settings)
    if isinstance(recipe, Recipe):
        _check_compact(recipe)
    elif isinstance(recipe, PaperRecipe):
        _check_paper(recipe)
    else:
        _check_reasonx(recipe)
    return recipe


def _check_reasonx(recipe: ReasonxRecipe) -> None:
    judge, grpo = recipe.judge.model, recipe.grpo
    choices = [
        ("modalities", [*judge.modalities, *grpo.modalities], list(MODALITIES)),
        ("kind", [judge.kind], ["fast"] if judge.absolute or not judge.base else ["fast", "language"]),
        ("reward", [grpo.reward], ["judge", "depth-normal"]),
    ]
    for key, values, known in choices:
        if any(value not in known for value in values):
            raise UserError(f"The recipe's {key} must be among: {', '.join(known)}.")
    if recipe.judge.averaging:
        raise UserError("A judge's weights are not averaged. Leave averaging out of [judge].")
    if judge.view_px % 16 or grpo.view_px % 32 or min(grpo.group, grpo.hold_out) < 2 or not grpo.noise:
        raise UserError(
            "The recipe needs a view_px that is a multiple of 16 for the judge and of 32 for grpo, "
            "a group and hold_out of at least 2, and some noise."
        )


def _check_paper(recipe: PaperRecipe) -> None:
    shape = recipe.model
    multiple = 2 ** (len(shape.vae_widths) + len(shape.unet_widths) - 2)
    if recipe.view_px % multiple or shape.view_px % multiple:
        raise UserError(f"The recipe's view_px and its model's must be multiples of {multiple}.")
    if (
        min(len(shape.vae_widths), len(shape.unet_widths)) < 2
        or any(width % shape.groups for width in shape.vae_widths + shape.unet_widths)
        or any(width % shape.head_width or width % 8 for width in shape.unet_widths)
    ):
        raise UserError(
            "The recipe's model needs two or more widths of each kind, all multiples of its groups, "
            "and the UNet's also of 8 and of head_width."
        )


def _check_compact(recipe: Recipe) -> None:
    for key, share in vars(recipe.mix).items():
        if not 0 <= share <= 1:
            raise UserError(f"The recipe's {key} is a share of the samples. Give it from 0 to 1.")
    model, multiple = recipe.model, 2 ** len(recipe.model.widths)
    if recipe.view_px % multiple or model.view_px % (2 * multiple) or model.widths[-1] % 3:
        raise UserError(
            f"The recipe's view_px must be a multiple of {multiple}, its model's of {2 * multiple}, "
            "and the last width of 3."
        )
    attended = model.widths[-2 if model.fine_attention_layers else -1 :]
    if (
        any(width % model.attention_heads for width in attended)
        or model.features > FEATURES
        or model.pooling_heads < 2
    ):
        raise UserError(
            "The recipe's model needs attention_heads that divide its last widths, "
            f"at most {FEATURES} features, and at least 2 pooling_heads."
        )


def _changed(defaults: Any, settings: dict[str, Any]) -> Any:
    known, changes = [entry.name for entry in fields(defaults)], {}
    for key, value in settings.items():
        if key not in known:
            raise UserError(f"The recipe has no setting '{key}'. Use: {', '.join(known)}.")
        default = getattr(defaults, key)
        if is_dataclass(default) and isinstance(value, dict):
            changes[key] = _changed(default, value)
        elif isinstance(default, tuple) and isinstance(value, list) and value:
            changes[key] = tuple(value)
        elif type(value) is type(default) or (isinstance(default, float) and type(value) is int):
            optional = isinstance(defaults, Stage | GrpoStage) and key in ("steps", "view_px")
            least = int(key in _COUNTS and not optional)
            if not isinstance(value, str | dict) and not value >= least:
                raise UserError(f"The recipe's {key} must be at least {least}.")
            changes[key] = value
        else:
            raise UserError(f"The recipe's {key} is {value!r}. Give a value like {default!r}.")
    return replace(defaults, **changes)

"""Training recipes: the built-in ones, and TOML files that change them."""

import json
import tomllib
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..models.compact import CompactConfig
from .scenes import Mix
from .schedule import Schedule


@dataclass(frozen=True)
class Recipe(Schedule):
    views: int = 4
    view_px: int = 80
    pixels: int = 1536  # per object, where the losses are taken
    staged_views: int = 8
    shapes: int = 60  # generated objects, added to the pack's
    restaged: float = 0.0  # new variations of the objects that are ray cast for each step
    pool: int = 1200  # how many of the latest are drawn from
    workers: int = 0  # processes that cast them
    hold_out: int = 12  # one object in this many is kept for validation
    validation_samples: int = 96
    start_from: str = ""  # "compact" or a model folder; its architecture replaces `model`
    mix: Mix = field(default_factory=Mix)
    model: CompactConfig = field(default_factory=CompactConfig)


LARGE = CompactConfig(
    widths=(64, 96, 144, 240),
    head_width=64,
    rounds=3,
    features=40,
    deep_levels=(1, 2),
    attention_layers=6,
    fine_attention_layers=2,
    attention_heads=6,
    normalised=True,
    pooling_heads=3,
    pooling_keys=384,
)

RECIPES = {
    "compact": Recipe(),
    "compact-gpu": Recipe(
        minutes=18.0,
        objects_per_step=32,
        learning_rate=1.5e-3,
        warm_up_steps=100,
        weight_decay=0.1,
        half_precision=True,
        compiled=True,
        report_steps=1000,
        views=6,
        view_px=128,
        pixels=6144,
        staged_views=6,
        restaged=0.7,
        workers=14,
        start_from="compact",
        model=LARGE,
    ),
    "smoke": Recipe(
        steps=30,
        objects_per_step=2,
        views=2,
        view_px=32,
        pixels=512,
        staged_views=3,
        shapes=6,
        report_steps=10,
        validation_samples=4,
        model=CompactConfig((12, 12, 24, 24), 24, 1, 64),
    ),
}


def read_recipe(name: str) -> Recipe:
    """A built-in recipe, or a TOML file whose `base` names the one it changes."""
    if name in RECIPES:
        return RECIPES[name]
    try:
        stored = Path(name).read_bytes()
        settings = tomllib.loads(stored.decode(json.detect_encoding(stored)))
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot read the recipe {name} ({error}). Name a TOML file or one of: {', '.join(RECIPES)}."
        ) from error
    base = str(settings.pop("base", "compact"))
    if base not in RECIPES:
        raise UserError(f"The recipe's base '{base}' is unknown. Use one of: {', '.join(RECIPES)}.")
    recipe: Recipe = _changed(RECIPES[base], settings)
    for key in (
        "steps",
        "objects_per_step",
        "views",
        "view_px",
        "pixels",
        "staged_views",
        "hold_out",
        "report_steps",
        "validation_samples",
    ):
        if getattr(recipe, key) < 1:
            raise UserError(f"The recipe's {key} must be at least 1.")
    for key, share in vars(recipe.mix).items():
        if not 0 <= share <= 1:
            raise UserError(f"The recipe's {key} is a share of the samples. Give it from 0 to 1.")
    multiple = 2 ** len(recipe.model.widths)
    if recipe.view_px % multiple or recipe.model.view_px % (2 * multiple) or recipe.model.widths[-1] % 3:
        raise UserError(
            f"The recipe's view_px must be a multiple of {multiple}, its model's of {2 * multiple}, "
            "and the last width of 3."
        )
    return recipe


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
            changes[key] = value
        else:
            raise UserError(f"The recipe's {key} is {value!r}. Give a value like {default!r}.")
    return replace(defaults, **changes)

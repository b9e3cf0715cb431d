"""The recipes of `compact`."""

from dataclasses import dataclass, field, replace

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
    workers: int = 0  # processes that cast them for a GPU, or make whole batches for a processor
    reuse: int = 1  # steps that each batch serves
    hold_out: int = 12  # one object in this many is kept for validation
    validation_samples: int = 96
    start_from: str = ""  # "compact" or a model folder; its architecture replaces `model`
    grow: bool = False  # keep `model`, which adds to that architecture
    unlit_only: bool = False  # train only the head that tells an unlit texture
    mix: Mix = field(default_factory=Mix)
    model: CompactConfig = field(default_factory=CompactConfig)


LARGE = CompactConfig(
    widths=(64, 96, 144, 240),
    head_width=64,
    features=40,
    deep_levels=(1, 2),
    attention_layers=5,
    fine_attention_layers=2,
    attention_heads=6,
    normalised=True,
    pooling_keys=384,
    gloss_rounds=2,
    parts=64,
    unlit_parts=64,
)

_ON_GPU = Recipe(
    minutes=22.0,
    objects_per_step=32,
    learning_rate=1.5e-3,
    warm_up_steps=200,
    weight_decay=0.1,
    averaging=0.999,
    half_precision=True,
    compiled=True,
    report_steps=2000,
    view_px=128,
    pixels=3072,
    staged_views=6,
    shapes=80,
    restaged=0.35,
    workers=12,
    reuse=2,
    start_from="compact",
    mix=Mix(captured=0.15, repainted=0.6, unlit=0.05, one_view=0.12, refitted=0.85),
)

RECIPES = {
    "compact": Recipe(workers=1, reuse=3),
    "compact-gpu": _ON_GPU,
    "compact-large": replace(_ON_GPU, start_from="", model=LARGE),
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

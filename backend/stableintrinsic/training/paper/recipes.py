"""The paper's settings (section 4, and IDArb's for the first stage), and smaller ones."""

from dataclasses import dataclass, field, replace

from ...diffusion.shape import PaperShape
from ..schedule import Schedule


@dataclass(frozen=True)
class Stage(Schedule):
    """With 0 steps it is left out. The defaults are for each of the paper's 32 GPUs."""

    objects_per_step: int = 8
    learning_rate: float = 1e-4
    warm_up_steps: int = 0
    weight_decay: float = 0.01
    gradient_limit: float = 1.0
    averaging: float = 0.0
    half_precision: bool = True
    report_steps: int = 1000
    last_rate: float = 0.1  # the share of the learning rate that it falls to
    gradient_matching: float = 1.0  # the weight of equation 6
    muon: bool = False  # in place of AdamW


@dataclass(frozen=True)
class PaperRecipe:
    start_from: str = "sd21"  # or "idarb", a folder, or "" for random weights of the shape `model`
    views: int = 3
    view_px: int = 256
    single_views: float = 0.6  # the share of steps whose views do not attend to each other
    checkpointing: bool = True
    workers: int = 8  # that read images, in each process
    generated: int = 0  # objects to render, if no data set is given
    vae: Stage = Stage(steps=0)
    multi_step: Stage = Stage(steps=30_000, warm_up_steps=100, averaging=0.9999, last_rate=1.0)
    one_step: Stage = Stage(steps=10_000)
    detail: Stage = Stage(steps=20_000, objects_per_step=4)
    model: PaperShape = field(default_factory=PaperShape)


STAGES = ("vae", "multi_step", "one_step", "detail")
_PAPER = PaperRecipe()
_SMALL = Stage(objects_per_step=2, learning_rate=2e-3, warm_up_steps=10, half_precision=False, muon=True)

PAPER_RECIPES = {
    "paper": _PAPER,
    "paper-8gpu": replace(
        _PAPER, **{name: replace(getattr(_PAPER, name), accumulation=4) for name in STAGES}
    ),
    "paper-idarb": replace(_PAPER, start_from="idarb", multi_step=replace(_PAPER.multi_step, steps=0)),
    "paper-small": PaperRecipe(
        start_from="",
        views=2,
        view_px=64,
        single_views=0.2,
        checkpointing=False,
        workers=0,
        generated=640,
        vae=replace(_SMALL, steps=1500, objects_per_step=1),
        multi_step=replace(_SMALL, steps=2000, averaging=0.99, last_rate=0.3),
        one_step=replace(_SMALL, steps=600, learning_rate=1e-3),
        detail=replace(_SMALL, steps=500, objects_per_step=1),
        model=PaperShape((8, 24, 48), (32, 64, 64), 1, 4, 16, 2, 16, 16, 1, 64),
    ),
    "paper-smoke": PaperRecipe(
        start_from="",
        views=2,
        view_px=32,
        workers=0,
        generated=8,
        vae=replace(_SMALL, steps=30),
        multi_step=replace(_SMALL, steps=20, averaging=0.9),
        one_step=replace(_SMALL, steps=20),
        detail=replace(_SMALL, steps=20),
        model=PaperShape((8, 8, 16), (16, 16), 1, 4, 8, 2, 8, 8, 1, 32),
    ),
}

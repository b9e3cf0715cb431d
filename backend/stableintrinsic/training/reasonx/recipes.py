"""The appendix's settings, and those that suit `compact`. docs/reasonx.md describes each."""

from dataclasses import dataclass, field

from ...judging.judge import JudgeConfig
from ...judging.modalities import MODALITIES
from ...judging.pairs import PAIRS
from ..schedule import Schedule


@dataclass(frozen=True)
class JudgeStage(Schedule):
    steps: int = 3000
    objects_per_step: int = 6
    learning_rate: float = 2e-3
    weight_decay: float = 0.1
    averaging: float = 0.0
    report_steps: int = 1000
    renders: int = 3000
    validation_samples: int = 160
    pairs: int = 24  # of each modality in each render
    guided: bool = True
    model: JudgeConfig = field(default_factory=JudgeConfig)


@dataclass(frozen=True)
class GrpoStage(Schedule):
    """With 0 steps it is left out."""

    steps: int = 600
    objects_per_step: int = 2
    learning_rate: float = 2e-4
    warm_up_steps: int = 10
    weight_decay: float = 0.0
    gradient_limit: float = 1.0
    averaging: float = 0.7  # the averaged weights draw the samples, as the old policy
    report_steps: int = 200
    view_px: int = 0  # 0 for the model's own
    hold_out: int = 5
    validation_samples: int = 48
    reward: str = "judge"  # or "depth-normal"
    modalities: tuple[str, ...] = tuple(MODALITIES)
    pairs: int = PAIRS
    guided: bool = True
    shuffled: bool = False  # a control: the answers are given to the wrong pairs
    group: int = 8
    noise: float = 0.7
    sampler_steps: int = 15  # for a model that samples in several
    trained_steps: int = 15  # how many of those, chosen at random, enter the loss
    clip: float = 0.2
    kl: float = 0.04
    interleaved: bool = False  # every other step is a supervised one on renders


@dataclass(frozen=True)
class ReasonxRecipe:
    start_from: str = "compact"  # any model but SuperMat, or "" for a tiny untrained one
    judge_from: str = ""  # a folder, "internvl" or "truth"; without it, one is trained
    shapes: int = 60  # generated objects to render, beside the pack's
    judge: JudgeStage = field(default_factory=JudgeStage)
    grpo: GrpoStage = field(default_factory=GrpoStage)


_LANGUAGE = JudgeStage(
    steps=20_000,
    objects_per_step=1,
    learning_rate=3e-4,
    warm_up_steps=10,
    weight_decay=0.01,
    gradient_limit=1.0,
    pairs=1,
    model=JudgeConfig(
        "language", "HuggingFaceTB/SmolVLM-256M-Instruct", processor={"do_image_splitting": False}
    ),
)

REASONX_RECIPES = {
    "reasonx": ReasonxRecipe(),
    "reasonx-language": ReasonxRecipe(judge=_LANGUAGE),
    "reasonx-marigold": ReasonxRecipe(
        start_from="marigold-lighting",
        grpo=GrpoStage(
            steps=30_000,
            objects_per_step=1,
            learning_rate=1e-5,
            half_precision=True,
            report_steps=1000,
            view_px=512,
            clip=1e-4,
        ),
    ),
    "reasonx-smoke": ReasonxRecipe(
        start_from="",
        shapes=6,
        judge=JudgeStage(
            steps=60,
            objects_per_step=2,
            warm_up_steps=10,
            renders=48,
            validation_samples=8,
            model=JudgeConfig(base="", view_px=32),
        ),
        grpo=GrpoStage(steps=40, objects_per_step=1, learning_rate=2e-3, view_px=32, validation_samples=8),
    ),
}

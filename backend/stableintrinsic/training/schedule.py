"""The settings of the training loop, which every recipe has."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    steps: int = 10_000
    minutes: float = 0.0  # if set, the run is planned for this long instead of for `steps`
    objects_per_step: int = 3  # in each process, at a time
    accumulation: int = 1  # times that many are added up for one step
    learning_rate: float = 3e-3
    warm_up_steps: int = 50
    weight_decay: float = 0.05
    gradient_limit: float = 2.0
    averaging: float = 0.995  # what the saved, averaged weights keep at each step; 0 for no average
    half_precision: bool = False  # bfloat16
    compiled: bool = False  # on CUDA
    report_steps: int = 500
    seed: int = 0


def cosine_rate(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2

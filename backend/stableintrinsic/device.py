"""Where the network runs."""

import gc
from collections.abc import Callable
from contextlib import suppress
from math import ceil

import torch

from .models.interface import Estimate, Estimator, Views
from .models.loading import load_estimator, model_folder
from .parallel import Result

MOST_VIEWS_AT_ONCE, FEWEST_VIEWS_AT_ONCE = 16, 4
_kept: dict[object, Estimator] = {}


class _Retry(Exception):
    """The device or the batch size has changed, so the estimate must start again."""


def best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def kept_estimator(name: str) -> Estimator:
    """The last model stays loaded, wherever it ran, until its files change."""
    folder = model_folder(name).absolute()
    key = folder, *((file, file.stat().st_mtime_ns) for file in sorted(folder.glob("*")) if file.exists())
    if key not in _kept:
        forget_estimator()
        with torch.inference_mode(False):
            _kept[key] = load_estimator(name)
    return _kept[key]


def forget_estimator() -> None:
    if _kept:
        _kept.clear()
        gc.collect()


class OnBestDevice:
    """An estimator that uses any GPU: with fewer views once it is full, and not at all once it fails."""

    def __init__(self, name: str, warnings: list[str], steps: int = 1, seed: int = 0) -> None:
        self.device, self.most_views = best_device(), MOST_VIEWS_AT_ONCE
        self.name, self._warnings, self.steps, self.seed = name, warnings, steps, seed
        self.model = kept_estimator(name)
        self.traits = self.model.traits

    def retrying(self, work: Callable[[], Result]) -> Result:
        """Do work that calls `estimate`, afresh each time the device or the batch size changes."""
        while True:
            with suppress(_Retry):
                return work()

    def estimate(self, views: Views) -> Estimate:
        try:
            return self.model.placed(self.device).estimate(views, self.steps, self.seed)
        except RuntimeError as error:
            if self.device == "cpu":
                raise
            if "out of memory" in str(error) and len(views.mask) > FEWEST_VIEWS_AT_ONCE:
                self.most_views = ceil(len(views.mask) / 2)
                self._warnings.append(
                    f"The GPU ran out of memory, so it took {self.most_views} views at a time."
                )
            else:
                self.device, self.most_views = "cpu", MOST_VIEWS_AT_ONCE
                self._warnings.append(f"The GPU failed, so the CPU was used: {error!s:.200}")
                forget_estimator()  # its weights may not come back from there
                self.model = kept_estimator(self.name)
            raise _Retry from error

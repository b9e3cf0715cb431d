"""Where the network runs."""

from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from math import ceil

import torch

from .models.compact import Compact
from .models.interface import Estimate, Views
from .parallel import Result

MOST_VIEWS_AT_ONCE, FEWEST_VIEWS_AT_ONCE = 16, 4


class _Retry(Exception):
    """The device or the batch size has changed, so the estimate must start again."""


def best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


class OnBestDevice:
    """An estimator that uses any GPU: with fewer views once it is full, and not at all once it fails."""

    def __init__(self, model: Compact, warnings: list[str]) -> None:
        self.device, self.view_px, self.most_views = best_device(), model.view_px, MOST_VIEWS_AT_ONCE
        self._model, self._warnings = model, warnings
        self._on_gpu: Compact | None = None

    def retrying(self, work: Callable[[], Result]) -> Result:
        """Do work that calls `estimate`, afresh each time the device or the batch size changes."""
        while True:
            with suppress(_Retry):
                return work()

    def estimate(self, views: Views) -> Estimate:
        if self.device == "cpu":
            return self._model.estimate(views)
        try:
            self._on_gpu = self._on_gpu or deepcopy(self._model).to(self.device)
            return self._on_gpu.estimate(views)
        except RuntimeError as error:
            if "out of memory" in str(error) and len(views.mask) > FEWEST_VIEWS_AT_ONCE:
                self.most_views = ceil(len(views.mask) / 2)
                self._warnings.append(
                    f"The GPU ran out of memory, so it took {self.most_views} views at a time."
                )
            else:
                self.device, self.most_views, self._on_gpu = "cpu", MOST_VIEWS_AT_ONCE, None
                self._warnings.append(f"The GPU failed, so the CPU was used: {error!s:.200}")
            raise _Retry from error

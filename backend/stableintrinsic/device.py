"""Where the network runs."""

from copy import deepcopy

import torch

from .models.compact import Compact
from .models.interface import Estimate, Views


def best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


class OnBestDevice:
    """An estimator that uses the GPU if there is one, and the CPU once that has failed."""

    def __init__(self, model: Compact, warnings: list[str]) -> None:
        self.device, self.view_px = best_device(), model.view_px
        self._model, self._warnings = model, warnings

    def estimate(self, views: Views) -> Estimate:
        if self.device != "cpu":
            try:
                return deepcopy(self._model).to(self.device).estimate(views)
            except RuntimeError as error:
                self._warnings.append(f"The GPU failed, so the CPU was used: {error!s:.200}")
                self.device = "cpu"
        return self._model.estimate(views)

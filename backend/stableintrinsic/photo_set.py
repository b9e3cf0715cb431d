"""Any number of photos of one object, of which only a few are ever in memory at full size."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from .capture import Frame
from .device import OnBestDevice
from .errors import UserError
from .geometry.asset import Asset
from .texture.agreement import spread_order
from .texture.carry import Samples
from .texture.highlights import without_highlights, witness
from .texture.photos import Correction, Photo, Projector
from .views import View, estimate_views

WITNESSES = 12
"""The photos that the others' highlights are checked against."""


class PhotoSet:
    def __init__(self, asset: Asset | None, estimator: OnBestDevice) -> None:
        self.asset, self.estimator = asset, estimator
        self.frames: list[Frame] = []
        self.views: list[View] = []
        self.samples: list[Samples] = []
        self._kept: dict[int, Correction] = {}
        self._witnesses: list[Projector] = []

    def read(self, frames: list[Frame], progress: Callable[[float], None]) -> list[str]:
        """Gives a warning for each photo that is left out. The order of `frames` changes no result."""
        warnings = []
        for index, frame in enumerate(sorted(frames, key=lambda frame: frame.image)):
            progress(index / len(frames))
            if view := self._photo(frame).view():
                self.frames.append(frame)
                self.views.append(view)
            else:
                cause = "its camera misses the mesh or the mask" if self.asset else "it is wholly transparent"
                warnings.append(f"{frame.label} was left out: {cause}.")
        if not self.views:
            remedy = (
                "Put the mesh where the cameras saw it." if self.asset else "Check the alpha channel or mask."
            )
            raise UserError(f"No photo shows the object. {warnings[-1]} {remedy}")
        if self.asset:
            order = spread_order(
                np.array([view.camera.position.numpy() for view in self.views if view.camera])
            )
            self.frames, self.views = [self.frames[n] for n in order], [self.views[n] for n in order]
        return warnings

    def estimate(self, raw: bool = False) -> None:
        self.use(estimate_views(self.estimator, self.views, self.asset, baked=False, raw=raw))

    def use(self, samples: list[Samples]) -> None:
        self.samples, self._kept, self._witnesses = samples, {}, []

    def corrections(self) -> Iterator[tuple[Frame, Photo, Correction]]:
        """Each photo with its estimate at full size."""
        if self.asset and len(self.frames) > 1 and not self._witnesses:
            first = islice(self._with_highlights(), WITNESSES)
            self._witnesses = [witness(photo, correction) for _, photo, correction in first]
        for index, (frame, photo, correction) in enumerate(self._with_highlights()):
            others = self._witnesses[:index] + self._witnesses[index + 1 :]
            yield frame, photo, without_highlights(correction, others)

    def _with_highlights(self) -> Iterator[tuple[Frame, Photo, Correction]]:
        for index, (frame, view, own) in enumerate(zip(self.frames, self.views, self.samples, strict=True)):
            photo = self._photo(frame)
            correction = self._kept.get(index) or photo.correct(view, own)
            if index < WITNESSES:
                self._kept[index] = correction
            yield frame, photo, correction

    def _photo(self, frame: Frame) -> Photo:
        return Photo(frame, self.asset, self.estimator.traits.view_px)

"""Any number of photos of one object, of which only a few are ever in memory at full size."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from .capture import Frame
from .device import OnBestDevice
from .errors import UserError
from .geometry.asset import Asset
from .parallel import Result, thread_map_alone
from .texture.agreement import spread_order
from .texture.carry import Samples
from .texture.highlights import without_highlights, witness
from .texture.photos import Correction, Photo, Projector
from .views import View, estimate_views

WITNESSES = 12
"""The photos that the others' highlights are checked against."""
PIXELS_AT_ONCE = 16_000_000


class PhotoSet:
    def __init__(self, asset: Asset | None, estimator: OnBestDevice) -> None:
        self.asset, self.estimator = asset, estimator
        self.frames: list[Frame] = []
        self.views: list[View] = []
        self.samples: list[Samples] = []
        self._kept: dict[int, Correction] = {}
        self._witnesses: list[Projector] = []
        self._sizes: set[int] = set()
        if asset:
            asset.surface.ready()

    def read(self, frames: list[Frame], progress: Callable[[float], None]) -> list[str]:
        """Gives a warning for each photo that is left out. The order of `frames` changes no result."""
        warnings, frames = [], sorted(frames, key=lambda frame: frame.image)
        for index, view in enumerate(self._each(frames, lambda _, photo: photo.view())):
            progress(index / len(frames))
            frame = frames[index]
            if view:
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

    def finished(self, work: Callable[[Frame, Photo, Correction], Result]) -> Iterator[Result]:
        """Does `work`, in threads, on each photo with its estimate at full size."""

        def corrected(index: int, photo: Photo) -> Correction:
            correction = self._kept.get(index) or photo.correct(self.views[index], self.samples[index])
            if index < WITNESSES:
                self._kept[index] = correction
            return correction

        def checked(index: int, photo: Photo) -> Result:
            others = self._witnesses[:index] + self._witnesses[index + 1 :]
            return work(self.frames[index], photo, without_highlights(corrected(index, photo), others))

        if self.asset and len(self.frames) > 1 and not self._witnesses:
            first = self._each(self.frames[:WITNESSES], lambda n, photo: witness(photo, corrected(n, photo)))
            self._witnesses = list(first)
        return self._each(self.frames, checked)

    def rough_projectors(self, most_px: int) -> Iterator[Projector]:
        """At twice the estimator's size, and with highlights left in, which is several times as quick."""

        def rough(index: int, photo: Photo) -> Projector:
            return photo.projector(photo.correct(self.views[index], self.samples[index]), most_px)

        return self._each(self.frames, rough, fine=False)

    def _each(
        self, frames: list[Frame], work: Callable[[int, Photo], Result], fine: bool = True
    ) -> Iterator[Result]:
        """Loads the photos and works on them, one to a core as far as their size allows."""

        def one(index: int) -> Result:
            photo = Photo(frames[index], self.asset, self.estimator.traits.view_px, fine)
            self._sizes.add(max(photo.width * photo.height, 8 * photo.guide_px**2))
            return work(index, photo)

        done = 0
        while done < len(frames):
            count = min(PIXELS_AT_ONCE // max(self._sizes, default=PIXELS_AT_ONCE), torch.get_num_threads())
            group = range(done, min(done + max(count, 1), len(frames)))
            yield from thread_map_alone(one, group)
            done = group.stop

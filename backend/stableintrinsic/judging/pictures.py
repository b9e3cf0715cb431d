"""The square pictures that questions are about."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from ..capture import Frame
from ..colour import to_srgb
from ..errors import UserError
from ..geometry.raster import nearest_covered
from ..images import resize
from ..models.interface import Views
from ..texture.photos import Photo


@dataclass(frozen=True)
class Picture:
    """Points [...,2] in it are shares of its width and height."""

    mask: Tensor  # [S,S]
    colour: Tensor  # [N,3], linear
    truth: Tensor | None = None  # [N,READINGS], of a render
    frame: Frame | None = None  # of a photo
    _reread: dict[int, "Picture"] = field(default_factory=dict, init=False)  # by size

    @classmethod
    def read(cls, frame: Frame, size_px: int) -> "Picture":
        """Cropped as it is for an estimate."""
        if not (view := Photo(frame, None, size_px).view()):
            raise UserError(f"{frame.image} is wholly transparent. Remove it.")
        return cls(view.mask, view.colour, frame=frame)

    @property
    def views(self) -> Views:
        return Views(self.mask[None], self.colour)

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.mask.numpy().tobytes() + self.colour.numpy().tobytes()).hexdigest()

    def image(self, size_px: int) -> Tensor:
        """sRGB [size_px,size_px,3]. A photo is read again, so that it is as sharp as it can be."""
        if self.frame and size_px not in (len(self.mask), *self._reread):
            self._reread[size_px] = Picture.read(self.frame, size_px)
        own = self._reread.get(size_px, self)
        return resize(own.on_grey(to_srgb(own.colour)), size_px, size_px)

    def on_grey(self, srgb: Tensor) -> Tensor:
        """The image [S,S,3] of values [N,3]."""
        return torch.full((*self.mask.shape, 3), 0.5).index_put_((self.mask,), srgb.clamp(0, 1))

    def rows(self, points: Tensor) -> Tensor:
        """The listed pixels that are nearest to `points`."""
        x, y = (points * len(self.mask)).long().unbind(-1)
        return torch.from_numpy(nearest_covered(self.mask.numpy())).long()[y, x]

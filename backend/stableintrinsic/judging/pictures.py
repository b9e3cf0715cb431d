"""The square pictures that questions are about."""

import hashlib
from dataclasses import dataclass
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

BACKGROUND = 0.5


@dataclass(frozen=True)
class Picture:
    """Points [...,2] in it are shares of its width and height."""

    mask: Tensor  # [S,S]
    colour: Tensor  # [N,3], linear
    truth: Tensor | None = None  # [N,READINGS], of a render
    frame: Frame | None = None  # of a photo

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
        """sRGB [size_px,size_px,3], on grey. A photo is read again, so that it is as sharp as it can be."""
        own = Picture.read(self.frame, size_px) if self.frame and size_px != len(self.mask) else self
        image = torch.full((*own.mask.shape, 3), BACKGROUND)
        return resize(image.index_put_((own.mask,), to_srgb(own.colour).clamp(0, 1)), size_px, size_px)

    def rows(self, points: Tensor) -> Tensor:
        """The listed pixels that are nearest to `points`."""
        x, y = (points * len(self.mask)).long().unbind(-1)
        return torch.from_numpy(nearest_covered(self.mask.numpy())).long()[y, x]

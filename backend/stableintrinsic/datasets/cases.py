"""What every reader gives: images with their true maps."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ..capture import MAPS, Frame
from ..colour import to_srgb
from ..errors import UserError
from ..images import read_pixels, resize, unit_range


@dataclass(frozen=True)
class Layer:
    """Where a true map is stored."""

    file: Path
    channel: int | None = None  # None for an albedo, which is linear in a float file and otherwise sRGB
    power: float = 1

    def read(self, width: int, height: int) -> Tensor:
        """sRGB albedo [H,W,3], or linear values [H,W,1]."""
        pixels = self._pixels(width, height)
        if self.channel is not None:
            values = unit_range(pixels[..., self.channel, None])
        else:
            values = unit_range(pixels[..., :3])
            values = to_srgb(values) if pixels.dtype.kind == "f" else values
        return resize(values.clamp(0, 1) ** self.power, width, height)

    def _pixels(self, width: int, height: int) -> np.ndarray:
        pixels = read_pixels(self.file)
        if pixels.ndim != 3 or abs(pixels.shape[1] / len(pixels) * height / width - 1) > 0.02:
            raise UserError(f"{self.file} has another shape than its image. Restore it.")
        return pixels


class ShapeLayer(Layer):
    """A depth, in its `channel`, or a normal, stored as half of itself plus a half. Black is unknown."""

    def read(self, width: int, height: int) -> Tensor:
        pixels = self._pixels(width, height)
        values = unit_range(pixels[..., :3]) * torch.from_numpy(np.isfinite(pixels[..., :3]))
        planes = interpolate(values.permute(2, 0, 1)[None], (height, width), mode="nearest-exact")
        values = planes[0].permute(1, 2, 0)
        return (values * 2 - 1) * values.any(2, keepdim=True) if self.channel is None else values[..., :1]


def capture_layer(key: str, file: Path) -> Layer:
    kind = Layer if key in MAPS else ShapeLayer
    return kind(file, None if key in ("albedo", "normal") else 0)


@dataclass(frozen=True)
class Shot:
    frame: Frame
    truth: dict[str, Layer] = field(default_factory=dict)
    judgements: Path | None = None  # which of two points people found darker, as IIW stores it


@dataclass(frozen=True)
class Case:
    """Views of one object, to be estimated together."""

    shots: list[Shot]
    relit: list[Shot] = field(default_factory=list)  # in other light; without a mesh, from the same cameras
    mesh: Path | None = None


def packed_truth(shot: Shot, width: int, height: int) -> Tensor:
    """[H,W,5]: sRGB albedo, roughness, metallic."""
    if missing := set(MAPS) - set(shot.truth):
        raise UserError(f"{shot.frame.image} has no true {min(missing)}. Train on a data set that has.")
    return torch.cat([shot.truth[key].read(width, height) for key in MAPS], 2)

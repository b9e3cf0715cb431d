"""What every reader gives: images with their true maps."""

from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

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
        pixels = read_pixels(self.file)
        if pixels.ndim != 3 or abs(pixels.shape[1] / len(pixels) * height / width - 1) > 0.02:
            raise UserError(f"{self.file} has another shape than its image. Restore it.")
        if self.channel is not None:
            values = unit_range(pixels[..., self.channel, None])
        else:
            values = unit_range(pixels[..., :3])
            values = to_srgb(values) if pixels.dtype.kind == "f" else values
        return resize(values.clamp(0, 1) ** self.power, width, height)


@dataclass(frozen=True)
class Shot:
    frame: Frame
    truth: dict[str, Layer] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    """Views of one object, to be estimated together."""

    name: str
    shots: list[Shot]
    relit: list[Shot] = field(default_factory=list)  # in other light; without a mesh, from the same cameras
    mesh: Path | None = None


def packed_truth(shot: Shot, width: int, height: int) -> Tensor:
    """[H,W,5]: sRGB albedo, roughness, metallic."""
    if missing := set(MAPS) - set(shot.truth):
        raise UserError(f"{shot.frame.image} has no true {min(missing)}. Train on a data set that has.")
    return torch.cat([shot.truth[key].read(width, height) for key in MAPS], 2)

"""What both sources of training data give: lit views with their truth, before any camera."""

from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from torch import Tensor

from ..geometry.cameras import Camera


@dataclass(frozen=True)
class Mix:
    """How often each kind of sample is made. docs/training.md describes each."""

    captured: float = 0.3
    baked: float = 0.5
    repainted: float = 0.3
    weathered: float = 0.15
    flash: float = 0.06
    relit: float = 0.1
    painted_light: float = 0.12
    unlit: float = 0.04
    uneven: float = 0.2
    jpeg: float = 0.1
    one_view: float = 0.04
    background: float = 0.04
    no_geometry: float = 0.15
    rough_geometry: float = 0.2
    coarse_geometry: float = 0.15
    refitted: float = 0.5


@dataclass(frozen=True)
class Pixels:
    """The N masked pixels of some views."""

    position: Tensor  # [N,3]
    normal: Tensor  # [N,3], the mesh's
    visible: Tensor  # [N,LIGHT_DIRECTIONS], whether the mesh leaves the sky open
    colour: Tensor  # [N,3], linear and unclipped
    irradiance: Tensor  # [N,3]
    material: Tensor  # [N,5]: linear albedo, roughness, metallic
    true_normal: Tensor  # [N,3], with the relief that the mesh lacks


@dataclass(frozen=True)
class Scene:
    cameras: list[Camera]
    mask: Tensor  # [V,H,W]
    baked: bool
    directions: Tensor  # [LIGHT_DIRECTIONS,3]
    pixels: Pixels

    @property
    def view_of(self) -> Tensor:
        """Each pixel's view, [N]."""
        return self.mask.nonzero()[:, 0]

    def changed(self, **columns: Tensor) -> "Scene":
        return replace(self, pixels=replace(self.pixels, **columns))


def join_columns(parts: list, device: torch.device) -> list[Tensor]:
    """The tensors of several dataclasses, joined field by field. Halves become floats."""
    joined = (torch.cat([getattr(p, field.name) for p in parts]).to(device) for field in fields(parts[0]))
    return [values.float() if values.is_floating_point() else values for values in joined]


def pick_views(count: int, wanted: int, one_view: bool, rng: np.random.Generator) -> list[int]:
    """Views spread round an object. Attention over copies of one view is the same as over that view."""
    start = int(rng.integers(count))
    return [
        (start + int((i + rng.random()) * count / wanted) * (not one_view)) % count for i in range(wanted)
    ]


def to_images(mask: Tensor, values: Tensor, fill: float = 0) -> Tensor:
    """Per-pixel values [N,C] as images [V,H,W,C]."""
    images = values.new_full((*mask.shape, values.shape[1]), fill)
    images[mask] = values
    return images

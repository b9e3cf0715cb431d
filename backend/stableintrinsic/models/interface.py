"""What every estimator takes and gives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor


@dataclass(frozen=True)
class Geometry:
    """What the mesh and the light fit say about each of the N masked pixels."""

    position: Tensor  # [N,3], in the unit sphere
    normal: Tensor  # [N,3]
    to_eye: Tensor  # [N,3]
    camera_normal: Tensor  # [N,3], in its view's frame
    depth: Tensor  # [N,1], behind the object's centre
    projections: Tensor  # [V,3,4], of each view's camera
    directions: Tensor  # [D,3]
    transfer: Tensor  # [N,D+2]
    lights: Tensor  # [D+2,3]
    shading: Tensor  # [N,3], from those lights or from a finer fit

    def changed(self, change: Callable[[Tensor], Tensor]) -> "Geometry":
        """With `change` made to each of the per-pixel values."""
        shared = ("projections", "directions", "lights")
        return Geometry(
            **{key: value if key in shared else change(value) for key, value in vars(self).items()}
        )


@dataclass(frozen=True)
class Views:
    """Square views of one object. Per-pixel values are listed in the order of `mask.nonzero()`.

    In a training batch everything has a leading dimension, and all V*H*W pixels are listed.
    """

    mask: Tensor  # [V,H,W]
    colour: Tensor  # [N,3], linear
    geometry: Geometry | None = None
    baked: Tensor | bool = False  # the colours come from a texture, so highlights do not follow the eye


@dataclass(frozen=True)
class Estimate:
    albedo: Tensor  # [N,3], linear
    roughness: Tensor  # [N,1]
    metal_logit: Tensor  # [N,1], the log odds of metal; `decide_metal` turns them into a map
    irradiance: Tensor  # [N,3], linear, over pi
    normal: Tensor  # [N,3], in its view's frame
    depth: Tensor  # [N,1]


class Estimator(Protocol):
    @property
    def view_px(self) -> int:
        """The size of the views it wants. It must also take views of half that size."""

    def estimate(self, views: Views) -> Estimate: ...


def decide_metal(logit: Tensor) -> Tensor:
    """Metallic from its log odds. Half metal is always wrong, and false metal is worse than none."""
    return ((logit - 1.2) / 0.5).clamp(0, 1)

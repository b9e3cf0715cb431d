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
    eyes: Tensor | None = None  # [V,3], the cameras' places, in radii of the object


@dataclass(frozen=True)
class Estimate:
    albedo: Tensor  # [N,3], linear
    roughness: Tensor  # [N,1]
    metal_logit: Tensor  # [N,1], the log odds of metal; `decide_metal` turns them into a map
    irradiance: Tensor | None = None  # [N,3], linear, over pi
    normal: Tensor | None = None  # [N,3], in its view's frame
    depth: Tensor | None = None  # [N,1]
    residual: Tensor | None = None  # [N,3], linear: the colour that albedo times irradiance leaves over
    unlit_logit: Tensor | None = None  # [N,1], the log odds that the colour is the albedo already

    def changed(self, change: Callable[[Tensor], Tensor]) -> "Estimate":
        """With `change` made to each map that there is."""
        return Estimate(**{key: change(value) for key, value in vars(self).items() if value is not None})


@dataclass(frozen=True)
class Traits:
    view_px: int  # one that uses geometry must also take views of half this size
    uses_geometry: bool = False
    keeps_detail: bool = False  # its albedo's fine structure is the image's own
    gives_material: bool = True
    published_steps: int = 1
    also_gives: tuple[str, ...] = ()  # of irradiance, normal and depth


class Estimating(Protocol):
    """An estimator whose device and sampler have been chosen."""

    @property
    def traits(self) -> Traits: ...

    def estimate(self, views: Views) -> Estimate: ...


class Estimator(Estimating, Protocol):
    def placed(self, device: str) -> "Estimator":
        """Moved to `device`, in the form that runs fastest there. Views and estimates stay on the CPU."""

    def estimate(self, views: Views, steps: int = 1, seed: int = 0) -> Estimate:
        """`steps` and `seed` are for a model that samples."""


_METAL_FROM, _METAL_SPAN = 1.2, 0.5


def decide_metal(logit: Tensor) -> Tensor:
    """Metallic from its log odds. Half metal is always wrong, and false metal is worse than none."""
    return ((logit - _METAL_FROM) / _METAL_SPAN).clamp(0, 1)


def metal_logit_of(metallic: Tensor) -> Tensor:
    """For a model that gives metallic itself, which `decide_metal` then leaves as it is."""
    return _METAL_FROM + _METAL_SPAN * metallic

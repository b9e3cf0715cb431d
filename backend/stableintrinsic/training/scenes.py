"""What both sources of training data give: a batch of lit views with their truth, before any camera."""

from dataclasses import dataclass

import torch
from torch import Tensor

KEY_LIGHTS = 4


@dataclass(frozen=True)
class Mix:
    """How often each kind of sample is made. docs/training.md describes each."""

    captured: float = 0.3
    baked: float = 0.45
    repainted: float = 0.4
    weathered: float = 0.12
    soiled: float = 0.08
    flash: float = 0.04
    spotlit: float = 0.06
    relit: float = 0.08
    painted_light: float = 0.08
    unlit: float = 0.04
    uneven: float = 0.15
    jpeg: float = 0.06
    one_view: float = 0.1
    background: float = 0.04
    no_geometry: float = 0.3
    rough_geometry: float = 0.15
    coarse_geometry: float = 0.15
    tumbled: float = 0.25
    refitted: float = 0.6


@dataclass(frozen=True)
class Scene:
    """B objects in V views. All N = V*H*W pixels are listed; those off the mask hold anything finite."""

    mask: Tensor  # [B,V,H,W]
    poses: Tensor  # [B,V,4,4], camera to world
    projections: Tensor  # [B,V,3,4]
    position: Tensor  # [B,N,3]
    normal: Tensor  # [B,N,3], the mesh's
    visible: Tensor  # [B,N,LIGHT_DIRECTIONS], whether the mesh leaves the sky open
    key_directions: Tensor  # [B,KEY_LIGHTS,3], of a strong light that the fit would find; else zero
    key_visible: Tensor  # [B,N,KEY_LIGHTS]
    colour: Tensor  # [B,N,3], linear and unclipped
    irradiance: Tensor  # [B,N,3]
    material: Tensor  # [B,N,5]: linear albedo, roughness, metallic
    true_normal: Tensor  # [B,N,3], with the relief that the mesh lacks

    @classmethod
    def join(cls, scenes: list["Scene"]) -> "Scene":
        if len(scenes) == 1:
            return scenes[0]
        return cls(*(torch.cat(parts) for parts in zip(*(vars(s).values() for s in scenes), strict=True)))

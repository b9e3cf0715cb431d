"""The per-pixel inputs of `compact`."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..colour import to_log, to_srgb
from ..lighting.fit import BOUNCE_LIGHTS, DIRECT, light_shares
from ..lighting.shader import mirror
from .interface import Geometry, Views

FEATURES = 24
LIGHT_DIRECTIONS = 64
BASIS = LIGHT_DIRECTIONS + BOUNCE_LIGHTS + 20


@dataclass(frozen=True)
class Inputs:
    """A batch of B objects: their views whole, and N chosen pixels of each in random order."""

    images: Tensor  # [B,V,H,W,FEATURES]
    pixel: Tensor  # [B,N], indices into V*H*W
    log_colour: Tensor  # [B,N,3]
    log_shading: Tensor  # [B,N,3]
    position: Tensor  # [B,N,3]
    camera_normal: Tensor  # [B,N,3]
    basis: Tensor  # [B,N,BASIS]

    @classmethod
    def join(cls, batches: list["Inputs"]) -> "Inputs":
        return cls(*(torch.cat(parts) for parts in zip(*(vars(b).values() for b in batches), strict=True)))


def prepare(views: Views, chosen: Tensor) -> Inputs:
    """The inputs for one object, with `chosen` [N] indexing its masked pixels."""
    geometry, log_colour = views.geometry, to_log(views.colour)
    one = torch.ones_like(log_colour[:, :1])
    if geometry is None:
        log_shading = position = camera_normal = torch.zeros_like(log_colour)
        cues, basis = one.new_zeros(len(one), 6), one.new_zeros(len(chosen), BASIS)
    else:
        log_shading = geometry.shading.log()
        position, camera_normal = geometry.position, geometry.camera_normal
        reflected = geometry.normal if views.baked else mirror(geometry.to_eye, geometry.normal)
        cues, basis = _cues(geometry, reflected), _basis(geometry, reflected, chosen)

    grey_shading = log_shading.mean(1, keepdim=True)
    delit = log_colour.mean(1, keepdim=True) - grey_shading
    columns = [
        one,
        one * views.baked,
        to_srgb(views.colour) * 3 - 1,
        _opponent(log_colour + 2.5),
        _opponent(log_colour - log_colour.mean(0)),
        _opponent(log_shading),
        (delit - delit.mean()) * 1.2,
        camera_normal,
        cues,
    ]
    pixel = views.mask.flatten().nonzero()[:, 0]
    images = one.new_zeros(views.mask.numel(), FEATURES).index_copy_(0, pixel, torch.cat(columns, 1))
    picked = (values[chosen] for values in (pixel, log_colour, log_shading, position, camera_normal))
    return Inputs(*(part[None] for part in (images.view(*views.mask.shape, FEATURES), *picked, basis)))


def _opponent(log_rgb: Tensor) -> Tensor:
    """Brightness and two colour differences, at about unit scale."""
    return log_rgb @ log_rgb.new_tensor([[0.25, 1.5, -0.75], [0.25, 0, 1.5], [0.25, -1.5, -0.75]])


def _cues(geometry: Geometry, reflected: Tensor) -> Tensor:
    """Whether there is a mesh, depth, occlusion, grazing, and the light a mirror would show."""
    lobe = (reflected @ geometry.directions.T).sub_(1).mul_(12).exp_()
    strength = geometry.lights[DIRECT].mean(1, keepdim=True)
    seen = (lobe * geometry.transfer[:, DIRECT].sign()) @ pad(strength, (0, 1), value=1)
    mirrored, open_sky = (seen / lobe.sum(1, keepdim=True)).split(1, 1)
    sky_share = geometry.transfer[:, DIRECT].sum(1, keepdim=True)
    grazing = (1 - (reflected * geometry.normal).sum(1, keepdim=True).abs()) ** 3
    columns = [geometry.depth, sky_share * 3 - 2, grazing * 2, (mirrored + 0.1).log(), open_sky * 2 - 1]
    return pad(torch.cat(columns, 1), (0, 1), value=1)


def _basis(geometry: Geometry, reflected: Tensor, chosen: Tensor) -> Tensor:
    def harmonics(direction: Tensor) -> Tensor:
        direction = normalize(direction[chosen], dim=1)
        squares = direction[:, :2].square() - 1 / 3
        return torch.cat([direction, direction * direction.roll(1, 1), squares], 1)

    smooth = torch.cat([harmonics(geometry.normal), harmonics(reflected), geometry.position[chosen]], 1)
    shares = light_shares(geometry.transfer[chosen], geometry.lights)
    return pad(torch.cat([shares, smooth * 0.05], 1), (0, 1), value=1)

"""The per-pixel inputs of `compact`."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..colour import to_log, to_srgb
from ..lighting.fit import BOUNCE_LIGHTS, DIRECT, light_shares
from ..lighting.shader import diffuse_transfer, mirror
from ..tensors import dot, fused, rows_of
from .interface import Geometry, Views

FEATURES, BASIC_FEATURES = 40, 24
"""With `basic`, `prepare` leaves out the later channels, which some models do not read."""
LIGHT_DIRECTIONS = 64
MATTE_BASIS = LIGHT_DIRECTIONS + BOUNCE_LIGHTS + 20
BASIS = MATTE_BASIS + LIGHT_DIRECTIONS
"""What light can look like on a matte surface, and then in a reflection."""
SAME_POINT = 0.025
"""How near, in radii of the object, the points that two views see must be to count as one."""
_CUES, _BASIC_CUES = 22, 6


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
    place: Tensor  # [B,N,3]: the position or, without a mesh, where the pixel is among the images

    def first_views(self) -> Tensor:
        """The sRGB colour and mask [B,H,W,4] that went in."""
        return torch.cat([(self.images[:, 0, ..., 2:5] + 1) / 3, self.images[:, 0, ..., :1]], 3)

    def changed(self, change: Callable[[Tensor], Tensor]) -> "Inputs":
        return Inputs(*map(change, vars(self).values()))


@fused
def prepare(views: Views, chosen: Tensor, meshed: Tensor | float = 1, basic: bool = False) -> Inputs:
    """The inputs for one object or a batch, with `chosen` [N] indexing the listed pixels.

    Objects of a batch for which `meshed` [B,1,1] is 0 are given as if they had no geometry.
    """
    geometry, log_colour = views.geometry, to_log(views.colour)
    one = torch.ones_like(log_colour[..., :1])
    if geometry is None:
        meshed = 0
        log_shading = position = camera_normal = torch.zeros_like(log_colour)
        cues, basis = (
            one.new_zeros(*one.shape[:-1], _BASIC_CUES if basic else _CUES),
            one.new_zeros(*chosen.shape, BASIS),
        )
    else:
        log_shading, position, camera_normal = (
            values * meshed for values in (geometry.shading.log(), geometry.position, geometry.camera_normal)
        )
        reflected = mirror(geometry.to_eye, geometry.normal).lerp(geometry.normal, one * views.baked)
        found = _cues(geometry, reflected, basic)
        if not basic:
            found.append(_against_other_views(views, geometry, log_colour.mean(-1, keepdim=True)))
        cues = torch.cat(found, -1) * meshed
        basis = _basis(geometry, reflected, chosen) * meshed

    def centred(values: Tensor) -> Tensor:
        return values - rows_of(values, chosen).mean(-2, keepdim=True)

    columns = [
        one,
        one * views.baked,
        to_srgb(views.colour) * 3 - 1,
        _opponent(log_colour + 2.5),
        _opponent(centred(log_colour)),
        _opponent(log_shading),
        centred((log_colour - log_shading).mean(-1, keepdim=True)) * 1.2,
        camera_normal,
        cues,
    ]
    images = _as_images(views.mask, torch.cat(columns, -1))
    picked = [rows_of(values, chosen) for values in (log_colour, log_shading, position, camera_normal)]
    pixel = chosen if chosen.ndim == 2 else views.mask.flatten().nonzero()[chosen, 0]
    place = picked[2] + _among_images(pixel, *views.mask.shape[-2:]) * (1 - meshed)
    inputs = Inputs(images, pixel, *picked, basis, place)  # type: ignore[call-arg]
    return inputs if chosen.ndim == 2 else inputs.changed(lambda part: part[None])


def _among_images(pixel: Tensor, height: int, width: int) -> Tensor:
    row = pixel // width
    return torch.stack([pixel % width / width * 2 - 1, row % height / height * 2 - 1, row // height], -1)


def _as_images(mask: Tensor, values: Tensor) -> Tensor:
    if mask.ndim == 4:
        return values.view(*mask.shape, -1) * mask[..., None]
    return values.new_zeros(*mask.shape, values.shape[1]).index_put_((mask,), values)


def _opponent(log_rgb: Tensor) -> Tensor:
    """Brightness and two colour differences, at about unit scale."""
    red, green, blue = log_rgb.unbind(-1)
    return torch.stack([(red + green + blue) / 4, (red - blue) * 1.5, (2 * green - red - blue) * 0.75], -1)


def _cues(geometry: Geometry, reflected: Tensor, basic: bool) -> list[Tensor]:
    """Depth, occlusion, grazing, the light that mirrors would show, the fit's shadows, and where it is."""
    direct, strength = geometry.transfer[..., DIRECT], geometry.lights[..., DIRECT, :].mean(-1, keepdim=True)
    away, is_open = (reflected @ geometry.directions.mT).sub_(1), direct.sign()
    table = pad(strength, (0, 1), value=1)

    def mirrored(sharpness: float) -> tuple[Tensor, Tensor]:
        lobe = (away * sharpness).exp_()
        total = lobe.sum(-1, keepdim=True)
        light, open_sky = (lobe.mul_(is_open) @ table / total).split(1, -1)
        return (light + 0.1).log(), open_sky * 2 - 1

    cues = [
        geometry.depth,
        direct.sum(-1, keepdim=True) * 3 - 2,
        (1 - dot(reflected, geometry.normal).abs()) ** 3 * 2,
        *mirrored(12),
        torch.ones_like(geometry.depth),
    ]
    if basic:
        return cues
    unshadowed = diffuse_transfer(geometry.normal, geometry.directions) @ strength
    return [
        *cues,
        mirrored(40)[0],
        mirrored(4)[0],
        (unshadowed + 0.1).log(),
        geometry.normal,
        reflected,
        geometry.position * 1.5,
    ]


def _against_other_views(views: Views, geometry: Geometry, level: Tensor) -> Tensor:
    """How a point's brightness differs in the other views that see it. Only gloss and metal differ."""
    count, height, width = views.mask.shape[-3:]
    own = torch.cat([geometry.position, geometry.normal * SAME_POINT, level], -1)
    total, seen, above, below = torch.zeros(4, *level.shape, device=level.device)
    images = _as_images(views.mask, own).flatten(-3, -2)
    for view in range(0 if views.baked is True else count):
        projection = geometry.projections[..., view, None, :, :]
        x, y, depth = (
            dot(geometry.position, projection[..., row, :3]) + projection[..., row, 3:] for row in range(3)
        )
        column, row = (
            (share / depth.clamp(min=1e-3) * size).clamp(0, size - 1).long()
            for share, size in ((x, width), (y, height))
        )
        gap = own - rows_of(images[..., view, :, :], (row * width + column)[..., 0])
        distance = gap[..., :6].square().sum(-1, keepdim=True)
        same = (distance < SAME_POINT**2) & (distance > 0)
        difference = gap[..., 6:] * same
        total, seen = total + difference, seen + same
        above, below = torch.maximum(above, difference), torch.minimum(below, difference)
    found = torch.cat([total / seen.clamp(min=1) * 3, above * 3, below * 3, seen.clamp(max=2) / 2], -1)
    return found.clamp(-4, 4) * (1 - torch.ones_like(level) * views.baked)


def _basis(geometry: Geometry, reflected: Tensor, chosen: Tensor) -> Tensor:
    def harmonics(direction: Tensor) -> Tensor:
        direction = normalize(rows_of(direction, chosen), dim=-1)
        squares = direction[..., :2].square() - 1 / 3
        return torch.cat([direction, direction * direction.roll(1, -1), squares], -1)

    smooth = [harmonics(geometry.normal), harmonics(reflected), rows_of(geometry.position, chosen)]
    transfer = rows_of(geometry.transfer, chosen)
    matte = torch.cat([light_shares(transfer, geometry.lights), torch.cat(smooth, -1) * 0.05], -1)
    lobes = (rows_of(reflected, chosen) @ (geometry.directions.mT * 25)).softmax(-1)
    return torch.cat([pad(matte, (0, 1), value=1), lobes * transfer[..., DIRECT].sign()], -1)

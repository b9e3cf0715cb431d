"""Ambient occlusion, as a texture and for the creases that the network is too coarse to see."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ..capture import Atlas, Capture
from ..colour import to_log
from ..geometry.asset import Asset, read_mesh
from ..geometry.cameras import sphere_directions
from ..geometry.raster import Texels, UvLayout
from ..geometry.surface import RAY_LIFT, Surface, unblocked
from ..images import linear_colour, resize, to_integers, write_png
from ..parallel import spans
from .baking import layouts
from .carry import NORMAL_WEIGHT, corrected, encode_maps, places_on
from .fields import SampleField

CREASE_WIDTH = 0.02
"""In radii of the object: a little over a network pixel."""
PROBE_DIRECTIONS, CREASE_DIRECTIONS, MAP_DIRECTIONS = 20, 64, 128
MOST_CREASE_TEXELS = 250_000

BOUNCE = 0.1
"""The light left in a wholly closed crease."""


def bake_occlusion(capture: Capture, output: Path, progress: Callable[[str, float], None]) -> None:
    """Write the ambient occlusion of each of the capture's atlases into `output`."""
    assert capture.mesh
    asset = Asset.from_mesh(read_mesh(capture.mesh))
    for index, (atlas, layout) in enumerate(
        zip(capture.atlases, layouts(asset.mesh, capture.atlases), strict=True)
    ):
        progress("Casting occlusion", 0.1 + 0.9 * index / len(capture.atlases))
        write_png(output / atlas.file_name("occlusion"), occlusion_map(asset.surface, layout, atlas))


def occlusion_map(surface: Surface, layout: UvLayout, atlas: Atlas) -> np.ndarray:
    """The share of an even sky's light that reaches each texel, as bytes [H,W,1]."""
    texels = _coarse_texels(layout, atlas)
    values, _ = openness(surface, places_on(surface, texels.hits), MAP_DIRECTIONS)
    image = cv2.blur(texels.padded(values.numpy()), (3, 3))
    return to_integers(resize(torch.from_numpy(image)[..., None], atlas.width, atlas.height))


def openness(
    surface: Surface, place: Tensor, count: int, reach: float | None = None
) -> tuple[Tensor, Tensor]:
    """Of `count` directions, those that are open within `reach` of places [N,6].

    Gives their share [N] and their sum [N,3], both weighted by cosine.
    """
    directions, parts = sphere_directions(count), []
    for position, normal in (place[span].split(3, 1) for span in spans(len(place), 1 << 15)):
        cosine = (normal @ directions.T).clamp(min=0)
        origins = position + normal * (RAY_LIFT / NORMAL_WEIGHT)
        visible = unblocked(surface.caster, origins, directions, cosine > 0, reach)
        parts.append((normalize(cosine, 1, 1) * visible) @ pad(directions, (0, 1), value=1))
    sums = torch.cat(parts)
    return sums[:, 3], sums[:, :3]


def lift_creases(
    albedo: np.ndarray, surface: Surface, layout: UvLayout, atlas: Atlas, field: SampleField
) -> None:
    """Brighten an sRGB albedo [H,W,3], in place, where it is more enclosed than the samples around it.

    How far is measured on the albedo itself, so a texture that has no shadows in its creases keeps its look.
    """
    texels = _coarse_texels(layout, atlas)
    place = places_on(surface, texels.hits)
    rows = _near_creases(surface, texels, place)
    while len(rows) > MOST_CREASE_TEXELS:
        shrink = 0.9 * (MOST_CREASE_TEXELS / len(rows)) ** 0.5
        texels = layout.rasterise(max(1, round(texels.width * shrink)), max(1, round(texels.height * shrink)))
        rows = _near_creases(surface, texels, place := places_on(surface, texels.hits))
    weight = ((0.9 - openness(surface, place[rows], PROBE_DIRECTIONS, CREASE_WIDTH)[0]) * 4).clamp(0, 1)
    rows, weight = rows[weight > 0], weight[weight > 0]
    if not len(rows):
        return

    def log_light_and_way_out(places: Tensor) -> tuple[Tensor, Tensor]:
        share, outward = openness(surface, places, CREASE_DIRECTIONS)
        return (share + BOUNCE).log(), outward

    # A crease's wall is compared with the surface that it opens onto, not with other walls.
    own_light, outward = log_light_and_way_out(place[rows])
    facing = normalize(outward + place[rows, 3:] * 0.01, dim=1) * NORMAL_WEIGHT
    neighbours, nearness, gap = field.nearest(torch.cat([place[rows, :3], facing], 1))
    used, slot = neighbours.unique(return_inverse=True)
    around, nearness = field.samples[used], nearness / nearness.sum(1, keepdim=True)
    light, _ = log_light_and_way_out(around.place)
    darkness = ((light[slot] * nearness).sum(1) - own_light).clamp(min=0)
    darkness *= weight * (2 - gap / CREASE_WIDTH).clamp(0, 1)  # a hidden inside is no crease

    small = cv2.resize(albedo, (texels.width, texels.height), interpolation=cv2.INTER_AREA)
    own = to_log(linear_colour(small.reshape(-1, 1, 3)[texels.index[rows].numpy()]))[:, 0].mean(1)
    deficit = (corrected(around.correction, around.log_colour)[:, :3].mean(1)[slot] * nearness).sum(1) - own
    strength = (deficit @ darkness / (darkness @ darkness + 1e-4 * len(place))).clamp(0, 1.2)

    lift = torch.zeros(len(place)).index_copy_(0, rows, darkness * strength)
    image = resize(torch.from_numpy(texels.padded(lift.numpy()))[..., None], atlas.width, atlas.height)
    if not (lifted := image[..., 0].numpy() > 0.004).any():
        return
    log_albedo = to_log(linear_colour(albedo[lifted][:, None]))[:, 0]
    albedo[lifted] = encode_maps(log_albedo + image[torch.from_numpy(lifted)], atlas.bits)


def _coarse_texels(layout: UvLayout, atlas: Atlas) -> Texels:
    longest = max(atlas.width, atlas.height)
    scale = min(1, np.clip(longest / 2, 1024, 2048) / longest)
    return layout.rasterise(max(1, round(atlas.width * scale)), max(1, round(atlas.height * scale)))


def _near_creases(surface: Surface, texels: Texels, place: Tensor) -> Tensor:
    """The texels at or beside one whose one short, slanting ray meets the surface."""
    position, normal = place[:, :3], place[:, 3:] / NORMAL_WEIGHT
    across = torch.linalg.cross(normal, torch.randn(normal.shape, generator=torch.Generator().manual_seed(0)))
    way = 0.6 * normal + 0.8 * normalize(across, dim=1)
    met = np.zeros(texels.height * texels.width, np.uint8)
    met[texels.index.numpy()] = surface.caster.blocked(position + normal * RAY_LIFT, way, CREASE_WIDTH)
    near = cv2.dilate(met.reshape(texels.height, -1), np.ones((3, 3), np.uint8))
    return torch.from_numpy(near.ravel()[texels.index.numpy()].nonzero()[0])

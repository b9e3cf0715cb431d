"""Captures with true maps, such as the `dataset` command renders, as training scenes."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor

from ..capture import MAPS, Capture, CaptureError, SourceMaterial, read_capture
from ..colour import DARKEST_PAINT
from ..errors import UserError
from ..geometry.asset import Asset, read_mesh
from ..geometry.cameras import sphere_directions
from ..geometry.rays import Hits
from ..geometry.surface import Points
from ..images import linear_colour, read_pixels, resize
from ..lighting.shader import DIELECTRIC_REFLECTANCE
from ..models.features import LIGHT_DIRECTIONS
from ..texture.photos import Photo
from ..texture.source import SourceColours, view_of
from ..views import View
from .scenes import KEY_LIGHTS, Scene
from .shots import LEAST_PIXELS, Shots
from .staging import random_cameras, seeded_by

SCAN_VIEWS = 6
_ENCODINGS = dict(zip(MAPS, (None, "linear", "linear"), strict=True))


def object_name(capture: Path) -> str:
    """`chair`, for `chair-0/photos` and `chair-1/scan`. Any other capture is an object of its own."""
    case = capture.parent if capture.name in ("photos", "scan") else capture
    return re.sub(r"-\d+$", "", case.name)


def load_capture(folder: Path, view_px: int) -> Shots | None:
    """None for a capture that shows nothing."""
    try:
        capture = read_capture(folder)
        sources = capture.frames or capture.materials
        if not capture.mesh or not sources or any(set(MAPS) - set(source.truth) for source in sources):
            raise UserError(f"It needs a mesh, and the true {', '.join(MAPS)} for each image.")
        asset = Asset.from_mesh(read_mesh(capture.mesh))
        views = _photos(capture, asset, view_px) if capture.frames else _scan(capture, asset, view_px, folder)
        if not (seen := [pair for pair in views if len(pair[1]) >= LEAST_PIXELS]):
            return None
        columns = _columns(asset, [view for view, _ in seen], torch.cat([material for _, material in seen]))
        return Shots.of(
            columns, [(view.camera, view.mask) for view, _ in seen if view.camera], not capture.frames
        )
    except (CaptureError, UserError) as error:
        raise UserError(f"Cannot train on {folder}. {error}") from error


def _photos(capture: Capture, asset: Asset, view_px: int) -> Iterator[tuple[View, Tensor]]:
    for frame in capture.frames:
        photo = Photo(frame, asset, view_px)
        if view := photo.view():
            maps = (linear_colour(read_pixels(frame.truth[key]), _ENCODINGS[key]) for key in MAPS)
            yield view, photo.as_viewed(_packed(photo.width, photo.height, *maps))[view.mask]


def _scan(capture: Capture, asset: Asset, view_px: int, folder: Path) -> Iterator[tuple[View, Tensor]]:
    def layer(key: str) -> Callable[[Hits], Tensor]:
        materials = [
            SourceMaterial(m.name, texture=m.truth[key], encoding=_ENCODINGS[key]) for m in capture.materials
        ]
        return SourceColours(asset, materials).at

    layers = [SourceColours(asset, capture.materials).at, *map(layer, MAPS)]
    rng, close_ups = seeded_by(folder.parent.name), 0  # they would show the bake's noise
    for camera in random_cameras(asset.surface, asset.outline, view_px, SCAN_VIEWS, close_ups, rng):
        view = view_of(asset.surface, camera, lambda hits: torch.cat([at(hits) for at in layers], 1))
        assert view.points
        # Cycles bakes the front of a face, so a part that is inside out is black, whatever its paint.
        lit = (asset.surface.outside[view.points.hits.face] >= 0) | (
            view.colour[:, :3].amax(1) > DARKEST_PAINT
        )
        mask, values = view.mask.masked_scatter(view.mask, lit), view.colour[lit]
        yield View(mask, values[:, :3], camera, view.points[lit]), values[:, [3, 4, 5, 6, 9]]


def _packed(width: int, height: int, albedo: Tensor, roughness: Tensor, metallic: Tensor) -> Tensor:
    return torch.cat(
        [resize(part, width, height) for part in (albedo, roughness[..., :1], metallic[..., :1])], 2
    )


def _columns(asset: Asset, views: list[View], material: Tensor) -> dict[str, Tensor]:
    points = Points.join([view.points for view in views if view.points])
    return {
        "position": points.position.half(),
        "normal": points.normal.half(),
        "visible": asset.surface.visibility(points, sphere_directions(LIGHT_DIRECTIONS)).contiguous(),
        "colour": torch.cat([view.colour for view in views]).clamp(max=100).half(),
        "material": material.clamp(0, 1).half(),
    }


def captured_scene(columns: dict[str, Tensor]) -> Scene:
    """A capture holds no irradiance or relief, so the colour's ratio and the mesh's normal stand in."""
    normal = columns["normal"]
    return Scene(
        **columns,
        key_directions=normal.new_zeros(len(normal), KEY_LIGHTS, 3),
        key_visible=columns["visible"][..., :KEY_LIGHTS],
        irradiance=columns["colour"] / (columns["material"][..., :3] + DIELECTRIC_REFLECTANCE),
        true_normal=normal,
    )

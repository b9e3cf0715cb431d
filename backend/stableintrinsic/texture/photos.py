"""Photos: cropped for the estimator, corrected at full size, and projected onto the mesh."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from ..capture import Frame
from ..colour import to_log
from ..geometry.asset import Asset
from ..geometry.cameras import Camera, square_around
from ..geometry.raster import nearest_covered
from ..images import resize, sample_pixels
from ..views import View
from .carry import NORMAL_WEIGHT, Samples, corrected, grid_neighbours, places_on, squared_gaps, with_lit
from .frames import read_frame_pixels

LEAST_AGREEMENT = 0.25
FROM_BEHIND = 0.01
"""The weight of a photo that sees a face's back: all there is for a leaf, but wrong for a thin wall."""


class Photo:
    """One frame, loaded, with the square window around its object."""

    def __init__(self, frame: Frame, asset: Asset | None, view_px: int, fine: bool = True) -> None:
        self.colour, self.alpha = read_frame_pixels(frame)
        self.asset, self.view_px = asset, view_px

        # Corrections follow edges at this many times the estimator's size, and are smooth beyond it.
        self.guide_scale = 4 if fine and view_px < 256 else 2
        self.guide_px, self.fade_px = view_px * self.guide_scale, 3 if fine else 1
        self.height, self.width = self.alpha.shape[:2]
        self.camera = asset.camera(frame, self.width, self.height) if asset else None
        self.box, self.masked = self._object_box(), bool(self.alpha.min() < 0.5)

        # Without a mask the mesh's outline is all there is, and background blurs across it.
        self.margin_px = (
            0 if self.masked else min(1 + math.ceil(self.guide_px / (self.box[2] - self.box[0])), 12)
        )

    def view(self) -> View | None:
        """What the estimator sees, or None if the photo does not show the object."""
        guide = self._guide()
        mask = self._centres(guide.solid[..., None].float()).flatten() > 0.99
        camera = points = None
        if self.asset and self.camera:
            camera = self.camera.window(self.box, self.view_px, self.view_px)
            hits = self.asset.surface.caster.cast(camera.position, camera.ray_directions())
            mask &= hits.face >= 0
            points = self.asset.surface.points(hits[mask], camera.position)
        if not mask.any() or guide.agreement < LEAST_AGREEMENT:
            return None
        mask = mask.view(self.view_px, -1)
        return View(mask, self._centres(guide.colour)[mask], camera, points)

    def as_viewed(self, image: Tensor) -> Tensor:
        """An image that is aligned with the photo, cropped and sampled as `view` does it."""
        return self._centres(self._object_window(image, self.guide_px)[0])

    def correct(self, view: View, samples: Samples) -> "Correction":
        """Spread the view's corrections over the window, along the edges of colour and shape."""
        guide = self._guide()
        grid = torch.from_numpy(nearest_covered(view.mask.numpy())).long()
        neighbours, nearness = grid_neighbours(
            grid, (guide.solid.nonzero().flip(1) + 0.5) / self.guide_scale, 2
        )
        if guide.place is not None:
            gaps = squared_gaps(samples.place, neighbours, guide.place) / (0.6 * NORMAL_WEIGHT) ** 2
            nearness = nearness / (1 + gaps.square())
        values = samples.blend(neighbours, nearness, log_colour := to_log(guide.colour[guide.solid]))
        filled = values[nearest_covered(guide.solid.numpy())]
        return Correction(filled, guide.solid, guide.depth, log_colour, guide.place)

    def maps(self, correction: "Correction") -> tuple[Tensor, Tensor]:
        """Finished values [H,W,5] at the photo's own size, and where [H,W,1] they are of the object."""
        alpha = self.alpha
        if self.asset:
            alpha = alpha * self._unwindowed(
                _grow(correction.solid.float(), self.margin_px + 2)[..., None], cv2.BORDER_CONSTANT
            )
        return corrected(
            self._unwindowed(correction.values, cv2.BORDER_REPLICATE), to_log(self.colour)
        ), alpha

    def as_estimated(self, mask: Tensor, values: Tensor) -> Tensor:
        """The values [N,C] at a view's `mask`, only resized to the photo's [H,W,C]."""
        return self._unwindowed(values[nearest_covered(mask.numpy())], cv2.BORDER_REPLICATE)

    def projector(self, correction: "Correction", most_px: int) -> "Projector":
        """The corrected window, no finer than `most_px`, ready to project."""
        assert self.camera
        size = min(self.box[2] - self.box[0], most_px)
        colour, _ = self._object_window(self.colour, size)
        maps = with_lit(resize(correction.values, size, size), to_log(colour))

        # Pixels on an outline mix two surfaces, so the weight fades towards outlines of any kind.
        camera, depth = self.camera.window(self.box, self.guide_px, self.guide_px), correction.depth
        span = _grow(depth, 1) + _grow(-depth, 1)
        inner = (correction.solid & (span < 10 * depth / camera.focal_px[0])).float()
        fade = (
            avg_pool2d(inner[None], 2 * self.fade_px + 1, 1, self.fade_px)[0]
            .sub(0.4)
            .div(0.6)
            .clamp(min=0)
            .square()
            * inner
        )
        weight = (fade + 0.02) * (1 - _grow((~correction.solid).float(), 1))
        return Projector(camera, maps, torch.stack([depth, weight], 2))

    def _object_box(self) -> tuple[int, int, int, int]:
        left, top, width, height = cv2.boundingRect((self.alpha[..., 0] > 0.5).numpy().view(np.uint8))
        corners = torch.tensor([[left, top], [left + width, top + height]]).float()
        if self.asset and self.camera:
            pixels, depth = self.camera.project(self.asset.outline)
            if (depth > 0).all():
                corners = pixels.clamp(*corners)
        x, y, right, _ = square_around(corners)
        side = math.ceil(right - x) + 1
        return math.floor(x), math.floor(y), math.floor(x) + side, math.floor(y) + side

    def _window(self, image: Tensor, size_px: int) -> Tensor:
        left, top, right, bottom = self.box
        return resize(
            pad(image, (0, 0, -left, right - self.width, -top, bottom - self.height)), size_px, size_px
        )

    def _unwindowed(self, image: Tensor, border: int) -> Tensor:
        left, top, right, _ = self.box
        scale = len(image) / (right - left)
        to_window = np.array([[scale, 0, (0.5 - left) * scale - 0.5], [0, scale, (0.5 - top) * scale - 0.5]])
        flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, (self.width, self.height)
        parts = [
            cv2.warpAffine(c.contiguous().numpy(), to_window, size, flags=flags, borderMode=border)
            for c in image.unbind(2)
        ]
        return torch.from_numpy(np.stack(parts, 2))

    def _object_window(self, image: Tensor, size_px: int) -> tuple[Tensor, Tensor]:
        """The window, without any of the background blurred into it, and its alpha."""
        alpha = self._window(self.alpha, size_px)
        return self._window(image * self.alpha, size_px) / alpha.clamp(min=1e-3), alpha

    def _centres(self, guide: Tensor) -> Tensor:
        """The value at the centre of each of the estimator's pixels."""
        middle = self.guide_scale // 2 - 1
        return avg_pool2d(guide[middle:, middle:].permute(2, 0, 1), 2, self.guide_scale).permute(1, 2, 0)

    def _guide(self) -> "_Guide":
        colour, alpha = self._object_window(self.colour, self.guide_px)
        solid = alpha[..., 0] > 0.8 * alpha.max().clamp(min=0.1)
        depth = torch.zeros(solid.shape)
        if not (self.asset and self.camera):
            return _Guide(colour, solid, depth)

        camera = self.camera.window(self.box, self.guide_px, self.guide_px)
        on_mesh, points = self.asset.surface.look(camera)
        depth[on_mesh] = camera.project(points.position)[1]
        agreement = float((solid & on_mesh).sum() / on_mesh.sum().clamp(min=1)) if self.masked else 1
        solid &= _grow((~on_mesh).float(), self.margin_px) == 0
        place = places_on(self.asset.surface, points.hits)
        return _Guide(colour, solid, depth, place[solid[on_mesh]], agreement)


@dataclass(frozen=True)
class _Guide:
    """A photo's window at its guide's size."""

    colour: Tensor  # [G,G,3]
    solid: Tensor  # [G,G], wholly object
    depth: Tensor  # [G,G]
    place: Tensor | None = None  # [N,6], of the solid pixels
    agreement: float = 1  # the share of the mesh's pixels that the mask has too


@dataclass(frozen=True)
class Correction:
    """A photo's estimate over its window."""

    values: Tensor  # [G,G,5]
    solid: Tensor  # [G,G]
    depth: Tensor  # [G,G], zero off the mesh
    log_colour: Tensor  # [N,3], of the solid pixels
    place: Tensor | None  # [N,6], of those


@dataclass(frozen=True)
class Projector:
    camera: Camera
    maps: Tensor  # [S,S,8]
    depth_and_weight: Tensor  # [G,G,2]

    def project(self, place: Tensor, mode: str = "bicubic") -> tuple[Tensor, Tensor, Tensor]:
        """Which of the places [N,6] this photo sees, with their values [n,8] and weights [n,1]."""
        pixels, depth = self.camera.project(place[:, :3])
        seen_depth, weight = sample_pixels(self.depth_and_weight, pixels, "nearest").unbind(1)
        gap = (depth - seen_depth).abs_().div_(depth).mul_(self.camera.focal_px[0])  # in widths of a pixel
        near = ((weight > 0) & (depth > 0) & (gap < 6)).nonzero()[:, 0]
        place, pixels, gap, weight = (column.index_select(0, near) for column in (place, pixels, gap, weight))
        position, normal = torch.stack(place.unbind(1)).chunk(2)
        to_eye = self.camera.position[:, None] - position
        cosine = (to_eye * normal).sum(0) / (to_eye.square().sum(0).sqrt() * NORMAL_WEIGHT)

        # A surface may slope by a pixel's width times its slant before it counts as hidden.
        shown = gap < 1 + 0.8 / cosine.abs().clamp(min=0.1)
        weight = weight * cosine.square() * torch.where(cosine > 0, 1, FROM_BEHIND) * shown
        values = sample_pixels(self.maps, pixels * (len(self.maps) / self.camera.width), mode)
        return near, values, weight[:, None]


def _grow(image: Tensor, radius: int) -> Tensor:
    return torch.from_numpy(cv2.dilate(image.numpy(), np.ones((2 * radius + 1,) * 2, np.uint8)))

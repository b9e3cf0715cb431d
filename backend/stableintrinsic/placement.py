"""Carries a capture's cameras to a mesh that Blender has turned on import, or the artist has moved."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

from .capture import Capture, Frame, Mesh
from .colour import to_log
from .errors import UserError
from .geometry.asset import Asset, read_mesh
from .geometry.cameras import Camera
from .images import resize, sample_pixels
from .texture.frames import read_frame_pixels

_PROBE_PX, _PROBE_PHOTOS = 256, 6


def place_frames(photos: Capture, placed: Mesh, candidates: np.ndarray) -> list[Frame]:
    """The frames under the best of the matrices [n,4,4], and the earliest of near equals."""
    misfit = np.zeros(1) if np.allclose(candidates, candidates[0]) else None
    if misfit is None and photos.mesh:
        with suppress(UserError):  # the capture's own mesh is only a hint here
            misfit = _mesh_gaps(read_mesh(photos.mesh), placed, candidates)
    if misfit is None:
        misfit = _photo_misfit(photos.frames, Asset.from_mesh(placed), candidates)
    return [_moved(frame, candidates[np.argmax(misfit <= misfit.min() * 1.05)]) for frame in photos.frames]


def _moved(frame: Frame, matrix: np.ndarray) -> Frame:
    pose = frame.camera_to_world
    return frame if pose is None else replace(frame, camera_to_world=matrix @ pose)


def _mesh_gaps(original: Mesh, placed: Mesh, candidates: np.ndarray) -> np.ndarray:
    tree = cKDTree(placed.vertices[:: 1 + len(placed.vertices) // 200_000])
    points = original.vertices[:: 1 + len(original.vertices) // 500]
    return np.array(
        [tree.query(points @ matrix[:3, :3].T + matrix[:3, 3])[0].mean() for matrix in candidates]
    )


def _photo_misfit(frames: list[Frame], asset: Asset, candidates: np.ndarray) -> np.ndarray:
    """Judges by the masks or, where there are none, by whether neighbouring photos agree on the surface."""
    misfit = np.zeros(len(candidates))
    for frame in frames[:: 1 + len(frames) // _PROBE_PHOTOS]:
        image, cameras = _probe(frame, asset, candidates)
        if image[..., 1].min() < 0.5:
            misfit += [1.5 - _share_in_mask(asset, camera, image[..., 1:]) for camera in cameras]
        elif len(frames) > 1:
            others = [other for other in frames if other is not frame]
            beside = min(others, key=lambda other: float(np.linalg.norm(_position(other) - _position(frame))))
            second, its_cameras = _probe(beside, asset, candidates)
            misfit += [
                2 - _agreement(asset, a, image, b, second) for a, b in zip(cameras, its_cameras, strict=True)
            ]
    return misfit


def _position(frame: Frame) -> np.ndarray:
    return np.zeros(3) if frame.camera_to_world is None else frame.camera_to_world[:3, 3]


def _probe(frame: Frame, asset: Asset, candidates: np.ndarray) -> tuple[Tensor, list[Camera]]:
    """A small image of log brightness and alpha, and its camera under each matrix."""
    colour, alpha = read_frame_pixels(frame)
    height, width = alpha.shape[:2]
    cameras = [asset.camera(_moved(frame, matrix), width, height) for matrix in candidates]
    small = resize(torch.cat([colour.mean(2, keepdim=True), alpha], 2), _PROBE_PX, _PROBE_PX)
    small[..., 0] = to_log(small[..., 0])
    return small, [camera.window((0, 0, width, height), _PROBE_PX, _PROBE_PX) for camera in cameras]


def _share_in_mask(asset: Asset, camera: Camera, alpha: Tensor) -> float:
    pixels, depth = camera.project(asset.outline)
    return float(torch.where(depth > 0, sample_pixels(alpha, pixels)[:, 0], 0).mean())


def _agreement(asset: Asset, camera: Camera, image: Tensor, other: Camera, other_image: Tensor) -> float:
    """The correlation of two photos over the points that both see."""
    mask, points = asset.surface.look(camera)
    pixels, depth = other.project(points.position)
    shared = (depth > 0) & ((pixels > 0) & (pixels < _PROBE_PX)).all(1)
    shared &= ~asset.surface.caster.blocked(points.ray_origin, other.position - points.position, 1)
    if shared.sum() < 50:
        return 0
    pairs = torch.stack([image[mask][shared, 0], sample_pixels(other_image, pixels[shared])[:, 0]])
    return float(pairs.corrcoef()[0, 1].nan_to_num())

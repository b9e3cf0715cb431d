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

LEAST_OVERLAP = 0.85
_NEAR = 0.01  # of the diagonal
_PROBE_PX, _PROBE_PHOTOS = 256, 6


def place_frames(photos: Capture, placed: Mesh, candidates: np.ndarray) -> list[Frame]:
    """The frames under the best of the matrices [n,4,4], and the earliest of near equals."""
    candidates, matrix = (
        candidates[np.sort(np.unique(candidates.round(6), axis=0, return_index=True)[1])],
        None,
    )
    if photos.mesh:
        with suppress(UserError):  # the capture's own mesh is only a hint here
            matrix = _by_mesh(read_mesh(photos.mesh).vertices, placed.vertices, candidates)
    if matrix is None:
        matrix = _by_photos(photos.frames, Asset.from_mesh(placed), candidates)
    return [_moved(frame, matrix) for frame in photos.frames]


def _best(misfit: np.ndarray) -> int:
    return int(np.argmax(misfit <= misfit.min() * 1.05))


def _moved(frame: Frame, matrix: np.ndarray) -> Frame:
    pose = frame.camera_to_world
    return frame if pose is None else replace(frame, camera_to_world=matrix @ pose)


def _by_mesh(original: np.ndarray, placed: np.ndarray, candidates: np.ndarray) -> np.ndarray | None:
    """The matrix that takes the capture's vertices onto the placed ones, if there is one."""
    step = 1 + len(original) // 500
    points = np.pad(original[::step], ((0, 0), (0, 1)), constant_values=1)
    near = _NEAR * np.linalg.norm(np.ptp(placed, axis=0))
    if len(original) == len(placed):  # the same mesh, perhaps with its transform applied
        fitted, _, rank, _ = np.linalg.lstsq(points, placed[::step], rcond=None)
        if rank == 4 and abs(points @ fitted - placed[::step]).max() < near / 100:
            return np.vstack([fitted.T, [0, 0, 0, 1]])
    tree = cKDTree(placed[:: 1 + len(placed) // 200_000])
    gaps = np.array([tree.query(points @ matrix[:3].T)[0].mean() for matrix in candidates])
    return np.asarray(candidates[_best(gaps)]) if gaps.min() < near else None


def _by_photos(frames: list[Frame], asset: Asset, candidates: np.ndarray) -> np.ndarray:
    """Judges by the masks or, where there are none, by whether neighbouring photos agree on the surface."""
    misfit, overlaps = np.zeros(len(candidates)), []
    for frame in frames[:: 1 + len(frames) // _PROBE_PHOTOS]:
        image, cameras = _probe(frame, asset, candidates)
        if not (mask := image[..., 1] > 0.5).all():
            outlines = torch.stack([asset.surface.look(camera)[0] for camera in cameras])
            shared, areas = (outlines & mask).sum((1, 2)), outlines.sum((1, 2))
            misfit += 1.5 - (shared / (outlines | mask).sum((1, 2)).clamp(min=1)).numpy()
            overlaps.append(shared / areas.clamp(max=mask.sum()).clamp(min=1))  # either may hold more
        elif len(frames) > 1 and len(candidates) > 1:
            others = [other for other in frames if other is not frame]
            beside = min(others, key=lambda other: float(np.linalg.norm(_position(other) - _position(frame))))
            second, its_cameras = _probe(beside, asset, candidates)
            misfit += [
                2 - _agreement(asset, a, image, b, second) for a, b in zip(cameras, its_cameras, strict=True)
            ]
    if overlaps and torch.stack(overlaps)[:, _best(misfit)].quantile(0.6) < LEAST_OVERLAP:
        raise UserError(
            "The mesh does not line up with the photos' masks. If its transform was applied since the "
            "cameras were solved, import it again."
        )
    return np.asarray(candidates[_best(misfit)])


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

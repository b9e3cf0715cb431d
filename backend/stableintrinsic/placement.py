"""Carries a capture's cameras to a mesh that Blender has turned on import, or the artist has moved."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import cKDTree

from .capture import Capture, Frame, Mesh
from .errors import UserError
from .geometry.asset import Asset, read_mesh
from .images import sample_pixels
from .texture.photos import Photo


def place_frames(photos: Capture, placed: Mesh, candidates: np.ndarray) -> list[Frame]:
    """The frames under the best of the matrices [n,4,4], and the earliest of near equals."""
    misfit = None
    if photos.mesh:
        with suppress(UserError):  # the capture's own mesh is only a hint here
            misfit = _mesh_gaps(read_mesh(photos.mesh), placed, candidates)
    if misfit is None:
        misfit = _outside_masks(photos.frames[:: 1 + len(photos.frames) // 6], placed, candidates)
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


def _outside_masks(frames: list[Frame], placed: Mesh, candidates: np.ndarray) -> np.ndarray:
    """Grows with the share of vertices that each matrix leaves outside the photos' masks."""
    asset, misfit = Asset.from_mesh(placed), np.zeros(len(candidates))
    for frame in frames:
        photo = Photo(frame, None, 1)
        for index, matrix in enumerate(candidates if photo.masked else []):
            pixels, depth = asset.camera(_moved(frame, matrix), photo.width, photo.height).project(
                asset.outline
            )
            inside = torch.where(depth > 0, sample_pixels(photo.alpha, pixels)[:, 0], 0)
            misfit[index] += 1.5 - float(inside.mean())
    return misfit

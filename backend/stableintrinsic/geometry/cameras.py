"""Pinhole cameras with OpenCV lens distortion. They look down -Z with Y up; image rows run down."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize


@dataclass(frozen=True)
class Camera:
    camera_to_world: Tensor  # [4,4]
    width: int
    height: int
    focal_px: tuple[float, float]
    centre_px: tuple[float, float]  # from the image's top left corner, not its first pixel's centre
    distortion: tuple[float, ...] = ()  # k1, k2, p1, p2, k3

    @property
    def position(self) -> Tensor:
        return self.camera_to_world[:3, 3]

    @property
    def rotation(self) -> Tensor:
        return self.camera_to_world[:3, :3]

    def ray_directions(self) -> Tensor:
        """Unit world directions through the pixel centres, [H*W,3]."""
        x = (torch.arange(self.width) + 0.5 - self.centre_px[0]) / self.focal_px[0]
        y = (torch.arange(self.height) + 0.5 - self.centre_px[1]) / self.focal_px[1]
        plane = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1).reshape(-1, 2)
        if any(self.distortion):
            ideal = cv2.undistortPoints(plane.numpy()[:, None], np.eye(3), np.array(self.distortion))
            plane = torch.from_numpy(ideal[:, 0])
        local = torch.stack([plane[:, 0], -plane[:, 1], -torch.ones(len(plane))], 1)
        return normalize(local @ self.rotation.T, dim=1)

    def project(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Pixel coordinates [N,2] of world points, and their depth [N], negative behind."""
        axes = self.rotation.T * self.rotation.new_tensor([[1], [-1], [-1]])
        local = (axes @ points.T).sub_(axes @ self.position[:, None])  # quicker with the points along a row
        (x, y), depth = local[:2] / local[2].clamp(min=1e-6), local[2]
        if any(self.distortion):
            k1, k2, p1, p2, k3 = self.distortion
            r2 = (x * x + y * y).clamp(max=4)
            radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
            x, y = (
                x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
                y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
            )
        (fx, fy), (cx, cy) = self.focal_px, self.centre_px
        return torch.stack([x * fx + cx, y * fy + cy]).T, depth

    @property
    def projection(self) -> Tensor:
        """[3,4], from world points to homogeneous shares of the image's size, but for distortion."""
        (fx, fy), (cx, cy) = self.focal_px, self.centre_px
        lens = torch.tensor([[fx, 0, -cx], [0, -fy, -cy], [0, 0, -1]])
        to_local = torch.cat([self.rotation.T, -self.rotation.T @ self.position[:, None]], 1)
        return lens / torch.tensor([[self.width], [self.height], [1]]) @ to_local

    def window(self, box: tuple[float, float, float, float], width: int, height: int) -> "Camera":
        """The camera that sees the pixel box (left, top, right, bottom) at a new size."""
        left, top, right, bottom = box
        sx, sy = width / (right - left), height / (bottom - top)
        (fx, fy), (cx, cy) = self.focal_px, self.centre_px
        centre_px = ((cx - left) * sx, (cy - top) * sy)
        return replace(self, width=width, height=height, focal_px=(fx * sx, fy * sy), centre_px=centre_px)


def relate(pose: Tensor, points: Tensor, normals: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Directions to the eye, normals in the camera's frame, and depth [...,N,1] behind the origin."""
    rotation, eye = pose[..., :3, :3], pose[..., None, :3, 3]
    return normalize(eye - points, dim=-1), normals @ rotation, -points @ rotation[..., 2:]


def framing_camera(points: Tensor, position: Tensor, size_px: int, roll_rad: float = 0) -> Camera:
    """A square camera at `position` that looks at the origin and frames `points` tightly."""
    back = normalize(position, dim=0)
    up = torch.tensor([0.0, 0, 1] if back[2].abs() < 0.999 else [0.0, 1, 0])
    level = normalize(torch.linalg.cross(up, back), dim=0)
    right = math.cos(roll_rad) * level + math.sin(roll_rad) * torch.linalg.cross(back, level)
    pose = torch.eye(4)
    pose[:3] = torch.stack([right, torch.linalg.cross(back, right), back, position], 1)
    camera = Camera(pose, 1, 1, (1, 1), (0, 0))
    return camera.window(square_around(camera.project(points)[0]), size_px, size_px)


def square_around(pixels: Tensor) -> tuple[float, float, float, float]:
    """The square box that holds pixel coordinates [N,2], with a small margin."""
    low, high = pixels.amin(0), pixels.amax(0)
    (x, y), half = ((low + high) / 2).tolist(), max(float((high - low).max()) * 0.51, 1e-6)
    return x - half, y - half, x + half, y + half


def sphere_directions(count: int) -> Tensor:
    """Evenly spread unit vectors [count,3] on a Fibonacci spiral, from top to bottom."""
    index = torch.arange(count, dtype=torch.float64)
    z, turn = 1 - (2 * index + 1) / count, index * math.pi * (3 - math.sqrt(5))
    ring = (1 - z * z).sqrt()
    return torch.stack([ring * turn.cos(), ring * turn.sin(), z], 1).float()


def cone_directions(axis: Tensor, radius_rad: float, count: int) -> Tensor:
    """Evenly spread unit vectors [count,3] within `radius_rad` of `axis`."""
    cap = sphere_directions(round(2 * count / (1 - math.cos(radius_rad))))[:count]
    across = torch.linalg.svd(axis[None]).Vh[1:]
    return cap @ torch.cat([across, axis[None]])

"""Generated objects: turned vessels, lumps and rounded boxes, as scans so often are."""

import numpy as np
import torch
import trimesh
from scipy.ndimage import gaussian_filter1d

from ..geometry.surface import bounding_sphere
from .assets import Model


def random_shape(seed: int) -> Model:
    """One to three primitives, without textures: the data engine paints them."""
    rng = np.random.default_rng(seed)
    parts = [
        (_vessel, _lump, _box)[rng.choice(3, p=[0.45, 0.35, 0.2])](rng)
        for _ in range(rng.choice([1, 1, 2, 3]))
    ]
    for part in parts[1:]:
        part.apply_scale(rng.uniform(0.25, 0.7))
        part.apply_transform(trimesh.transformations.random_rotation_matrix(rng.random(3)))
        part.apply_translation(parts[0].vertices[rng.integers(len(parts[0].vertices))])
    mesh = trimesh.util.concatenate(parts)
    vertices = torch.tensor(mesh.vertices).float()
    centre, radius = bounding_sphere(vertices)
    return Model(
        name=f"shape{seed}",
        vertices=(vertices - centre) / radius,
        normals=torch.tensor(mesh.vertex_normals).float(),
        uv=torch.zeros(len(vertices), 2),
        faces=torch.tensor(mesh.faces),
        face_texture=torch.full((len(mesh.faces),), -1),
        textures=[],
    )


def _vessel(rng: np.random.Generator) -> trimesh.Trimesh:
    height = np.linspace(-1, 1, 40)
    knots = np.sort(np.r_[-1, rng.uniform(-1, 1, 5), 1])
    widths = np.where(rng.random(7) < 0.5, 1, rng.uniform(0.3, 1, 7)) * rng.uniform(0.3, 1.1)
    radius = gaussian_filter1d(np.interp(height, knots, widths), rng.uniform(0.3, 4))
    wall = np.c_[radius, height]
    inside = (wall * [0.92, 1])[:2:-3] if rng.random() < 0.4 else wall[-1:] * [0.95, 1]
    profile = np.r_[[[0, -1]], wall[:1] * [0.95, 1], wall, inside, inside[-1:] * [0, 1]]
    return trimesh.creation.revolve(profile, sections=32)


def _lump(rng: np.random.Generator) -> trimesh.Trimesh:
    mesh = trimesh.creation.icosphere(4)
    frequency = np.geomspace(1, 16, 40)
    waves = np.sin(mesh.vertices @ (rng.normal(size=(3, 40)) * frequency) + rng.uniform(0, 7, 40))
    relief = (np.abs(waves) if rng.random() < 0.5 else waves) @ frequency ** -rng.uniform(0.7, 1.6)
    mesh.vertices *= np.exp((relief - relief.mean()) * rng.uniform(0.01, 0.16))[:, None] * rng.uniform(
        0.5, 1, 3
    )
    return mesh


def _box(rng: np.random.Generator) -> trimesh.Trimesh:
    mesh = trimesh.creation.icosphere(4)
    mesh.vertices *= rng.uniform(0.3, 1, 3) / np.linalg.norm(
        mesh.vertices, rng.uniform(4, 30), 1, keepdims=True
    )
    return mesh

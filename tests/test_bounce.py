"""The light that an object sheds on itself, against closed forms."""

import pytest
import torch
import trimesh

from stableintrinsic.geometry.cameras import sphere_directions
from stableintrinsic.geometry.rays import Hits
from stableintrinsic.geometry.surface import Points, Surface
from stableintrinsic.lighting.shader import diffuse_transfer, gather_light
from stableintrinsic.refinement.bounce import patch_radiance, trace

DIRECTIONS = sphere_directions(256)


def sampled(mesh, faces, count=3000):
    """The surface of those faces, and random points on it."""
    triangles = torch.tensor(mesh.triangles[faces]).float()
    surface, chance = Surface(triangles, torch.zeros_like(triangles)), torch.Generator().manual_seed(0)
    weights = torch.rand(count, 2, generator=chance)
    weights = weights.where(weights.sum(1, keepdim=True) < 1, 1 - weights)
    return surface, Hits(torch.randint(len(triangles), (count,), generator=chance), weights)


def bounce_on(surface, points, glow, albedo):
    paths = trace(surface, points, DIRECTIONS)
    radiance = patch_radiance(surface, points, DIRECTIONS, paths, glow.expand(-1, 3), albedo.expand(-1, 3))
    return gather_light(paths, diffuse_transfer(points.normal, DIRECTIONS), radiance)[:, 0]


def test_the_inside_of_a_thin_bowl_is_lit_by_its_inside():
    ball = trimesh.creation.icosphere(3)
    surface, hits = sampled(ball, ball.triangles_center[:, 2] < 0)
    points = Points.join([surface.points(hits, torch.zeros(3)), surface.points(hits)])
    glow = torch.tensor([0.2, 1]).repeat_interleave(len(hits.face))[:, None]
    inside, outside = bounce_on(surface, points, glow, glow * 0 + 0.5).chunk(2)
    assert float(inside.mean()) == pytest.approx(
        0.2 / 2, rel=0.05
    )  # it fills half of each inner point's view
    assert outside.mean() < 0.01


def test_the_unseen_depths_of_a_dark_tube_are_as_dim_as_the_sky_leaves_them():
    radius, top = 0.25, 0.95
    tube = trimesh.creation.cylinder(radius, 2 * top, sections=48)
    surface, hits = sampled(tube, tube.face_normals[:, 2] < 0.5, 20_000)
    points = surface.points(hits, torch.zeros(3))
    points = points[points.position[:, 2] > top - 0.2]

    def sky_share(position):
        depth = (top - position[:, 2:]) / (2 * radius)
        return (depth**2 + 0.5) / (depth**2 + 1).sqrt() - depth

    origins, ways = points.ray_origin.repeat_interleave(256, 0), DIRECTIONS.repeat(len(points.position), 1)
    met = surface.caster.cast(origins, ways)
    lit = sky_share(Hits(met.face.clamp(min=0), met.barycentric).interpolate(surface.triangles))[:, 0]
    true = ((lit * (met.face >= 0)).view(-1, 256) * diffuse_transfer(points.normal, DIRECTIONS)).sum(1)
    found = bounce_on(surface, points, glow := sky_share(points.position), glow * 0)
    assert float(found.mean()) == pytest.approx(float(true.mean()), rel=0.1)

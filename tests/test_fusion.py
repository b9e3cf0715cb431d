"""Fusion and detail, apart from the network: stand-in estimators make the right answer known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

from stableintrinsic import device, pipeline
from stableintrinsic.capture import MAPS, Atlas, Capture, Frame, Mesh, SourceMaterial, write_mesh_arrays
from stableintrinsic.colour import to_srgb
from stableintrinsic.geometry.asset import Asset
from stableintrinsic.images import to_integers
from stableintrinsic.models.interface import Estimate, Traits
from stableintrinsic.views import SHADING_SPREADS
from stableintrinsic_addon.capture.studio import FOV_RAD, orbit_pose


@pytest.fixture
def estimate(monkeypatch, tmp_path):
    def run(capture, albedo_of):
        class Known:
            traits = Traits(64, uses_geometry=True, keeps_detail=True)

            def placed(self, device):
                return self

            def estimate(self, views, steps, seed):
                half = torch.full((len(views.colour), 1), 0.5)
                return Estimate(albedo_of(views), half, half - 9, views.colour, views.colour, half)

        monkeypatch.setattr(device, "kept_estimator", lambda name: Known())
        monkeypatch.setattr(device, "best_device", lambda: "cpu")
        report = pipeline.estimate(capture, tmp_path / "out")
        return report, np.asarray(Image.open(tmp_path / "out" / report["textures"][0]["albedo"]), float)

    return run


def shattered_ball(folder, size):
    """A ball whose 320 faces are each an island, shuffled over the atlas."""
    ball = trimesh.creation.icosphere(2)
    cell = np.stack(np.divmod(np.random.default_rng(0).permutation(320), 18), 1)
    uv = (cell[:, None] + [[0.1, 0.1], [0.9, 0.1], [0.5, 0.9]]) / 18
    mesh = Mesh(ball.vertices, ball.faces, ball.triangles, uv, colours=np.ones((320, 3, 3)))
    write_mesh_arrays(mesh, folder / "ball.npz")
    return mesh, Capture(mesh=folder / "ball.npz", atlases=[Atlas("ball", size, size)])


def at_uv(texture, uv):
    return texture[((1 - uv[..., 1]) * len(texture)).astype(int), (uv[..., 0] * len(texture)).astype(int)]


def light(position):
    return 0.55 + 0.4 * position[..., 2:]


def test_light_leaves_no_seams_between_islands(estimate, tmp_path):
    mesh, capture = shattered_ball(tmp_path, 512)
    write_mesh_arrays(replace(mesh, colours=light(mesh.normals) * [0.6, 0.4, 0.2]), capture.mesh)
    capture = replace(capture, materials=[SourceMaterial("lit", vertex_colours=True)])
    _, albedo = estimate(capture, lambda views: views.colour / light(views.geometry.position))
    assert abs(albedo - to_srgb(torch.tensor([0.6, 0.4, 0.2])).numpy() * 255).max() < 3  # padding included


@pytest.mark.parametrize(("spreads", "paper", "print_"), [((-2, -1), 205, 60), (SHADING_SPREADS, 150, 40)])
def test_lettering_far_finer_than_the_network_keeps_its_contrast(
    estimate, tmp_path, monkeypatch, spreads, paper, print_
):
    """Taken as lit, it gets twice its light. As it is, without shading, it keeps its own."""
    monkeypatch.setattr("stableintrinsic.views.SHADING_SPREADS", spreads)
    mesh, capture = shattered_ball(tmp_path, 1024)
    ink = np.kron(np.random.default_rng(0).random((512, 512)) < 0.3, np.ones((2, 2), bool))
    Image.fromarray(np.where(ink, 40, 150).astype(np.uint8)).save(tmp_path / "print.png")
    capture = replace(capture, materials=[SourceMaterial("print", texture=tmp_path / "print.png")])
    _, albedo = estimate(capture, lambda views: views.colour * 2)
    inside = np.einsum(
        "nk,fkc->fnc",
        np.random.default_rng(1).dirichlet([4] * 3, 50),
        mesh.uv * 0.9 + mesh.uv.mean(1)[:, None] * 0.1,
    )
    grey, inked = at_uv(albedo[..., 1], inside), at_uv(ink, inside)
    assert grey[~inked] == pytest.approx(paper, abs=2)
    assert grey[inked] == pytest.approx(print_, abs=4)


def test_too_bright_an_estimate_is_dimmed_rather_than_clipped(estimate, tmp_path):
    mesh, capture = shattered_ball(tmp_path, 128)
    write_mesh_arrays(replace(mesh, colours=light(mesh.normals) * [1, 1, 1]), capture.mesh)
    capture = replace(capture, materials=[SourceMaterial("shaded", vertex_colours=True)])
    _, albedo = estimate(capture, lambda views: views.colour * 2)
    expected = to_srgb(torch.tensor(light(mesh.normals.mean(1)))).numpy() * 255
    assert abs(at_uv(albedo, mesh.uv.mean(1)) - expected).max() < 10


def test_a_smaller_texture_averages_the_grain(estimate, tmp_path):
    mesh, capture = shattered_ball(tmp_path, 256)
    grain = np.random.default_rng(0).integers(100, 156, (768, 768), np.uint8)
    Image.fromarray(grain).save(tmp_path / "grain.png")
    capture = replace(capture, materials=[SourceMaterial("sand", texture=tmp_path / "grain.png")])
    _, albedo = estimate(capture, lambda views: views.colour)
    assert at_uv(albedo[..., 0], mesh.uv.mean(1)).std() == pytest.approx(grain.std() / 3, rel=0.2)


def test_photos_land_on_the_right_texels_and_their_background_on_none(estimate, tmp_path):
    def paint(position):
        return np.array([0.25, 0.55, 0.25]) + position * [0.15, 0.1, 0.15]

    mesh, capture = shattered_ball(tmp_path, 256)
    asset, frames = Asset.from_mesh(mesh), []
    for index in range(3):
        pose = np.array(orbit_pose((0, 0, 0), 1.2, index * 2.1, 0.7))
        frames.append(Frame(tmp_path / f"{index}.png", pose, {"camera_angle_x": FOV_RAD}))
        mask, points = asset.surface.look(asset.camera(frames[-1], 600, 500))
        photo = np.full((500, 600, 3), [255.0, 0, 255])
        photo[mask] = paint(points.position.numpy()) * 255
        Image.fromarray(photo.round().astype(np.uint8)).reduce(2).save(frames[-1].image)
    away = replace(
        frames[0], image=tmp_path / "away.png", camera_to_world=frames[0].camera_to_world * [-1, 1, -1, 1]
    )
    Image.open(frames[0].image).save(away.image)
    report, albedo = estimate(replace(capture, frames=[*frames, away]), lambda views: views.colour)

    centres = mesh.normals.mean(1)
    error = abs(at_uv(albedo, mesh.uv.mean(1)) - paint(centres) * 255)
    assert error[centres[:, 2] > 0.1].max() < 2.5
    assert albedo[..., 1].min() > 110 and albedo[..., ::2].max() < 108  # neither black nor magenta
    assert 0.55 < report["textures"][0]["coverage"] < 0.85
    assert [warning.split()[0] for warning in report["warnings"]] == ["away.png"]


@pytest.mark.parametrize("size", [512, 128])
def test_the_bundled_model_leaves_no_steps_across_seams(quick_model, tmp_path, size):
    mesh, capture = shattered_ball(tmp_path, size)
    write_mesh_arrays(replace(mesh, colours=light(mesh.normals) * [0.6, 0.4, 0.2]), capture.mesh)
    capture = replace(capture, materials=[SourceMaterial("lit", vertex_colours=True)])
    pipeline.estimate(capture, tmp_path, model=quick_model)
    edges = np.sort(np.stack([mesh.faces, np.roll(mesh.faces, 1, 1)], 2), 2).reshape(-1, 2)
    middles = ((mesh.uv + np.roll(mesh.uv, 1, 1)) / 2).reshape(-1, 2)[np.lexsort(edges.T)]  # in pairs
    for name in MAPS:
        sides = at_uv(np.asarray(Image.open(tmp_path / f"textures/ball_{name}.png"), float), middles)
        assert (
            abs(sides[::2] - sides[1::2]).mean() < 1 and np.quantile(abs(sides[::2] - sides[1::2]), 0.95) <= 2
        )


def test_the_bundled_model_keeps_two_pixel_lettering_of_a_4k_texture(tmp_path):
    """The texture is a band of 4096 by 512 pixels round a drum that is lit from one side."""
    drum = trimesh.creation.revolve([[1, 0], [1, np.pi / 4]], sections=64)
    turn = np.arctan2(drum.triangles[..., 1], drum.triangles[..., 0]) / (2 * np.pi)
    u = turn - np.round(turn - turn[:, :1])
    uv, normals = np.stack([u, drum.triangles[..., 2] * 4 / np.pi], 2), drum.triangles * [1, 1, 0]
    write_mesh_arrays(Mesh(drum.vertices, drum.faces, normals, uv), tmp_path / "drum.npz")
    ink = np.kron(np.random.default_rng(0).random((256, 2048)) < 0.3, np.ones((2, 2), bool))
    ink[:, np.arange(4096) % 512 > 300] = False
    lit = np.where(ink, 0.1, 0.7) * (0.6 + 0.35 * np.cos(np.arange(4096) * np.pi / 2048))
    Image.fromarray(to_integers(torch.tensor(lit), srgb=True)).save(tmp_path / "print.png")
    material = SourceMaterial("print", texture=tmp_path / "print.png")
    pipeline.estimate(Capture([], tmp_path / "drum.npz", [material], [Atlas("drum", 4096, 512)]), tmp_path)

    def contrasts(file):
        grey = np.asarray(Image.open(tmp_path / file).convert("L"), float)
        blocks = [(grey[:, x : x + 300], ink[:, x : x + 300]) for x in range(0, 4096, 512)]
        return np.array([1 - block[inked].mean() / block[~inked].mean() for block, inked in blocks])

    assert (contrasts("textures/drum_albedo.png") > 0.9 * contrasts("print.png")).all()

"""Many photos of one object: batches, highlights and refining, on a glossy ball that Cycles renders."""

import json
import shutil
from dataclasses import replace

import bpy
import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from scenes import ball, new_image, psnr, render, render_base_colour, shader_of, textured
from stableintrinsic import device, estimate, photo_set
from stableintrinsic.capture import Atlas, read_capture
from stableintrinsic.images import read_pixels
from stableintrinsic.lighting.sky import sky_texels
from stableintrinsic.models.interface import Estimate, Traits
from stableintrinsic.refinement import refine, solver, tone
from stableintrinsic.texture.agreement import spread_order
from stableintrinsic_addon import cli, estimation
from stableintrinsic_addon.capture.studio import FOV_RAD, lamp_sky, orbit_pose, sky_world

VIEWS, SIZE, LAMP = 18, 96, np.array([0.6, -0.5, 0.62])
PAINT = (0.45, 0.15, 0.12)


def shoot(folder, paint, metallic, lamps, sky, turntable=False, samples=8):
    """A capture of a ball, and the true albedo in its first photo."""
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    shader = shader_of(ball(textured(new_image(paint))).active_material)
    shader.inputs["Roughness"].default_value, shader.inputs["Metallic"].default_value = 0.25, metallic
    bpy.context.scene.world = sky_world(lamp_sky(lamps, sky))
    poses = [
        orbit_pose((0, 0, 0), 1, n * 2.4, np.arcsin(0.1 + 0.04 * n - 0.4 * (n % 2))) for n in range(VIEWS)
    ]
    for number, pose in enumerate(poses):
        if turntable:
            bpy.context.scene.world = sky_world(lamp_sky(lamps, sky), number * 2.4)
        render(folder / f"{number}.png", pose, SIZE, samples)
    bpy.ops.wm.ply_export(
        filepath=str(folder / "mesh.ply"), export_normals=True, export_triangulated_mesh=True
    )
    frames = [
        {"file_path": f"{n}.png", "transform_matrix": np.array(p).tolist()} for n, p in enumerate(poses)
    ]
    (folder / "transforms.json").write_text(
        json.dumps({"camera_angle_x": FOV_RAD, "mesh": "mesh.ply", "frames": frames})
    )
    return replace(read_capture(folder), atlases=[Atlas("ball", 128, 128)]), render_base_colour(
        folder / "truth.png", poses[0]
    )


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    """Red gloss paint with white dots, under a small lamp in an even sky."""
    paint = np.tile(PAINT, (64, 128, 1))
    paint[(np.indices((64, 128)) % 16 < 3).all(0)] = 0.9
    return shoot(tmp_path_factory.mktemp("printed"), paint, 0, [(LAMP, 0.15, (0.5,) * 3)], (0.4,) * 3)


@pytest.fixture(scope="module")
def brass(tmp_path_factory):
    lamps = [(LAMP, 0.5, (0.25,) * 3), ((-1, 0.3, 0), 0.7, (0.15,) * 3)]
    return shoot(
        tmp_path_factory.mktemp("brass"), np.tile([0.85, 0.7, 0.4], (4, 4, 1)), 1, lamps, (0.35,) * 3
    )


@pytest.fixture
def naive(monkeypatch):
    """An estimator that leaves all light in, and is a quarter darker in each batch than in the last."""

    class Naive:
        traits, gain = Traits(32, keeps_detail=True), 1

        def placed(self, device):
            return self

        def estimate(self, views, steps, seed):
            half, self.gain = torch.full((len(views.colour), 1), 0.55), self.gain * 0.75
            return Estimate(views.colour * self.gain / 0.75, half, half - 9)

    monkeypatch.setattr(device, "kept_estimator", lambda name: Naive())
    monkeypatch.setattr(refine, "POINTS", 3000)
    monkeypatch.setattr(solver, "POINTS_A_STEP", 200)


def read(path):
    return np.asarray(Image.open(path), np.float32) / 255


@pytest.mark.parametrize("geometry", [True, False])
def test_batches_do_not_drift(printed, naive, tmp_path, geometry):
    estimate(printed[0], tmp_path, geometry=geometry, refine=False)
    pairs = [(read(tmp_path / f"views/{f.image.stem}_albedo.png"), read(f.image)) for f in printed[0].frames]
    reds = [np.median(found[lit[..., 3] == 1, 0] / lit[lit[..., 3] == 1, 0]) for found, lit in pairs]
    assert max(reds) < 1.07 * min(reds)  # a batch's quarter is 1.14 in sRGB


def test_the_order_of_the_photos_changes_nothing(printed, quick_model, tmp_path):
    frames = printed[0].frames[:6]
    renamed = [
        replace(frame, image=shutil.copyfile(frame.image, tmp_path / f"{9 - n}.png"))
        for n, frame in enumerate(frames)
    ]
    for name, order in {"first": frames, "second": renamed[::-1]}.items():
        report = estimate(replace(printed[0], frames=order), tmp_path / name, model=quick_model)
        assert [view["image"] for view in report["views"]] == [frame.image.name for frame in order]
    assert np.array_equal(
        *(read(tmp_path / name / "textures/ball_albedo.png") for name in ("first", "second"))
    )


@pytest.mark.parametrize("seed", range(3))
def test_any_run_of_the_spread_order_surrounds_the_object(seed):
    turns = np.random.default_rng(seed).permutation(200) * 2 * np.pi / 200
    order = spread_order(np.c_[np.cos(turns), np.sin(turns), 0 * turns])
    first = np.sort(turns[order[:8]])
    assert sorted(order) == list(range(200)) and np.diff(first, append=first[0] + 2 * np.pi).max() < 0.85


def test_highlights_go_and_white_print_stays(printed, naive, tmp_path, monkeypatch):
    capture, truth = printed
    near_white = cv2.dilate(truth[..., 1], np.ones((5, 5)))
    paint = (cv2.erode(truth[..., 3], np.ones((7, 7))) == 1) & (near_white < 0.17)
    dots, found = (truth[..., 1] > 0.88) & (truth[..., 3] == 1), []
    for witnesses in (photo_set.WITNESSES, 0):
        monkeypatch.setattr(photo_set, "WITNESSES", witnesses)
        estimate(capture, tmp_path, refine=False)
        green = read(tmp_path / "views/0_albedo.png")[..., 1]
        usual = np.median(green[paint])
        found.append([np.sqrt(np.mean((green[paint] - usual).clip(min=0) ** 2)), green[dots].mean() - usual])
    (residue, contrast), (alone, contrast_alone) = found
    assert residue < 0.5 * alone and contrast > 0.9 * contrast_alone


def test_refining_finds_metal_its_gloss_and_its_lamp(brass, naive, tmp_path):
    (capture, truth), scores = brass, []
    solid = cv2.erode(truth[..., 3], np.ones((3, 3))) == 1
    for asked in (False, None):  # so many photos are refined unasked
        report = estimate(capture, tmp_path, refine=asked)
        scores.append(psnr(read(tmp_path / "views/0_albedo.png")[solid, :3], truth[solid, :3]))
    refined = report["refinement"]
    assert (
        refined["kept"]
        and refined["psnr_after"] > refined["psnr_before"] + 3
        and len(refined["held_back"]) == 3
    )
    assert scores[1] > scores[0] + 2
    assert read(tmp_path / "views/0_metallic.png")[solid].mean() > 0.85
    assert read(tmp_path / "views/0_roughness.png")[solid].mean() < 0.45  # from 0.55, towards 0.25
    light, ways = read_pixels(tmp_path / refined["light"]).mean(2).ravel(), sky_texels()[0].numpy()
    assert light[ways @ LAMP > 0.93].mean() > 4 * light[ways @ [0.3, 0.8, -0.5] > 0.9].mean()


@pytest.mark.parametrize("seed", range(5))
def test_any_tone_curve_rises_keeps_black_and_can_be_undone(seed):
    chance, colour = torch.Generator().manual_seed(seed), torch.linspace(0, 1, 200)
    curve = tone.Tone(0.02 + 0.1 * seed).requires_grad_(False)
    curve.amounts.normal_(0, 4, generator=chance)
    light = curve.undone(colour)
    assert abs(light[0]) < 1e-6 and (light.diff() > 0).all() and not light.allclose(colour, atol=0.01)
    assert curve(light).allclose(colour, atol=1e-4)


@pytest.mark.slow
def test_refining_takes_a_cameras_contrast_out_of_the_paint(naive, tmp_path, monkeypatch):
    paint = np.tile([0.6, 0.3, 0.1], (4, 4, 1))
    capture, truth = shoot(tmp_path, paint, 0, [(LAMP, 0.3, (0.6,) * 3)], (0.25,) * 3, samples=16)
    for frame in capture.frames:
        pixels = read(frame.image)
        pixels[..., :3] **= 1.3
        Image.fromarray((pixels * 255).round().astype(np.uint8)).save(frame.image)
    solid, errors = cv2.erode(truth[..., 3], np.ones((3, 3))) == 1, []
    for most in (tone._MOST, (0, 0)):
        monkeypatch.setattr(tone, "_MOST", most)
        estimate(capture, tmp_path / "out")
        found, true = (a[solid, :3].mean(0) for a in (read(tmp_path / "out/views/0_albedo.png"), truth))
        errors.append(np.log(found / true).std())
    assert errors[0] < 0.6 * errors[1]


def test_a_refinement_that_fits_held_back_photos_worse_is_not_used(printed, naive, tmp_path, monkeypatch):
    capture = replace(printed[0], frames=printed[0].frames[:4])
    assert "refinement" not in estimate(capture, tmp_path / "plain")  # too few to be refined unasked
    monkeypatch.setattr(
        refine.Solver, "_best_albedo", lambda self, seen, *_: torch.rand(len(seen.place), 1, 3)
    )
    monkeypatch.setattr(refine.Solver, "fit", lambda *_: None)
    report = estimate(capture, tmp_path / "refined", refine=True)
    assert not report["refinement"]["kept"] and "not used" in report["warnings"][0]
    assert np.array_equal(
        *(read(tmp_path / name / "textures/ball_albedo.png") for name in ("plain", "refined"))
    )


def test_a_turntable_is_not_refined(naive, tmp_path):
    paint, lamps = np.tile(PAINT, (4, 4, 1)), [(LAMP, 0.4, (0.8,) * 3)]
    capture, _ = shoot(tmp_path, paint, 0, lamps, (0.2,) * 3, turntable=True, samples=3)
    report = estimate(capture, tmp_path / "out", refine=True)
    assert "refinement" not in report and "turntable" in report["warnings"][0]


def test_too_few_photos_are_estimated_without_refining(printed, naive, tmp_path):
    report = estimate(replace(printed[0], frames=printed[0].frames[:2]), tmp_path, refine=True)
    assert "refinement" not in report and "3 photos" in report["warnings"][0]


@pytest.mark.parametrize("given", [{}, {"refine": True}, {"refine": False}])
def test_the_operator_leaves_refining_to_the_backend_until_it_is_set(empty_scene, monkeypatch, given):
    asked = []

    def noted(selection, options):
        asked.append(options.refine)
        yield "Estimating", 0
        return {"warnings": []}

    monkeypatch.setattr(estimation, "estimate", noted)
    monkeypatch.setattr(estimation, "summary", str)
    ball(None)
    bpy.ops.stableintrinsic.estimate(**given)
    assert asked == [given.get("refine")]


def test_the_command_refines_and_saves_the_light(printed, quick_model, tmp_path, capsys):
    folder = shutil.copytree(printed[0].mesh.parent, tmp_path / "photos")
    stored = json.loads((folder / "transforms.json").read_text())
    (folder / "transforms.json").write_text(json.dumps(stored | {"frames": stored["frames"][:4]}))
    for photo in folder.glob("[0-3].png"):
        Image.open(photo).reduce(2).save(photo)
    command = [
        "estimate",
        folder / "mesh.ply",
        "--photos",
        folder,
        "--refine",
        "--texture-size=32",
        "--model",
        quick_model,
    ]
    assert cli.main([*map(str, command), "-o", str(tmp_path / "ball.blend")]) == 0
    assert "held back match" in capsys.readouterr().out and read_pixels(
        tmp_path / "ball_light.hdr"
    ).shape == (32, 64, 3)
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "ball.blend"))
    assert np.mean(bpy.data.images["mesh Light"].pixels[:]) > 0.1

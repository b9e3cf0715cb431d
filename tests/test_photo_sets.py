"""Cameras from COLMAP and from Blender's background images."""

import struct
from functools import partial

import bpy
import cv2
import numpy as np
import pytest
import torch
from mathutils import Matrix
from PIL import Image
from scipy.spatial.transform import Rotation

from examples.sample import make_still_life
from scenes import POSE, add_camera, gain_db, photograph, render, render_base_colour, save_bare_obj
from stableintrinsic.capture import CaptureError, Frame, Mesh
from stableintrinsic.colmap import read_capture_or_colmap
from stableintrinsic.geometry.asset import Asset
from stableintrinsic.texture.frames import read_frame_pixels
from stableintrinsic_addon import files
from stableintrinsic_addon.capture.cameras import camera_frame
from stableintrinsic_addon.capture.studio import FOV_RAD

UNIT = Asset.from_mesh(
    Mesh(np.array([[-1.0, 0, 0], [1, 0, 0], [0, 0, 0]]), np.array([[0, 1, 2]]), np.ones((1, 3, 3)))
)


def write_colmap(folder, binary, model, size, parameters, shots):
    """`shots` has each file's rotation and translation, from the world to the camera."""
    (sparse := folder / "sparse/0").mkdir(parents=True)
    rows = [
        (np.roll(turn.as_quat(), 1).tolist() + list(shift), name) for name, (turn, shift) in shots.items()
    ]
    if binary:
        (sparse / "cameras.bin").write_bytes(
            struct.pack(f"<QIiQQ{len(parameters)}d", 1, 7, model[0], *size, *parameters)
        )
        records = [
            struct.pack("<I7dI", 1, *pose, 7) + name.encode() + struct.pack("<xQddq", 1, 2, 3, -1)
            for pose, name in rows
        ]
        (sparse / "images.bin").write_bytes(struct.pack("<Q", len(rows)) + b"".join(records))
    else:
        (sparse / "cameras.txt").write_text(
            f"# Cameras\n7 {model[1]} {' '.join(map(str, [*size, *parameters]))}\n", "utf-8-sig"
        )
        lines = [
            f"1 {' '.join(map(str, pose))} 7 {name}\r\n{'2.5 3.5 -1' * (n % 2)}\r\n"
            for n, (pose, name) in enumerate(rows)
        ]
        (sparse / "images.txt").write_text("# Images\n" + "".join(lines), "utf-8")


@pytest.mark.parametrize("binary", [True, False])
def test_colmap_cameras_project_as_opencv_does(tmp_path, binary):
    rng, lens = np.random.default_rng(0), [310, 300, 150, 210, -0.2, 0.05, 0.01, -0.02]
    shots = {
        name: (Rotation.from_rotvec(rng.normal(size=3)), [0.1, -0.2, 4]) for name in ("a 1.jpg", "side/é.JPG")
    }
    (tmp_path / "images/side").mkdir(parents=True)
    for name in shots:
        (tmp_path / "images" / name.lower()).touch()
    write_colmap(tmp_path, binary, (4, "OPENCV"), (300, 400), lens, shots)
    points, matrix = rng.uniform(-1, 1, (20, 3)), np.array([[310, 0, 150], [0, 300, 210], [0, 0, 1.0]])
    for folder in (tmp_path, tmp_path / "sparse/0"):
        for frame, (turn, shift) in zip(read_capture_or_colmap(folder).frames, shots.values(), strict=True):
            theirs = cv2.projectPoints(points, turn.as_rotvec(), np.array(shift), matrix, np.array(lens[4:]))[
                0
            ][:, 0]
            assert (
                abs(
                    UNIT.camera(frame, 300, 400).project(torch.tensor(points).float())[0].numpy() - theirs
                ).max()
                < 0.01
            )


def test_a_fisheye_or_cut_off_colmap_model_is_named(tmp_path):
    write_colmap(tmp_path, True, (5, ""), (8, 8), [1] * 8, {"a.jpg": (Rotation.identity(), [0, 0, 1])})
    with pytest.raises(CaptureError, match="image_undistorter"):
        read_capture_or_colmap(tmp_path)
    (tmp_path / "sparse/0/cameras.bin").write_bytes(b"\1")
    with pytest.raises(CaptureError, match="Cannot read the COLMAP model"):
        read_capture_or_colmap(tmp_path)


def test_exif_rotation_follows_what_the_camera_was_solved_on(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 20)).save(file := tmp_path / "turned.jpg", exif=exif)
    for lens, rule, width in [
        ({}, None, 20),
        ({}, "ignore", 40),
        ({"w": 4, "h": 2}, None, 40),
        ({"w": 2, "h": 4}, "ignore", 20),
    ]:
        assert read_frame_pixels(Frame(file, lens=lens, exif=rule))[0].shape[1] == width


def test_an_exr_gives_the_colours_of_a_png_at_soft_edges(tmp_path):
    cv2.imwrite(str(tmp_path / "a.exr"), np.full((4, 4, 4), [0.1, 0.1, 0.1, 0.5], "f"))
    Image.new("RGBA", (4, 4), (124, 124, 124, 128)).save(tmp_path / "a.png")
    exr, png = (read_frame_pixels(Frame(tmp_path / name))[0] for name in ("a.exr", "a.png"))
    assert torch.allclose(exr, png, atol=0.005)


@pytest.mark.parametrize("fit", ["AUTO", "HORIZONTAL", "VERTICAL"])
@pytest.mark.parametrize("size", [(300, 200), (200, 300)])
def test_a_background_camera_projects_as_blender_does(empty_scene, tmp_path, fit, size):
    from bpy_extras.object_utils import world_to_camera_view

    camera = add_camera(Matrix.Identity(4))
    camera.parent = bpy.data.objects.new("Rig", None)
    empty_scene.collection.objects.link(camera.parent)
    camera.parent.matrix_world = POSE @ Matrix.Scale(3, 4)
    camera.data.sensor_fit, camera.data.shift_x, camera.data.shift_y = fit, 0.1, -0.07
    camera.data.background_images.new().image = bpy.data.images.new("Photo", *size)
    empty_scene.render.resolution_x, empty_scene.render.resolution_y = size
    bpy.context.view_layer.update()
    x, y, _ = world_to_camera_view(empty_scene, camera, POSE.to_3x3().col[0] * 0.4)
    ours = UNIT.camera(camera_frame(camera, tmp_path / "photo"), *size).project(
        torch.tensor([POSE.to_3x3().col[0] * 0.4])
    )
    assert ours[0][0].tolist() == pytest.approx([x * size[0], (1 - y) * size[1]], abs=0.05)


@pytest.fixture(scope="module")
def shoot(addon, tmp_path_factory):
    """JPEGs of the sample with a background and no mask, its mesh, and its lit and true colours."""
    folder = tmp_path_factory.mktemp("shoot")
    make_still_life()
    truth, lit = render_base_colour(folder / "truth.png", POSE), render(folder / "lit.png", POSE)
    poses = photograph(folder, (0, 0, 0.6), 1.4, views=5)
    (folder / "transforms.json").unlink()
    for index in range(len(poses)):
        photo = Image.new("RGB", (192, 192), "#806080")
        photo.paste(view := Image.open(folder / f"{index}.png"), mask=view)
        photo.save(folder / f"{index}.jpg", quality=92)
    save_bare_obj(folder / "bare.obj")

    return folder, poses, partial(gain_db, folder, lit, truth)


def test_unmasked_colmap_photos_find_a_mesh_that_its_importer_turned(quick, shoot):
    folder, poses, gain_db = shoot
    views = [np.linalg.inv(np.array(pose) @ np.diag([1, -1, -1, 1])) for pose in poses]
    shots = {
        f"{n}.jpg": (Rotation.from_matrix(view[:3, :3]), view[:3, 3].tolist()) for n, view in enumerate(views)
    }
    write_colmap(folder, True, (0, ""), (192, 192), [96 / np.tan(FOV_RAD / 2), 96, 96], shots)
    (item,) = files.open_model(folder / "bare.obj")
    bpy.ops.stableintrinsic.estimate(photos=str(folder), texture_size=256)
    item.rotation_euler.zero()
    assert gain_db() > 3


def test_background_images_are_the_photos_and_a_camera_that_misses_is_named(quick, shoot, capfd):
    folder, poses, gain_db = shoot
    (item,) = files.open_model(folder / "bare.obj")
    item.rotation_euler.zero()
    for index, pose in enumerate([*poses, poses[0] @ Matrix.Rotation(np.pi, 4, "Y")]):
        camera = add_camera(pose)
        camera.data.background_images.new().image = bpy.data.images.load(str(folder / f"{index % 5}.jpg"))
    camera.name = "Astray"
    bpy.data.images[1].pack()
    bpy.ops.stableintrinsic.estimate(texture_size=256)
    assert "(camera 'Astray') was left out" in capfd.readouterr().out and gain_db() > 3

import json
import math

import numpy as np
import pytest

from stableintrinsic.capture import (
    Atlas,
    Capture,
    CaptureError,
    Frame,
    SourceMaterial,
    read_capture,
    write_capture,
)

POSE = np.eye(4).tolist()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "bilder").mkdir()
    (tmp_path / "bilder/ä.1.png").touch()
    return tmp_path


def save(folder, frame=(), encoding="utf-8", **top):
    stored = {"frames": [{"file_path": "./bilder/ä.1", "transform_matrix": POSE, **dict(frame)}], **top}
    (folder / "transforms.json").write_text(json.dumps(stored, ensure_ascii=False), encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_plain_nerf_reads_however_windows_saved_it(folder, encoding):
    save(folder, {"file_path": "bilder\\ä.1"}, encoding, camera_angle_x=math.pi / 2)
    (frame,) = read_capture(folder).frames
    assert frame.image == folder / "bilder/ä.1.png"
    assert np.allclose(frame.intrinsics(200, 100), [(100, 100), (100, 50)])


def test_a_frames_lens_overrides_the_files_and_follows_a_resized_image(folder):
    save(folder, {"fl_x": 800, "cx": 210}, fl_x=500, fl_y=600, w=400, h=300)
    (frame,) = read_capture(folder).frames
    assert np.allclose(frame.intrinsics(200, 150), [(400, 300), (105, 75)])
    with pytest.raises(CaptureError, match="another shape"):
        frame.intrinsics(300, 400)


def test_unknown_keys_are_ignored_everywhere(folder):
    entry = {"name": "a", "width": 8, "height": 8, "texture": "bilder/ä.1", "comment": "mine"}
    save(folder, entry, materials=[entry], atlases=[entry])
    capture = read_capture(folder)
    assert capture.materials == [SourceMaterial("a", texture=folder / "bilder/ä.1.png")]
    assert capture.atlases == [Atlas("a", 8, 8)]


def test_what_is_written_reads_back_after_a_move(folder):
    def capture(root):
        image = root / "bilder/ä.1.png"
        frame = Frame(image, None, {"fl_x": 9, "k1": 0.1}, image, "linear", {"albedo": image})
        material = SourceMaterial("Stein", [1, 0.5, 1], image, "srgb", True)
        return Capture([frame], root / "mesh.npz", [material], [Atlas("stone", 64, 32, 1002)])

    write_capture(capture(folder), folder)
    moved = folder.rename(folder.with_name("moved"))
    assert read_capture(moved) == capture(moved)


@pytest.mark.parametrize(
    ("frame", "top", "message"),
    [
        ({"file_path": "gone.png"}, {}, "gone.png is missing"),
        ({"transform_matrix": np.zeros((4, 4)).tolist()}, {}, "not a camera pose"),
        ({}, {"camera_angle_x": 40}, "radians"),
        ({}, {"camera_model": "OPENCV_FISHEYE"}, "Undistort"),
        ({}, {"capture_version": 2}, "newer release"),
        ({}, {"frames": [{}]}, "lacks 'file_path'"),
        ({}, {"atlases": [{"name": "../out", "width": 8, "height": 8}]}, "plain file name"),
        ({}, {"atlases": [{"name": "big", "width": 99999, "height": 8}]}, "16384"),
    ],
)
def test_a_bad_capture_names_its_fault(folder, frame, top, message):
    save(folder, frame, **top)
    with pytest.raises(CaptureError, match=message):
        read_capture(folder)


@pytest.mark.parametrize(
    "name", ["D:\\scans\\jug\\bilder\\ä.1.png", "/home/someone/bilder/ä.1.png", "Bilder/Ä.1.PNG"]
)
def test_another_machines_paths_are_found(folder, name):
    save(folder, {"file_path": name})
    assert read_capture(folder).frames[0].image == folder / "bilder/ä.1.png"

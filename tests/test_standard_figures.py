"""The figures that ReasonX reports: WHDR, LMSE, depth, normals and the cycle."""

import json

import cv2
import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

from stableintrinsic import device
from stableintrinsic.cli import main
from stableintrinsic.evaluation.standard import depth_figures, lmse, normal_figures
from stableintrinsic.models.interface import Estimate, Traits


def evaluated(data, folder):
    assert main(["evaluate", data, "--seeds=1", "-o", str(folder / ".out")]) == 0
    models = json.loads((folder / ".out/evaluation.json").read_text())["models"]
    return models["nothing"]["mean"], models["compact"]["mean"]


@pytest.fixture
def planar(monkeypatch):
    """An estimator that sees a wall facing it, yet receding to the right, under an even light."""

    class Planar:
        traits = Traits(32, keeps_detail=True, also_gives=("irradiance", "normal", "depth"))

        def placed(self, device):
            return self

        def estimate(self, views, steps, seed):
            depth = views.mask.nonzero()[:, 2:].float()
            facing = torch.tensor([0.0, 0, 1]).expand_as(views.colour)
            return Estimate(views.colour / 2, 0 * depth, 0 * depth, facing * 0 + 3, facing, depth)

    monkeypatch.setattr(device, "kept_estimator", lambda name: Planar())


def test_whdr_weighs_the_judgements_that_count(tmp_path, planar):
    Image.fromarray(np.uint8([[100, 103, 106, 200]])).resize((64, 48), Image.NEAREST).save(tmp_path / "7.png")
    points = [{"id": n, "x": n / 4 + 0.1, "y": 1.0, "opaque": n < 3} for n in range(4)]
    asked = [
        (0, 1, "E", 1),
        (0, 2, "1", 0.5),
        (2, 0, "E", 0.5),
        (0, 3, "2", 9),
        (0, 1, "?", 9),
        (0, 1, "1", None),
    ]
    comparisons = [
        dict(zip(("point1", "point2", "darker", "darker_score"), row, strict=True)) for row in asked
    ]
    (tmp_path / "7.json").write_text(
        json.dumps({"intrinsic_points": points, "intrinsic_comparisons": comparisons})
    )
    assert evaluated(f"iiw={tmp_path}", tmp_path)[0]["whdr"] == 0.25  # 106 is 1.13 times 100, once linear


@pytest.mark.parametrize("seed", range(3))
def test_lmse_is_its_definition(seed):
    guess, truth, mask = np.random.default_rng(seed).random((3, 47, 60))
    mask, error, energy = (mask > 0.3) & (np.arange(60) > 22), 0, 0
    for top in range(0, 28, 10):
        for left in range(0, 41, 10):
            ours, true = (
                (values * mask)[top : top + 20, left : left + 20].ravel() for values in (guess, truth)
            )
            scale = np.linalg.lstsq(ours[:, None], true, rcond=None)[0]
            error, energy = error + ((ours * scale - true) ** 2).sum(), energy + true @ true
    assert lmse(guess, truth, mask) == pytest.approx(error / energy)
    assert lmse(truth * 3, truth, mask) == pytest.approx(0, abs=1e-9) and lmse(guess * 0, truth, mask) == 1


def test_depth_and_normal_figures_by_hand():
    depth = depth_figures(np.array([[0.0], [0], [7], [7]]), np.array([[1.0], [3], [9], [11]]))
    assert depth == pytest.approx({"abs_rel": (1 + 1 / 3 + 1 / 9 + 1 / 11) / 4, "delta_1": 0.5})
    normal = normal_figures(np.array([[0, 0, 2.0], [1, 0, 1]]), np.array([[0, 0, 1.0]] * 2))
    assert normal == pytest.approx({"normal_degrees": 22.5, "normal_near": 0.5})


def test_true_shape_comes_from_the_mesh_or_from_maps(tmp_path, planar):
    Image.new("RGB", (64, 64), "tan").save(tmp_path / "wall.png")
    wall = trimesh.creation.box(
        (9, 9, 0.01), trimesh.transformations.rotation_matrix(np.radians(20), [0, 1, 0])
    )
    wall.unmerge_vertices()
    wall.export(tmp_path / "mesh.ply")
    frame = {
        "file_path": "wall.png",
        "transform_matrix": (np.eye(4) + np.eye(4, k=1) * [0, 0, 0, 2]).tolist(),
    }
    capture = {"camera_angle_x": 0.3, "mesh": "mesh.ply", "frames": [frame]}
    (tmp_path / "transforms.json").write_text(json.dumps(capture))
    found = evaluated(str(tmp_path), tmp_path)[1]
    assert found["normal_degrees"] == pytest.approx(20, abs=0.1) and found["abs_rel"] < 0.002
    assert found["cycle_psnr"] > 60

    holes = np.arange(64)[:, None, None] % 4 > 0
    cv2.imwrite(str(tmp_path / "depth.png"), np.uint16((1000 + 50 * np.arange(64))[:, None] * holes))
    cv2.imwrite(str(tmp_path / "normal.png"), np.uint8(np.tile([238, 191, 128], (64, 1)) * holes))
    frames = [{"file_path": "wall.png", "truth": {key: f"{key}.png" for key in ("depth", "normal")}}]
    (tmp_path / "transforms.json").write_text(json.dumps({"frames": frames}))
    found = evaluated(str(tmp_path), tmp_path)[1]
    assert found["normal_degrees"] == pytest.approx(30, abs=0.3) and found["abs_rel"] < 0.005

"""The `dataset` command, and training on what it renders."""

import json
import shutil
from dataclasses import replace

import bpy
import cv2
import numpy as np
import pytest
import torch

from scenes import ball, shader_of
from stableintrinsic import estimate
from stableintrinsic.errors import UserError
from stableintrinsic.training.batches import Data, Sources
from stableintrinsic.training.captures import load_capture
from stableintrinsic.training.recipe import RECIPES
from stableintrinsic.training.trainer import train
from stableintrinsic_addon import cli
from stableintrinsic_addon.material import with_nodes

PAINT, STEEL = (0.5, 0.2, 0.1, 0.8, 0), (0.6, 0.6, 0.7, 0.3, 1)
TINY = replace(RECIPES["smoke"], steps=2, shapes=0, validation_samples=1, hold_out=1000)


def material(values):
    made = with_nodes(bpy.data.materials.new("True"))
    for name, value in {
        "Base Color": (*values[:3], 1),
        "Roughness": values[3],
        "Metallic": values[4],
    }.items():
        shader_of(made).inputs[name].default_value = value
    return made


def dataset(root, output, *flags):
    folders = [root / "models", "--skies", root, "-o", output]
    return cli.main(["dataset", *map(str, folders), "--size=48", "--scan-size=64", "--views=2", *flags])


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A painted ball, alone and with a mirrored steel one and an inside-out one, lit from above."""
    root = tmp_path_factory.mktemp("dataset")
    (root / "models/töys").mkdir(parents=True)
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    ball(material(PAINT), location=(40, 0, 3), radius=2)
    bpy.ops.export_scene.gltf(filepath=str(root / "models/ball.glb"))
    ball(material(STEEL), location=(40, 0, -3), radius=2).scale.x = -1
    ball(material(PAINT), location=(44, 0, 3), radius=1.5).data.flip_normals()
    bpy.ops.export_scene.gltf(filepath=str(root / "models/töys/pair.glb"))
    cv2.imwrite(
        str(root / "sky.hdr"), np.linspace(9, 1, 16, dtype="f")[:, None, None] * np.ones((32, 3), "f")
    )
    assert dataset(root, root / "out") == 0
    return root


@pytest.mark.parametrize("kind", ["photos", "scan"])
def test_the_true_maps_lie_on_the_right_places(root, kind):
    shots = load_capture(root / "out/töys/pair-0" / kind, 32)
    assert (shots.columns["position"][:, 2] < 0).float().mean() > 0.2  # the mirrored ball is not left out
    for rows in shots.rows:
        seen = {key: values[rows[rows >= 0]].float() for key, values in shots.columns.items()}
        height, found = seen["position"][:, 2], seen["material"]
        expected = torch.where(height[:, None] > 0, torch.tensor(PAINT), torch.tensor(STEEL))
        assert ((found - expected).abs().amax(1) < 0.02).float().mean() > 0.9
        assert (seen["colour"].amax(1) > 0.02).float().mean() > 0.9  # faces that point inwards bake black


@pytest.mark.parametrize("kind", ["photos", "scan"])
def test_a_case_is_lit_by_its_sky_and_can_be_estimated(root, kind, quick_model, tmp_path):
    seen = load_capture(root / "out/ball-0" / kind, 32).columns
    up, light = seen["normal"][:, 2], seen["colour"][:, 2] / (seen["material"][:, 2] + 0.04)
    assert np.corrcoef(up, light)[0, 1] > 0.7 and 0.4 < light.float().mean() < 0.8
    assert estimate(root / "out/ball-0" / kind, tmp_path, model=quick_model)["textures"][0]["coverage"] > 0.4


def test_shards_share_the_work_outlive_a_bad_file_and_resume(root, tmp_path, capsys):
    root = shutil.copytree(root, tmp_path / "copy", ignore=shutil.ignore_patterns("out"))
    (root / "models/a damaged one.glb").write_text("not a model")
    out, found, codes = tmp_path / "out", [], []
    for shard in ("1/3", "2/3", "3/3"):
        codes.append(dataset(root, out, "--shard", shard))
        found.append(len(list(out.rglob("mesh.npz"))))
    assert sorted(codes) == [0, 0, 1] and found[-1] == 2 and found[0] < 2
    assert "a damaged one" in capsys.readouterr().err

    stamp, poses = (out / "ball-0/mesh.npz").stat().st_mtime_ns, out / "töys/pair-0/photos/transforms.json"
    before = poses.read_text()
    shutil.rmtree(out / "töys")
    dataset(root, out)
    assert "1 done, 1 done before, 1 failed" in capsys.readouterr().out
    assert poses.read_text() == before and (out / "ball-0/mesh.npz").stat().st_mtime_ns == stamp


def test_a_validation_object_is_scored_and_never_trained_on(root, tmp_path):
    shutil.copytree(root / "out/ball-0", tmp_path / "held/ball-7")
    sources = Sources(None, root / "out", tmp_path / "held")
    data = Data(TINY, sources, torch.device("cpu"))
    assert len(data.captured) == 2 and len(data.held_captured) == 4
    assert all(c.columns["material"][:, 4].max() > 0.9 for c in data.captured)
    assert train(TINY, tmp_path / "run", sources)
    row = json.loads((tmp_path / "run/history.jsonl").read_text())
    assert row["scan_gain_db"] > 3  # on a plain ball, the light fit alone does this


def test_a_capture_without_truth_is_named(root, tmp_path):
    shutil.copytree(root / "out/ball-0", tmp_path / "ball-0")
    (tmp_path / "ball-0/scan/scan_metallic.png").unlink()
    with pytest.raises(UserError, match=r"^Cannot train on .*ball-0.*scan_metallic\.png is missing"):
        train(replace(TINY, workers=1), tmp_path / "run", Sources(captures=tmp_path))

"""The data sets' readers, and the figures of `evaluate`."""

import gzip
import json

import cv2
import numpy as np
import pytest
import trimesh
from PIL import Image
from scipy.ndimage import gaussian_filter

from stableintrinsic import device
from stableintrinsic.cli import main
from stableintrinsic.datasets.objects import split
from stableintrinsic.evaluation.metrics import Seen, accuracy, agreement, ssim, variance
from stableintrinsic.models.interface import Estimate, Traits

ALBEDO, ROUGH, METAL = (204, 102, 51), 51, 204
POSE = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 2], [0, 0, 0, 1]]
LIT = (102, 51, 26, 255)


def write(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, tuple):
        Image.new("RGBA"[: len(content)], (8, 8), content).save(file, quality=100, subsampling=0)
    else:
        file.write_text(json.dumps(content))


def arb(root):
    write((folder := root / "000-000/uid") / "camera.json", {"transform_matrix": [POSE] * 12})
    for view in range(12):
        write(folder / f"albedo_{view:02}.png", ALBEDO)
        write(folder / f"orm_{view:02}.png", (255, ROUGH, METAL))
        for light in range(7):
            write(folder / f"color_{light}_{view:02}.png", LIT)


def gobjaverse(root):
    for name in (f"{view:05}" for view in range(40)):
        write((folder := root / "0/10010" / name) / f"{name}.png", LIT)
        write(folder / f"{name}_albedo.png", ALBEDO)
        write(folder / f"{name}_mr.png", (*(round(255 * (v / 255) ** (1 / 2.2)) for v in (METAL, ROUGH)), 0))
        write(folder / f"{name}.json", {"x": [1, 0, 0], "y": [0, 1, 0], "z": [0, 0, 1], "origin": [0, 0, 2]})


def abo(root):
    write(root / "B01/metadata.json", {"views": [{"pose": np.ravel(POSE).tolist()}] * 4})
    for view in range(4):
        write(root / f"B01/render/0/render_{view}.jpg", LIT[:3])
        for kind, colour in {
            "base_color": ALBEDO,
            "metallic_roughness": (0, ROUGH, METAL),
            "segmentation": (255,) * 3,
        }.items():
            write(root / f"B01/{kind}/{kind}_{view}.jpg", colour)


def nerf(folder):
    write(folder / "test/0000.png", LIT)
    frames = [{"file_path": "./test/0000", "transform_matrix": POSE}]
    write(folder / "transforms_test.json", {"camera_angle_x": 0.6, "frames": frames})


def shiny(root):
    nerf(root / "ball")


def orb(root):
    nerf(root / "blender_LDR/baking_scene001")
    write(root / "blender_LDR/baking_scene001/test_mask/0000.png", (255,) * 3)
    (folder := root / "ground_truth/baking_scene001/pseudo_gt_albedo").mkdir(parents=True)
    np.save(folder / "0000.npy", np.tile(np.float32([0.6038, 0.1329, 0.0331]), (8, 8, 1)))


def mit(root):
    write(root / "cup/mask.png", (255,) * 3)
    for name, linear in {
        "diffuse": [0.1329, 0.0331, 0.0103],
        "reflectance": np.divide(ALBEDO, 255) ** 2.2,
    }.items():
        cv2.imwrite(
            str(root / f"cup/{name}.png"), np.tile(np.uint16(np.multiply(linear, 65535)[::-1]), (8, 8, 1))
        )


@pytest.mark.parametrize("make", [arb, gobjaverse, abo, shiny, orb, mit])
def test_each_layout_is_read_with_its_own_channels_and_gamma(tmp_path, quick_model, make):
    make(tmp_path / "data")
    command = ["evaluate", f"{make.__name__}={tmp_path / 'data'}", "--seeds=1", "--model", quick_model]
    assert main([*command, "-o", str(tmp_path)]) == 0
    nothing = json.loads((tmp_path / "evaluation.json").read_text())["models"]["nothing"]["mean"]
    assert ("psnr" in nothing) == (make != shiny) and ("light_psnr" in nothing) == (make == arb)
    if make != shiny:  # the image is the albedo at half its brightness
        assert nothing["psnr"] > 40 and nothing["psnr_unscaled"] == pytest.approx(11.55, abs=0.1)
    if make in (arb, gobjaverse, abo):
        assert [nothing["roughness_mse"], nothing["metallic_mse"]] == pytest.approx([0.09, 0.64], abs=0.01)


def test_arb_gives_the_papers_test_views(tmp_path):
    arb(tmp_path)
    (entry,) = split([f"arb={tmp_path}"], None)[1]
    names = [shot.frame.image.stem for shot in entry.reader.case(entry.name).shots]
    assert names == ["color_0_00", "color_1_03", "color_2_06", "color_3_09"]


def test_a_damaged_sample_is_named_and_nothing_is_reported(tmp_path, capsys):
    arb(tmp_path)
    (tmp_path / "000-000/uid/orm_03.png").write_text("half a download")
    assert main(["evaluate", f"arb={tmp_path}", "-o", str(tmp_path / "out")]) == 1
    assert "orm_03.png is damaged" in capsys.readouterr().err and not list(tmp_path.glob("out/*"))


def test_the_test_split_is_200_objects_off_the_training_list(tmp_path):
    for number in range(400):
        (tmp_path / f"arb/000-000/uid{number}").mkdir(parents=True)
        (tmp_path / f"g/0/{number}").mkdir(parents=True)
    listed = [("arb", f"000-000/uid{n}") for n in range(370)] + [("g", f"0/{n}") for n in range(100)]
    (file := tmp_path / "train.json.gz").write_bytes(gzip.compress(json.dumps(listed).encode()))
    datasets = [f"arb={tmp_path / 'arb'}", f"gobjaverse={tmp_path / 'g'}"]
    training, test = ([entry.name for entry in part] for part in split(datasets, file))
    assert set(training) == {name for _, name in listed} and not set(training) & set(test)
    assert len(test) == 200 and sum("uid" in name for name in test) == 30
    alone, together = (
        {e.name for e in split(some, None)[1] if "uid" in e.name} for some in (datasets[:1], datasets)
    )
    assert alone == together and len(alone) == 50


def seen(truth, shift=0):
    places = np.dstack([*np.indices(truth.shape[:2]), np.zeros(truth.shape[:2])]) + shift
    return Seen(np.ones(truth.shape[:2], bool), truth, {"albedo": truth}, places)


@pytest.mark.parametrize("seed", range(3))
def test_the_figures_have_their_closed_forms(seed):
    rng = np.random.default_rng(seed)
    truth, scale = rng.uniform(0.3, 0.7, (64, 64, 3)), rng.uniform(0.3, 1.2)
    views, maps = [seen(truth)] * 2, np.dstack([truth, truth[..., :2]])
    noisy = [maps + rng.normal(0, 0.01, maps.shape) for _ in range(2)]
    assert accuracy(views, [m * scale for m in noisy], False)["psnr"] == pytest.approx(40, abs=0.2)
    assert variance(views[:1], [[m] for m in noisy])["albedo_variance"] == pytest.approx(1e-4, rel=0.05)

    drifting = [maps * scale, maps * scale * 1.2]
    assert accuracy(views, drifting, True)["psnr"] > 90 > 30 > accuracy(views, drifting, False)["psnr"]
    assert accuracy(views, drifting, False)["view_drift"] == pytest.approx(np.log(1.2) / 2)
    here, moved = (views[0], noisy[0]), (seen(truth, [8, 0, 0]), np.roll(noisy[1], -8, 0))
    assert agreement([here], [moved], False) == pytest.approx(37, abs=0.2)
    assert agreement([here], [(seen(truth, 99), maps)], False) is None


def test_ssim_is_one_for_a_copy_and_has_its_closed_form_for_flat_images():
    image = np.random.default_rng(0).random((32, 32, 3))
    assert ssim(image, image) == pytest.approx(1) and ssim(image, gaussian_filter(image, (2, 2, 0))) < 0.3
    assert ssim(0 * image + 0.2, 0 * image + 0.4) == pytest.approx((0.16 + 1e-4) / (0.2 + 1e-4))


def test_a_wrong_model_is_named_before_any_is_run(tmp_path, capsys):
    mit(tmp_path)
    assert (
        main(["evaluate", f"mit={tmp_path}", "--model=compact", "--model=typo", "-o", str(tmp_path / "out")])
        == 1
    )
    assert "typo holds no model" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_raw_scores_the_networks_own_drift_and_the_default_mends_it(tmp_path, monkeypatch):
    class Drifting:
        traits = Traits(32)

        def placed(self, device):
            return self

        def estimate(self, views, steps, seed):
            level = 0.2 + 0.3 * views.mask.nonzero()[:, :1]
            return Estimate(level.expand(-1, 3), level, level)

    monkeypatch.setattr(device, "kept_estimator", lambda name: Drifting())
    trimesh.creation.box((9, 9, 0.1)).export(tmp_path / "mesh.ply")
    frames = [
        {"file_path": f"{n}.png", "transform_matrix": POSE, "truth": {"albedo": "0.png"}} for n in range(2)
    ]
    for frame in frames:
        Image.new("RGB", (64, 64), "tan").save(tmp_path / frame["file_path"])
    write(tmp_path / "transforms.json", {"camera_angle_x": 0.3, "mesh": "mesh.ply", "frames": frames})
    drifts = []
    for flags in (["--raw"], []):
        assert main(["evaluate", str(tmp_path), "--seeds=1", "-o", str(tmp_path / "out"), *flags]) == 0
        drifts.append(
            json.loads((tmp_path / "out/evaluation.json").read_text())["models"]["compact"]["mean"][
                "view_drift"
            ]
        )
    assert drifts[0] == pytest.approx(np.log(0.7354 / 0.4845) / 2, abs=0.01) and drifts[1] < 0.02

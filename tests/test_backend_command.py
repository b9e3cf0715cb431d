import json
from dataclasses import replace

import bpy
import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from examples.sample import make_still_life
from scenes import photograph, psnr, render_base_colour
from stableintrinsic import device, estimate
from stableintrinsic.capture import Atlas, Capture, Frame, read_capture
from stableintrinsic.cli import main
from stableintrinsic.models.checkpoint import read_compact, save_model
from stableintrinsic.models.compact import Compact
from stableintrinsic.models.interface import Views
from stableintrinsic.views import View, estimate_views


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    """Cycles photos of the sample with its mesh, and the true albedo in the first of them."""
    folder = tmp_path_factory.mktemp("capture")
    make_still_life()
    poses = photograph(folder, (0, 0, 0.6), 1.4)
    bpy.ops.wm.ply_export(
        filepath=str(folder / "mesh.ply"), export_normals=True, export_triangulated_mesh=True
    )
    index = folder / "transforms.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"mesh": "mesh.ply"}))
    return folder, render_base_colour(tmp_path_factory.mktemp("truth") / "albedo.png", poses[0])


def read(path):
    return np.asarray(Image.open(path), np.float32) / 255


@pytest.mark.parametrize(("flags", "least_gain_db"), [([], 3), (["--no-geometry"], 1)])
def test_views_come_closer_to_the_true_albedo(capture, tmp_path, flags, least_gain_db):
    folder, truth = capture
    assert main(["estimate", str(folder), "-o", str(tmp_path), *flags]) == 0
    solid = truth[..., 3] == 1
    before, after = (
        psnr(
            cv2.resize(read(path), (96, 96), interpolation=cv2.INTER_AREA)[solid][:, :3], truth[solid][:, :3]
        )
        for path in (folder / "0.png", tmp_path / "views/0_albedo.png")
    )
    assert after > before + least_gain_db
    assert read(tmp_path / "views/0_metallic.png").mean() < 0.02
    assert (tmp_path / "textures/mesh_albedo.png").exists() == (not flags)

    # The label is as rough under its ink as beside it, and smoother than the board.
    roughness = cv2.resize(read(tmp_path / "views/0_roughness.png"), (96, 96), interpolation=cv2.INTER_AREA)
    paper = truth[..., 2] > 0.75
    label = cv2.morphologyEx(paper.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5))) == 1
    ink = label & (truth[..., :3].max(2) < 0.6)
    board = solid & (abs(truth[..., :3] - [0.7, 0.55, 0.38]).max(2) < 0.04)
    assert abs(roughness[ink].mean() - roughness[paper].mean()) < 0.01
    assert roughness[board].mean() > roughness[paper].mean() + (0.01 if flags else 0.05)


def test_each_material_of_a_mesh_file_gets_textures_on_its_own_uvs(tmp_path, quick_model):
    quads = "".join(
        f"v {x + shift} {y} 0\n" for shift in (-1, 0) for x, y in ((0, -1), (1, -1), (1, 1), (0, 1))
    )
    (tmp_path / "mesh.mtl").write_text("newmtl left\nKd 1 1 1\nnewmtl right\nKd 0 0 0\n")
    (tmp_path / "mesh.obj").write_text(
        f"mtllib mesh.mtl\n{quads}vt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
        "usemtl left\nf 1/1 2/2 3/3 4/4\nusemtl right\nf 5/1 6/2 7/3 8/4\n"
    )
    quarters = np.array([[[200, 40, 40], [40, 40, 200]], [[40, 200, 40], [200, 40, 40]]], np.uint8)
    Image.fromarray(quarters.repeat(48, 0).repeat(48, 1)).save(tmp_path / "0.png")
    frame = Frame(tmp_path / "0.png", np.eye(4) + np.eye(4, k=1) * [0, 0, 0, 4], {"fl_x": 192})
    capture = Capture([frame], tmp_path / "mesh.obj", atlases=[Atlas("sign", 32, 32)])
    report = estimate(capture, tmp_path / "out", model=quick_model)
    maps = {
        entry["name"].split("_")[-1]: read(tmp_path / "out" / entry["albedo"]) for entry in report["textures"]
    }
    for name, hues in ("left", [0, 1]), ("right", [2, 0]):
        assert (hues == maps[name][[8, 24], 4:28].argmax(2).T).all()


def test_bare_images_give_the_same_maps_however_they_were_saved(capture, tmp_path):
    photo = Image.new("RGB", (150, 101), "grey")
    photo.paste(view := Image.open(capture[0] / "0.png"), (-20, -50), view)
    photo.save(tmp_path / "clean.png")
    (tmp_path / "sixteen bits é.png").write_bytes(
        cv2.imencode(".png", np.asarray(photo, np.uint16)[..., ::-1] * 257)[1]
    )
    exif = Image.Exif()
    exif[0x0112] = 6
    photo.transpose(Image.Transpose.ROTATE_90).save(
        tmp_path / "turned.JPG", exif=exif, quality=100, subsampling=0
    )
    Image.new("L", (1, 1), 90).save(tmp_path / "dot.png")
    assert main(["estimate", str(tmp_path), "-o", str(tmp_path / "out")]) == 0
    clean = read(tmp_path / "out/views/clean_albedo.png")
    assert clean.shape == (101, 150, 3) and read(tmp_path / "out/views/dot_roughness.png").shape == (1, 1)
    for name in ("sixteen bits é", "turned"):
        assert abs(read(tmp_path / f"out/views/{name}_albedo.png") - clean).mean() < 0.01


def test_a_failing_gpu_leads_to_the_cpu_with_a_notice(capture, tmp_path, monkeypatch):
    monkeypatch.setattr(device, "best_device", lambda: "meta")  # it takes tensors but computes nothing
    report = estimate(capture[0] / "0.png", tmp_path)
    assert report["device"] == "cpu" and "GPU failed" in report["warnings"][0]
    assert read(tmp_path / report["views"][0]["albedo"]).max() > 0.5


@pytest.mark.skipif(device.best_device() == "cpu", reason="needs a GPU")
def test_the_gpu_gives_what_the_cpu_does(capture, tmp_path, monkeypatch):
    assert estimate(capture[0], tmp_path / "gpu")["device"] != "cpu"
    monkeypatch.setattr(device, "best_device", lambda: "cpu")
    estimate(capture[0], tmp_path / "cpu")
    on_gpu, on_cpu = (read(tmp_path / name / "views/0_albedo.png") for name in ("gpu", "cpu"))
    assert abs(on_gpu - on_cpu).mean() < 1 / 255


def test_bad_input_is_named_and_nothing_is_written(tmp_path, capsys):
    def fails(message, name, *flags):
        assert main(["estimate", str(tmp_path / name), "-o", str(tmp_path / "out"), *flags]) == 1
        assert message in capsys.readouterr().err
        assert not (tmp_path / "out").exists()

    fails("holds no images", ".")
    fails("does not exist", "gone.png")
    (tmp_path / "text.png").write_text("not a picture")
    fails("text.png is damaged", "text.png")
    Image.new("RGBA", (8, 8)).save(tmp_path / "clear.png")
    fails("transparent", "clear.png")
    Image.new("RGB", (8, 8), "red").save(tmp_path / "clear.jpg")
    fails("would collide", ".")
    fails("Cannot load the model", "clear.jpg", "--model", "nowhere")
    broken = read_compact().requires_grad_(False)
    broken.lift.weight[0] = float("nan")
    save_model(broken, tmp_path)
    fails("NaN", "clear.jpg", "--model", str(tmp_path))


@pytest.mark.parametrize(("fits", "place"), [(6, "gpu"), (0, "cpu")])
def test_a_full_gpu_takes_fewer_views_and_then_leaves_it_to_the_cpu(
    capture, quick_model, tmp_path, monkeypatch, fits, place
):
    model, sizes = read_compact(), []

    class SmallGpu:
        def estimate(self, views, steps, seed):
            sizes.append(len(views.mask))
            if len(views.mask) > fits:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return model.estimate(views)

    monkeypatch.setattr(device, "best_device", lambda: "gpu")
    monkeypatch.setattr(Compact, "placed", lambda self, name: SmallGpu() if name == "gpu" else self)
    frames = read_capture(capture[0]).frames * 3
    report = estimate(Capture(frames), tmp_path / "new", model=quick_model, write_views=False)
    assert sizes[:2] == [12, 5]  # the first view goes with each of three batches of the other 11
    assert report["device"] == place and "6 views at a time" in report["warnings"][0]


@pytest.mark.parametrize("seed", range(2))
def test_without_a_mesh_a_mirrored_image_has_the_mirrored_maps(seed):
    torch.manual_seed(seed)
    image = torch.nn.functional.interpolate(torch.rand(1, 4, 5, 5), size=32, mode="bilinear")[0].movedim(0, 2)

    def maps(image, raw):
        mask = image[..., 3] > 0.4
        view, estimator = View(mask, image[mask][:, :3]), device.OnBestDevice("compact", [])
        (found,) = estimate_views(estimator, [view], None, baked=False, raw=raw)
        return torch.zeros(32, 32, 5).index_put_((mask,), found.values)

    with torch.inference_mode():
        gaps = [(maps(image.flip(1), raw).flip(1) - maps(image, raw)).abs().max() for raw in (False, True)]
    assert gaps[0] < 1e-3 and gaps[1] > 0.01  # the network alone has no such symmetry


def test_a_few_pixels_less_leave_the_maps_as_they_were(capture):
    model, found = read_compact().eval(), []
    images = torch.tensor(np.stack([read(capture[0] / f"{n}.png")[::2, ::2] for n in range(4)]))
    for fewer in range(4):
        mask = images[..., 3] == 1
        mask.view(-1)[mask.flatten().nonzero()[:fewer]] = False
        found.append(model.estimate(Views(mask, images[mask][:, :3] ** 2.2)).albedo[3 - fewer :])
    assert torch.stack(found).var(0).mean().sqrt() < 0.008


@pytest.mark.parametrize(("exposures", "white", "least_db"), [((-1.5, 0.5), 1, 30), ((0, 2.5), np.inf, 36)])
def test_exposure_changes_neither_the_paint_nor_the_metal(capture, tmp_path, exposures, white, least_db):
    views, found = read_capture(capture[0]), []
    for stops in exposures:
        frames = [replace(frame, image=tmp_path / f"{frame.image.stem}.npy") for frame in views.frames]
        for frame, original in zip(frames, views.frames, strict=True):
            pixels = read(original.image)
            exposed = (pixels[..., :3] ** 2.2 * 2**stops).clip(0, white)
            np.save(frame.image, np.dstack([exposed, pixels[..., 3]]))
        estimate(replace(views, frames=frames, atlases=[Atlas("small", 16, 16)]), tmp_path)
        found.append(read(tmp_path / "views/0_albedo.png").reshape(-1, 4))
        assert read(tmp_path / "views/0_metallic.png").mean() < 0.02
    solid = found[0][:, 3] == 1
    assert psnr(found[0][solid, :3], found[1][solid, :3]) > least_db

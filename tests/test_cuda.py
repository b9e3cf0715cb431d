"""The GPU's paths against the processor's, or against plain torch. With `--noconftest` they need no bpy."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

import stableintrinsic
from stableintrinsic import device
from stableintrinsic.capture import Capture, Frame
from stableintrinsic.diffusion.shape import PaperShape
from stableintrinsic.diffusion.untrained import new_detail_network, random_pipeline
from stableintrinsic.tensors import fusing
from stableintrinsic.training.batches import Sources
from stableintrinsic.training.compact_task import CompactTask
from stableintrinsic.training.recipe import RECIPES
from stableintrinsic.training.replay import replayed

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("geometry", [True, False])
def test_the_gpu_gives_the_maps_that_the_processor_does(tmp_path, monkeypatch, geometry):
    trimesh.creation.icosphere(4).export(tmp_path / "ball.ply")
    y, x = np.mgrid[-1:1:256j, -1:1:256j]
    colour = np.where(x[..., None] > 0, [0.8, 0.3, 0.2], [0.3, 0.5, 0.8]) * (0.7 - 0.3 * y[..., None])
    Image.fromarray((colour * 255).astype(np.uint8)).save(tmp_path / "ball.png")
    pose = trimesh.transformations.translation_matrix([0, 0, 4])
    capture = Capture([Frame(tmp_path / "ball.png", pose, {"camera_angle_x": 0.6})], tmp_path / "ball.ply")
    for name in ("cuda", "cpu"):
        monkeypatch.setattr(device, "best_device", lambda name=name: name)
        assert stableintrinsic.estimate(capture, tmp_path / name, geometry=geometry)["device"] == name
    for key in ("albedo", "roughness", "metallic"):
        gpu, cpu = (
            np.array(Image.open(tmp_path / n / f"views/ball_{key}.png"), int) for n in ("cuda", "cpu")
        )
        assert np.abs(gpu - cpu).mean() < 0.5


def test_the_papers_model_in_half_precision_agrees_with_the_plain_one():
    torch.manual_seed(0)
    shape = PaperShape((32, 64, 64), (32, 64), 1, 8, 16, 4, 16, 16, 1, 64)
    pipeline = random_pipeline(shape)
    pipeline.register_modules(din=new_detail_network(pipeline.vae, shape))
    images = torch.rand(3, 3, 64, 64)
    plain = pipeline(images, generator=torch.Generator().manual_seed(0))
    lean = pipeline.placed("cuda")(images, generator=torch.Generator().manual_seed(0))
    assert plain.std() > 0.05
    assert (lean.cpu() - plain).abs().mean() < 0.002


def test_a_replay_takes_new_arguments_and_weights_and_spares_earlier_results():
    weight = torch.ones(3, device="cuda")
    scaled = replayed(lambda values, power: {"result": values["given"] ** power * weight})
    with fusing(True):
        first = scaled({"given": weight * 2}, 2)
        weight += 1
        second, third = scaled({"given": weight * 2}, 2), scaled({"given": weight * 2}, 3)
    assert [found["result"].tolist() for found in (first, second, third)] == [[4] * 3, [32] * 3, [128] * 3]


def test_a_recorded_training_step_has_the_gradient_of_a_plain_one():
    task = CompactTask(replace(RECIPES["smoke"], shapes=2), Sources(), torch.device("cuda"))
    model = task.model.cuda()
    task.begin(0, range(1))
    torch.backends.cuda.preferred_linalg_library("cusolver")

    def gradient():
        found = torch.cat([weight.grad.flatten() for weight in model.parameters()])
        model.zero_grad()
        return found

    for step in range(3):
        task.feed.at(step, 0)
        with fusing(True):
            task.losses(model, model, step, 0)
        recorded = gradient()
        sum(task.losses(model, model, step, 0).values()).backward()
        assert (recorded - gradient()).norm() < 0.01 * recorded.norm()

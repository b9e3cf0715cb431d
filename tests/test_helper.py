"""With a window, unwrapping, baking and rendering go to a second Blender."""

import tempfile
import time

import bpy
import numpy as np
import psutil
import pytest

from scenes import ball, image_of, pixels_of, scene_state, shader_of, textured
from stableintrinsic_addon.capture import renders
from stableintrinsic_addon.estimation import estimate
from stableintrinsic_addon.jobs import finish
from stableintrinsic_addon.options import Options
from stableintrinsic_addon.runtime import helper
from stableintrinsic_addon.runtime.worker import backend

pytestmark = pytest.mark.usefixtures("quick")


@pytest.fixture
def item(empty_scene, monkeypatch):
    """It needs new UVs, and its colour is unsaved paint that comes through a node."""
    monkeypatch.setattr(renders, "SIZE_PX", 64)
    image = bpy.data.images.new("Paint", 8, 8)
    image.pixels = np.tile([0.2, 0.7, 0.3, 1], 64)
    item = ball(material := textured(image))
    base, gamma = shader_of(material).inputs["Base Color"], material.node_tree.nodes.new("ShaderNodeGamma")
    material.node_tree.links.new(base.links[0].from_socket, gamma.inputs[0])
    material.node_tree.links.new(gamma.outputs[0], base)
    for corner in item.data.uv_layers[0].uv:
        corner.vector *= 3
    return item


@pytest.mark.parametrize("source", ["texture", "render"])
def test_a_second_blender_gives_the_same_maps(item, monkeypatch, source):
    results = []
    for has_window in (True, False):
        monkeypatch.setattr(helper, "has_window", lambda answer=has_window: answer)
        finish(estimate([item], Options(source, texture_size=64)))
        results.append(pixels_of(image_of(item.active_material)))
    assert (
        abs(results[0] - results[1]).mean() < 1 / 255
        and results[0][..., 1].mean() > 1.5 * results[0][..., 0].mean()
    )


@pytest.mark.parametrize(
    ("source", "stage"), [("texture", "Unwrapping"), ("texture", "Baking"), ("render", "Rendering")]
)
def test_cancelling_leaves_no_process_file_or_change(item, tmp_path, monkeypatch, source, stage):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(helper, "has_window", lambda: stage in progress)
    backend.start()
    progress, before, processes = "", scene_state(), psutil.Process().children()
    job = estimate([item], Options(source, texture_size=64))
    while len(psutil.Process().children()) == len(processes):
        progress = next(job)[0].replace("Starting Cycles", "Rendering")
    started = time.monotonic()
    job.close()
    assert time.monotonic() - started < 2 and psutil.Process().children() == processes
    assert not list(tmp_path.iterdir()) and scene_state() == before

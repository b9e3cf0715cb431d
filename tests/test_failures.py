"""Each failure names its cause and its remedy, and changes nothing."""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import bpy
import pytest

from scenes import ball, image_of, new_image, scene_state, textured, two_tone
from stableintrinsic.models.checkpoint import read_compact, save_model
from stableintrinsic_addon import cli
from stableintrinsic_addon.capture.format import limits
from stableintrinsic_addon.errors import ArtistError
from stableintrinsic_addon.estimation import estimate
from stableintrinsic_addon.jobs import finish
from stableintrinsic_addon.options import Options
from stableintrinsic_addon.runtime.worker import backend

pytestmark = pytest.mark.usefixtures("quick")


@pytest.fixture
def item(empty_scene):
    """A textured ball that needs unwrapping, so that failures come after scratch work."""
    item = ball(textured(new_image(two_tone([1, 0, 0], [0, 0, 1]))))
    for corner in item.data.uv_layers[0].uv:
        corner.vector *= 3
    return item


def fails(message, **options):
    before = scene_state()
    with pytest.raises(RuntimeError, match=message):
        bpy.ops.stableintrinsic.estimate(**options)
    assert scene_state() == before


def running(item):
    """A job that the backend is working on."""
    work = estimate([item], Options())
    while next(work)[1] <= 0.3:
        pass
    return work


def test_a_wrong_selection(item):
    item.select_set(False)
    fails("Nothing is selected. Select")
    bpy.ops.object.text_add()
    fails("'Text' is not a mesh. Select")
    bpy.ops.object.add(type="MESH")
    fails("has no faces. Deselect")
    bpy.ops.object.mode_set(mode="EDIT")
    fails("Object Mode")


@pytest.mark.parametrize("source", ["auto", "render"])
def test_a_missing_or_unreadable_texture(item, tmp_path, source):
    image = image_of(item.active_material)
    image.unpack(method="REMOVE")
    image.source, image.filepath = "FILE", str(tmp_path / "gone.png")
    fails(r"is missing .*gone\.png.* Find Missing Files", source=source)
    (tmp_path / "gone.png").write_text("not a picture")
    image.reload()
    fails("cannot be read", source=source)


def test_a_source_with_nothing_to_work_from(empty_scene, tmp_path):
    ball()
    fails("no image texture or vertex colours. Use", source="texture")
    fails("No photo folder", source="photos")
    fails("Cannot read .*transforms.json", photos=str(tmp_path))
    fails("texture size", texture_size=20000)


def test_modifiers_that_make_the_faces_or_set_the_materials(item):
    tree = bpy.data.node_groups.new("Paint", "GeometryNodeTree")
    for way in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=way, socket_type="NodeSocketGeometry")
    start, paint, end = map(tree.nodes.new, ("NodeGroupInput", "GeometryNodeSetMaterial", "NodeGroupOutput"))
    paint.inputs["Material"].default_value = bpy.data.materials.new("Other")
    tree.links.new(start.outputs[0], paint.inputs[0])
    tree.links.new(paint.outputs[0], end.inputs[0])
    item.modifiers.new("Paint", "NODES").node_group = tree
    fails("sets the materials.*Apply")
    bpy.ops.mesh.primitive_circle_add()
    bpy.context.object.modifiers.new("Skin", "SKIN")
    fails("come from its modifiers. Apply")


def test_nan_from_the_model(item, tmp_path, quick_model):
    broken = read_compact(Path(quick_model)).requires_grad_(False)
    broken.maps[-1].bias[0] = float("nan")
    save_model(broken, tmp_path)
    fails("NaN.*Use the 'compact' model", model=str(tmp_path))


def test_a_backend_that_cannot_start(item, tmp_path, monkeypatch):
    monkeypatch.setenv("STABLEINTRINSIC_PYTHON", str(tmp_path / "nowhere"))
    fails("nowhere, is missing.*Install")
    venv.create(tmp_path)
    monkeypatch.setenv(
        "STABLEINTRINSIC_PYTHON", str(tmp_path / ("Scripts/python.exe" if os.name == "nt" else "bin/python"))
    )
    fails("No module named.*Install")


def test_a_backend_that_dies_at_work_is_replaced_next_time(item):
    before, work = scene_state(), running(item)
    backend.child.process.kill()
    with pytest.raises(ArtistError, match=r"backend stopped.*try again"):
        finish(work)
    assert scene_state() == before
    assert bpy.ops.stableintrinsic.estimate(texture_size=32) == {"FINISHED"}


def test_cancelling_leaves_no_process_file_or_change(item, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before, work = scene_state(), running(item)
    process = backend.child.process
    assert list(tmp_path.iterdir())
    work.close()
    assert process.poll() is not None and not list(tmp_path.iterdir()) and scene_state() == before


def test_an_edit_during_the_estimate(item):
    work = running(item)
    item.data.clear_geometry()
    before = scene_state()
    with pytest.raises(ArtistError, match="was edited"):
        finish(work)
    assert scene_state() == before


@pytest.mark.parametrize("name", ["bad.glb", "bad.obj", "bad.ply", "bad.fbx", "bad.blend", "bad.txt"])
def test_an_unreadable_file_spares_the_earlier_output(tmp_path, capsys, name):
    (tmp_path / name).write_text("not a model")
    (output := tmp_path / "out.glb").write_text("earlier")
    assert cli.main(["estimate", str(tmp_path / name), "-o", str(output), "--overwrite"]) == 1
    assert name in capsys.readouterr().err.splitlines()[-1] and output.read_text() == "earlier"


def test_the_command_exits_non_zero_rather_than_replace_its_input(scan):
    command = [sys.executable, "-m", "stableintrinsic_addon", "estimate", scan[0], "-o", scan[0]]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.returncode == 1 and "would replace the input" in done.stderr


def test_a_black_answer_from_the_model(item, tmp_path, quick_model):
    broken = read_compact(Path(quick_model)).requires_grad_(False)
    broken.maps[-1].bias[-1] = -100
    save_model(broken, tmp_path)
    fails("gave black", model=str(tmp_path))


def test_a_job_past_a_limit_is_refused_before_any_work(item, monkeypatch):
    monkeypatch.setattr(limits, "memory_bytes", lambda: 4e9)
    fails(r"needs about \d+\.\d GB of memory, and the computer has 4\.0", texture_size=16384)
    monkeypatch.setattr(limits, "MOST_TRIANGLES", 1000)
    item.modifiers.new("More", "SUBSURF")
    fails("3,968 triangles, and the limit is 1,000")


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # numpy leaves its zip open
def test_a_full_disk_changes_nothing(item):
    resource = pytest.importorskip("resource")
    backend.start()
    before, (_, most) = scene_state(), (limit := resource.getrlimit(resource.RLIMIT_FSIZE))
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, most))
    try:
        with pytest.raises(ArtistError, match="Free some space"):
            finish(estimate([item], Options()))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert scene_state() == before


def test_the_command_spares_a_file_that_is_not_ours(scan, tmp_path, capsys):
    (output := tmp_path / "scene.blend").write_text("hours of work")
    assert cli.main(["estimate", str(scan[0]), "-o", str(output)]) == 1
    assert "scene.blend exists" in capsys.readouterr().err and output.read_text() == "hours of work"

"""Estimate Materials on each source, against what Cycles says the true colours are."""

import json
import shutil

import bpy
import numpy as np
import pytest
from mathutils import Matrix

from examples.sample import make_still_life
from scenes import (
    POSE,
    gain_db,
    image_of,
    photograph,
    pixels_of,
    render,
    render_base_colour,
    save,
    save_bare_obj,
    scene_state,
    shader_of,
)
from stableintrinsic_addon import files
from stableintrinsic_addon.capture import renders

pytestmark = pytest.mark.usefixtures("addon")


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    make_still_life()
    return render_base_colour(tmp_path_factory.mktemp("truth") / "truth.png", POSE)


@pytest.fixture(scope="module")
def photographed(tmp_path_factory):
    """A folder of photos with the bare mesh in two formats, and the lit view from POSE."""
    folder = tmp_path_factory.mktemp("photos")
    make_still_life()
    lit = render(tmp_path_factory.mktemp("lit") / "lit.png", POSE)
    photograph(folder, (0, 0, 0.6), 1.4)
    bpy.ops.wm.ply_export(filepath=str(folder / "mesh.ply"), export_uv=False, export_normals=True)
    save_bare_obj(folder / "mesh.obj")
    return folder, lit


def test_a_scan_loses_its_light_and_nothing_else(scan, truth, tmp_path):
    (item,) = files.open_model(scan[0])
    lit, old = render_base_colour(tmp_path / "lit.png", POSE), item.active_material
    uv, old_pixels = [tuple(corner.vector) for corner in item.data.uv_layers[0].uv], pixels_of(image_of(old))
    assert bpy.ops.stableintrinsic.estimate() == {"FINISHED"}

    new = item.active_material
    assert gain_db(tmp_path, lit, truth) > 3
    assert pixels_of(image_of(new, "Metallic")).mean() < 0.02
    spaces = [
        image_of(new, name).colorspace_settings.name for name in ("Base Color", "Roughness", "Metallic")
    ]
    assert spaces == ["sRGB", "Non-Color", "Non-Color"] and tuple(image_of(new).size) == (256, 256)
    assert [tuple(corner.vector) for layer in item.data.uv_layers for corner in layer.uv] == uv
    assert new != old and np.array_equal(pixels_of(image_of(old)), old_pixels)


def test_a_second_estimate_does_not_take_the_light_out_twice(quick, scan):
    (item,), found = files.open_model(scan[0]), []
    for _ in range(2):
        bpy.ops.stableintrinsic.estimate(texture_size=64)
        found.append(pixels_of(image_of(item.active_material)))
    assert np.array_equal(*found)


def test_the_result_and_the_old_material_survive_reopening_elsewhere(quick, scan, tmp_path):
    (item,) = files.open_model(scan[0])
    old = item.active_material.name
    bpy.ops.stableintrinsic.estimate(texture_size=64)
    names = ("Base Color", "Roughness", "Metallic")
    before = [pixels_of(image_of(item.active_material, name)) for name in names]
    save(tmp_path / "a/result.blend")
    (item,) = files.open_model(shutil.move(tmp_path / "a/result.blend", tmp_path / "moved.blend"))
    assert np.array_equal([pixels_of(image_of(item.active_material, name)) for name in names], before)
    assert before[0].mean() > 0.2 and image_of(bpy.data.materials[old]).size[0] == 256


def test_one_undo_reverts_it(quick, scan):
    (item,) = files.open_model(scan[0])
    item.data.uv_layers[0].uv.foreach_set(
        "vector", np.zeros(2 * len(item.data.loops))
    )  # so it adds a UV map too
    before = scene_state()
    bpy.ops.ed.undo_push()
    bpy.ops.stableintrinsic.estimate("EXEC_DEFAULT", True, texture_size=64)
    assert scene_state() != before
    bpy.ops.ed.undo()
    assert scene_state() == before


def test_the_render_source_leaves_the_scene_as_it_was(quick, truth, tmp_path, monkeypatch):
    monkeypatch.setattr(renders, "SIZE_PX", 96)
    item = make_still_life()
    lit = render(tmp_path / "lit.png", POSE)
    bpy.context.scene.render.engine = "BLENDER_WORKBENCH"
    names, objects, *_ = scene_state()
    bpy.ops.stableintrinsic.estimate(source="render", texture_size=256)
    after = scene_state()
    assert all(after[0][kind] == names[kind] for kind in names.keys() - {"materials", "images"})
    assert [row[:3] for row in after[1]] == [row[:3] for row in objects] and after[4] == "BLENDER_WORKBENCH"
    assert all(shader_of(slot.material).inputs["Roughness"].is_linked for slot in item.material_slots)
    assert gain_db(tmp_path, lit, truth) > 3


@pytest.mark.parametrize(
    ("mesh_file", "named"), [("mesh.ply", True), ("mesh.obj", True), ("mesh.obj", False)]
)
def test_photos_paint_a_bare_mesh_whichever_way_its_importer_turns_it(
    quick, truth, photographed, tmp_path, mesh_file, named
):
    folder, lit = photographed
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    index = tmp_path / "transforms.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"mesh": mesh_file if named else None}))
    (item,), tilt = files.open_model(tmp_path / mesh_file), Matrix.Rotation(0.6, 4, "Y")
    if not named:
        item.data.transform(tilt)
        with pytest.raises(RuntimeError, match="does not line up"):
            bpy.ops.stableintrinsic.estimate(photos=str(tmp_path))
        item.data.transform(tilt.inverted())
    elif mesh_file == "mesh.ply":
        item.data.transform(tilt)  # as applying a transform does
    bpy.ops.stableintrinsic.estimate(photos=str(tmp_path), texture_size=256)
    item.matrix_world = tilt.inverted() if mesh_file == "mesh.ply" else Matrix.Identity(4)
    assert gain_db(tmp_path, lit, truth) > 3

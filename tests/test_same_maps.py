"""However the sample scan is saved or set up, its albedo comes out as the clean file's does."""

import os
import subprocess
import sys

import bmesh
import bpy
import numpy as np
import pytest
from mathutils import Matrix
from PIL import Image

from scenes import POSE, image_of, new_image, pixels_of, render_base_colour
from stableintrinsic_addon import files

pytestmark = pytest.mark.usefixtures("addon")


def estimated(folder, model):
    """The albedo of the selection, seen in its own space."""
    assert bpy.ops.stableintrinsic.estimate(model=model, texture_size=256) == {"FINISHED"}
    bpy.data.batch_remove([item for item in bpy.data.objects if not item.select_get()])
    for item in bpy.data.objects:
        if "home" in item:
            item.matrix_world = Matrix(np.reshape(item["home"], (4, 4)))
    return render_base_colour(folder / "albedo.png", POSE)


@pytest.fixture(scope="module")
def clean(scan, quick_model, tmp_path_factory):
    files.open_model(scan[0])
    return estimated(tmp_path_factory.mktemp("clean"), quick_model)


def assert_same(found, clean):
    solid = clean[..., 3] == 1
    assert -10 * np.log10(np.mean((found - clean)[solid][:, :3] ** 2) + 1e-9) > 30


def move(item, matrix):
    item["home"], item.matrix_world = np.ravel(item.matrix_world).tolist(), matrix @ item.matrix_world


def tiny_and_far(item, folder):
    move(item, Matrix.Translation((5e5, 4e6, 300)) @ Matrix.Scale(1e-3, 4))


def negative_scale(item, folder):
    move(item, Matrix.Scale(-1, 4, (1, 0, 0)))


def flipped_normals(item, folder):
    mesh = bmesh.new()
    mesh.from_mesh(item.data)
    bmesh.ops.reverse_faces(mesh, faces=[face for face in mesh.faces if face.calc_center_median().x > 0])
    mesh.to_mesh(item.data)


def mirrored_uvs_out_of_range(item, folder):
    node = next(node for node in item.active_material.node_tree.nodes if node.type == "TEX_IMAGE")
    node.image = new_image(pixels_of(node.image)[:, ::-1])
    for corner in item.data.uv_layers[0].uv:
        corner.vector.x = -2 - corner.vector.x


def translated_names(item, folder):
    item.name = item.active_material.name = "静物 / é"
    item.data.uv_layers[0].name = "UV贴图"
    for index, node in enumerate(item.active_material.node_tree.nodes):
        node.name = f"节点{index}"


def modifier_and_shared_mesh(item, folder):
    item.modifiers.new("Weld", "WELD").merge_threshold = 1e-5
    bpy.context.scene.collection.objects.link(twin := item.copy())
    twin.location.x = 40
    twin.select_set(False)


def two_objects_and_materials(item, folder):
    item.data.materials.append(second := item.active_material.copy())
    node = next(node for node in second.node_tree.nodes if node.type == "TEX_IMAGE")
    node.image = new_image(pixels_of(node.image))
    item.data.polygons.foreach_set("material_index", [face.center.z > 0.3 for face in item.data.polygons])
    bpy.ops.mesh.separate(type="MATERIAL")


def udim(item, folder):
    node = next(node for node in item.active_material.node_tree.nodes if node.type == "TEX_IMAGE")
    for tile in (1001, 1002, 1011):
        Image.fromarray((pixels_of(node.image) * 255).round().astype("u1")).save(folder / f"lit.{tile}.png")
    bpy.ops.image.open(filepath=str(folder / "lit.1001.png"), use_udim_detecting=True, relative_path=False)
    node.image = next(image for image in bpy.data.images if image.source == "TILED")
    for face in item.data.polygons:
        for loop in face.loop_indices:
            item.data.uv_layers[0].uv[loop].vector[face.center.x > 0] += face.center.z > 0.3


def on_a_ground_inside_the_default_cube(item, folder):
    bpy.ops.mesh.primitive_plane_add(size=50, location=(0, 0, -0.11))
    bpy.ops.mesh.primitive_cube_add()
    bpy.context.object.select_set(False)
    item.select_set(True)


@pytest.mark.parametrize(
    "changes",
    [
        [tiny_and_far, translated_names, mirrored_uvs_out_of_range],
        [negative_scale, modifier_and_shared_mesh],
        [flipped_normals],
        [two_objects_and_materials],
        [udim, on_a_ground_inside_the_default_cube],
    ],
    ids=lambda changes: "+".join(change.__name__ for change in changes),
)
def test_a_scene_as_artists_leave_it(scan, clean, quick_model, tmp_path, changes):
    (item,) = files.open_model(scan[0])
    for change in changes:
        change(item, tmp_path)
    assert_same(estimated(tmp_path, quick_model), clean)


@pytest.mark.parametrize("suffix", ["obj", "fbx", "usdc"])
def test_each_file_format(scan, clean, quick_model, tmp_path, suffix):
    (item,) = files.open_model(scan[0])
    image, path = image_of(item.active_material), str(tmp_path / f"scän.{suffix}")
    image.save(filepath=str(tmp_path / "färg.png"))
    image.unpack(method="REMOVE")
    image.filepath = str(tmp_path / "färg.png")
    {"obj": bpy.ops.wm.obj_export, "fbx": bpy.ops.export_scene.fbx, "usdc": bpy.ops.wm.usd_export}[suffix](
        filepath=path
    )
    files.open_model(tmp_path / path)
    assert_same(estimated(tmp_path, quick_model), clean)


def test_an_aces_config(scan, clean, quick_model, tmp_path):
    """The colour passes through a node, so that Cycles bakes it in the working space, ACEScg."""
    script = """
import sys, bpy, stableintrinsic_addon
from pathlib import Path
from stableintrinsic_addon import files, jobs
from stableintrinsic_addon.export.models import export_model
stableintrinsic_addon.register()
tree = files.open_model(Path(sys.argv[1]))[0].active_material.node_tree
texture, gamma = next(n for n in tree.nodes if n.type == "TEX_IMAGE"), tree.nodes.new("ShaderNodeGamma")
texture.image.colorspace_settings.name = "sRGB Encoded Rec.709 (sRGB)"
tree.links.new(gamma.outputs[0], texture.outputs[0].links[0].to_socket)
tree.links.new(texture.outputs[0], gamma.inputs[0])
bpy.ops.stableintrinsic.estimate(model=sys.argv[3], texture_size=256)
print("SPACE", bpy.data.images["Still_life_albedo"].colorspace_settings.name)
jobs.finish(export_model(Path(sys.argv[2])))
"""
    command = [sys.executable, "-c", script, scan[0], tmp_path / "out.glb", quick_model]
    config = "ocio://cg-config-latest"
    done = subprocess.run(command, env=os.environ | {"OCIO": config}, capture_output=True, text=True)
    assert "SPACE sRGB Encoded" in done.stdout, done.stderr
    files.open_model(tmp_path / "out.glb")
    assert_same(render_base_colour(tmp_path / "albedo.png", POSE), clean)

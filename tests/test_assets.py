"""Assets as artists have them. Each is red on one side and blue on the other, and must stay so."""

import json
import struct

import bpy
import numpy as np
import pytest
from mathutils import Matrix
from PIL import Image

from scenes import (
    ball,
    image_of,
    new_image,
    pixels_of,
    render,
    render_base_colour,
    save,
    shader_of,
    textured,
    two_tone,
)
from stableintrinsic_addon import cli, files
from stableintrinsic_addon.capture.colours import colour_of
from stableintrinsic_addon.capture.studio import orbit_pose
from stableintrinsic_addon.material import with_nodes

pytestmark = pytest.mark.usefixtures("empty_scene", "quick")
RED, BLUE = [0.8, 0.2, 0.15], [0.15, 0.25, 0.8]


def red_and_blue():
    return textured(new_image(two_tone(RED, BLUE)))


def estimate_and_compare(folder, centre=(0, 0, 0), radius=1.1, **options):
    """Estimate the selection, and check in Cycles that every colour stayed in its place."""
    pose = orbit_pose(centre, radius, 0.1, 0.2)
    before = render_base_colour(folder / "before.png", pose)
    assert bpy.ops.stableintrinsic.estimate(**options) == {"FINISHED"}
    assert_same_places(before, render_base_colour(folder / "after.png", pose))


def assert_same_places(before, after):
    redness_before, redness_after = (image[..., 0] - image[..., 2] for image in (before, after))
    clear = (before[..., 3] == 1) & (abs(redness_before) > 0.3)
    assert (redness_before[clear] > 0).sum() > 100 and (redness_before[clear] < 0).sum() > 100
    assert (redness_after[clear] / redness_before[clear] > 0.4).mean() > 0.98


@pytest.mark.parametrize(("domain", "kind"), [("POINT", "FLOAT_COLOR"), ("CORNER", "BYTE_COLOR")])
def test_vertex_colours_without_uvs_become_a_textured_glb(tmp_path, domain, kind):
    mesh = ball(red_and_blue()).data
    pose = orbit_pose((0, 0, 0), 1.1, 0.1, 0.2)
    expected = render_base_colour(tmp_path / "expected.png", pose)
    mesh.materials.clear()
    mesh.uv_layers.remove(mesh.uv_layers[0])
    owners = mesh.vertices if domain == "POINT" else [mesh.vertices[loop.vertex_index] for loop in mesh.loops]
    for entry, vertex in zip(mesh.color_attributes.new("Färg", kind, domain).data, owners, strict=True):
        entry.color_srgb = [*([0.5] * 3 if abs(vertex.co.y) < 1e-4 else RED if vertex.co.y < 0 else BLUE), 1]
    bpy.ops.stableintrinsic.estimate(texture_size=256)
    save(tmp_path / "out.glb")

    data = (tmp_path / "out.glb").read_bytes()
    header = json.loads(data[20 : 20 + struct.unpack("<I", data[12:16])[0]])
    assert "COLOR_0" not in header["meshes"][0]["primitives"][0]["attributes"]  # it would darken the albedo
    assert {"baseColorTexture", "metallicRoughnessTexture"} <= header["materials"][0][
        "pbrMetallicRoughness"
    ].keys()
    files.open_model(tmp_path / "out.glb")
    found = render_base_colour(tmp_path / "found.png", pose)
    expected[:, 38:50, 3] = 0  # vertex colours blend across the border
    assert_same_places(expected, found)


def test_a_dark_texture_without_light_keeps_its_colours():
    item = ball(textured(new_image(paint := two_tone([0.3, 0.2, 0.1], [0.25, 0.25, 0.2]))))
    bpy.ops.stableintrinsic.estimate()
    assert np.mean((pixels_of(image_of(item.active_material)) - paint) ** 2) < 1e-3


def test_far_tiny_and_mirrored_objects_with_renamed_nodes(tmp_path):
    item = ball(material := red_and_blue(), location=(300, -200, 0))
    item.name, item.scale = "石像 / 1", (-0.5, 0.4, 0.45)
    for index, node in enumerate(material.node_tree.nodes):
        node.name = f"节点{index}"
    estimate_and_compare(tmp_path, item.location, 0.55)
    assert len(item.data.uv_layers) == 1


def test_uvs_in_another_tile_are_used_as_they_are(tmp_path):
    layers = ball(red_and_blue()).data.uv_layers
    for corner in layers[0].uv:
        corner.vector.x -= 1
    estimate_and_compare(tmp_path)
    assert len(layers) == 1


def test_two_objects_on_the_same_uvs_get_a_new_map_beside_their_own(tmp_path):
    material = red_and_blue()
    objects = [ball(material, radius=0.5, location=(0, 0, z)) for z in (-0.5, 0.5)]
    objects[1].modifiers.new("Smooth", "SUBSURF").render_levels = 1
    objects[0].select_set(True)
    estimate_and_compare(tmp_path, texture_size=256)
    for layers in (item.data.uv_layers for item in objects):
        assert layers.keys() == ["UVMap", "StableIntrinsic"] and layers[0].active and layers[0].active_render


def test_two_materials_keep_their_own_texture_sizes(tmp_path):
    mesh = ball(red_and_blue()).data
    mesh.materials.append(textured(new_image(two_tone(BLUE, RED, 128))))
    mesh.polygons.foreach_set("material_index", [face.center.z > 0 for face in mesh.polygons])
    estimate_and_compare(tmp_path)
    assert [image_of(material).size[0] for material in mesh.materials] == [64, 128]


def test_udim_tiles_stay_tiles_after_reopening(tmp_path):
    for tile, colour, size in [(1001, RED, 32), (1002, BLUE, 64)]:
        Image.new("RGB", (size, size), tuple(int(255 * value) for value in colour)).save(
            tmp_path / f"lit.{tile}.png"
        )
    bpy.ops.image.open(filepath=str(tmp_path / "lit.1001.png"), use_udim_detecting=True, relative_path=False)
    mesh = ball(textured(bpy.data.images[0])).data
    for face in mesh.polygons:
        for corner in (mesh.uv_layers[0].uv[index] for index in face.loop_indices):
            corner.vector = corner.vector.x * 0.9 + 0.05 + (face.center.y > 0), corner.vector.y * 0.9 + 0.05
    before = render_base_colour(tmp_path / "before.png", pose := orbit_pose((0, 0, 0), 1.1, 0.1, 0.2))
    bpy.ops.stableintrinsic.estimate()
    save(tmp_path / "out.blend")
    (item,) = files.open_model(tmp_path / "out.blend")
    assert_same_places(before, render_base_colour(tmp_path / "after.png", pose))
    assert [(tile.number, tile.size[0]) for tile in image_of(item.active_material).tiles] == [
        (1001, 32),
        (1002, 64),
    ]
    save(tmp_path / "out.glb")
    files.open_model(tmp_path / "out.glb")
    assert_same_places(before, render_base_colour(tmp_path / "glb.png", pose))


def test_colour_through_other_nodes_is_baked_first(tmp_path):
    tree = ball(red_and_blue()).active_material.node_tree
    base, invert = tree.nodes["Principled BSDF"].inputs["Base Color"], tree.nodes.new("ShaderNodeInvert")
    tree.links.new(base.links[0].from_socket, invert.inputs["Color"])
    tree.links.new(invert.outputs[0], base)
    invert.inputs["Color"].links[0].from_node.image = new_image(two_tone([0.6, 1, 0.99], [0.99, 1, 0.6]))
    estimate_and_compare(tmp_path, texture_size=128)


def test_normal_maps_carry_over_but_a_scans_glow_does_not():
    item = ball(material := red_and_blue())
    tree, shader = material.node_tree, shader_of(material)
    tree.links.new(tree.nodes.new("ShaderNodeNormalMap").outputs[0], shader.inputs["Normal"])
    tree.links.new(shader.inputs["Base Color"].links[0].from_socket, shader.inputs["Emission Color"])
    shader.inputs["Emission Strength"].default_value = 1
    bpy.ops.stableintrinsic.estimate()
    new = shader_of(item.active_material).inputs
    assert (
        new["Normal"].links[0].from_node.type == "NORMAL_MAP" and new["Emission Strength"].default_value == 0
    )
    assert shader.inputs["Emission Color"].is_linked


def test_a_mesh_split_at_every_edge_unwraps_into_large_islands():
    bpy.ops.mesh.primitive_ico_sphere_add(subdivisions=5)
    mesh = bpy.context.object.data
    bpy.context.object.modifiers.new("Split", "EDGE_SPLIT").split_angle = 0
    bpy.ops.object.modifier_apply(modifier="Split")
    mesh.uv_layers.remove(mesh.uv_layers[0])
    mesh.color_attributes.new("Colour", "BYTE_COLOR", "CORNER")
    bpy.ops.stableintrinsic.estimate(texture_size=32)
    corners = np.array([corner.vector for corner in mesh.uv_layers[0].uv]).reshape(-1, 3, 2)
    assert abs(np.linalg.det(corners[:, 1:] - corners[:, :1])).sum() / 2 > 0.4


def test_a_patch_without_uvs_and_a_pane_of_glass_leave_the_rest_alone(tmp_path):
    mesh = ball(red_and_blue()).data
    mesh.materials.append(with_nodes(bpy.data.materials.new("Patch")))
    mesh.materials.append(glass := red_and_blue())
    tree = glass.node_tree
    tree.links.new(tree.nodes.new("ShaderNodeBsdfGlass").outputs[0], tree.get_output_node("ALL").inputs[0])
    mesh.polygons[0].material_index, mesh.polygons[1].material_index = 1, 2
    for corner in mesh.polygons[0].loop_indices:
        mesh.uv_layers[0].uv[corner].vector = (0, 0)
    estimate_and_compare(tmp_path)
    assert image_of(mesh.materials[0]).size[0] == 64 and mesh.materials[2] == glass


def test_a_dome_of_principled_glass_stays_glass_and_hides_nothing():
    item = ball(red_and_blue())
    dome = ball(glass := with_nodes(bpy.data.materials.new("Glass")), radius=1.3)
    shader_of(glass).inputs["Transmission Weight"].default_value = 1
    item.select_set(True)
    bpy.ops.stableintrinsic.estimate()
    assert dome.active_material == glass and len(dome.data.uv_layers) == 1
    assert pixels_of(item.active_material.stableintrinsic.seen).mean() > 0.9


@pytest.mark.parametrize(
    ("grey", "varied", "shown"), [(0.8, True, True), (0.8, False, False), (0.02, True, False)]
)
def test_unwired_vertex_colours_count_only_under_an_importers_grey(grey, varied, shown):
    mesh = ball(material := with_nodes(bpy.data.materials.new("Plain"))).data
    shader_of(material).inputs["Base Color"].default_value = (grey, grey, grey, 1)
    mesh.color_attributes.new("Col", "BYTE_COLOR", "POINT").data[5].color = (1, not varied, 1, 1)
    colour = colour_of(material, mesh)
    assert colour.attribute == "Col" * shown and np.allclose(colour.factor, 1 if shown else grey)


def test_a_scan_wired_only_to_glow_behind_a_mix_keeps_its_colours_and_normal_map():
    item = ball(material := red_and_blue())
    tree, shader = material.node_tree, shader_of(material)
    tree.links.remove(shader.inputs["Base Color"].links[0])
    shader.inputs["Emission Strength"].default_value = 1
    mix, clear, bumps = (
        tree.nodes.new(f"ShaderNode{n}") for n in ("MixShader", "BsdfTransparent", "NormalMap")
    )
    for node, socket in [
        (tree.nodes["Image Texture"], shader.inputs["Emission Color"]),
        (bumps, shader.inputs["Normal"]),
        (shader, mix.inputs[1]),
        (clear, mix.inputs[2]),
        (mix, tree.get_output_node("ALL").inputs[0]),
    ]:
        tree.links.new(node.outputs[0], socket)
    bpy.ops.stableintrinsic.estimate()
    new, albedo = shader_of(item.active_material).inputs, pixels_of(image_of(item.active_material))
    assert new["Normal"].is_linked and new["Emission Strength"].default_value == 0
    assert albedo[32, 16].argmax() == 0 and albedo[32, 48].argmax() == 2


def test_a_texture_that_does_not_repeat(tmp_path):
    item = ball(red_and_blue())
    item.active_material.node_tree.nodes["Image Texture"].extension = "EXTEND"
    for corner in item.data.uv_layers[0].uv:
        corner.vector.x = corner.vector.x * 5 - 2
    estimate_and_compare(tmp_path, texture_size=128)


def test_a_mirrored_scan_gets_one_new_map_however_often_it_is_estimated(tmp_path):
    item = ball(red_and_blue())
    item.data.transform(Matrix.Translation((0, 0, 0.5)) @ Matrix.Scale(0.5, 4))
    item.modifiers.new("Mirror", "MIRROR").use_axis = (False, False, True)
    for _ in range(2):
        estimate_and_compare(tmp_path, texture_size=128)
    assert len(item.data.uv_layers) == 2
    with pytest.raises(RuntimeError, match=r"overlap\. Apply"):
        bpy.ops.stableintrinsic.estimate(source="render")


@pytest.mark.parametrize(("repeats", "clear_first"), [(1, True), (2, True), (1, False), (2, False)])
def test_an_unlit_cut_out_keeps_its_holes_in_a_glb(tmp_path, repeats, clear_first):
    bpy.ops.mesh.primitive_plane_add()
    mesh = bpy.context.object.data
    mesh.materials.append(red_and_blue())
    for corner in mesh.uv_layers[0].uv:
        corner.vector *= repeats
    tree = mesh.materials[0].node_tree
    texture = tree.nodes["Image Texture"]
    texture.image = bpy.data.images.new("Leaf", 64, 64, alpha=True)
    texture.image.pixels = two_tone([*RED, 1], [*RED, 0]).ravel()
    texture.image.pack()
    mix, clear, glow = (
        tree.nodes.new(f"ShaderNode{kind}") for kind in ("MixShader", "BsdfTransparent", "Emission")
    )
    shaders = [clear.outputs[0], glow.outputs[0]][:: 1 if clear_first else -1]
    tree.links.new(texture.outputs[1], (rounding := tree.nodes.new("ShaderNodeMath")).inputs[0])
    rounding.operation = "ROUND"
    sources = rounding.outputs[0], *shaders, texture.outputs[0], mix.outputs[0]
    for link in zip(
        sources, [*mix.inputs, glow.inputs[0], tree.get_output_node("ALL").inputs[0]], strict=True
    ):
        tree.links.new(*link)
    before = render(tmp_path / "before.png", pose := orbit_pose((0, 0, 0), 1.4, 0, 1.4))[..., 3]
    bpy.ops.stableintrinsic.estimate(texture_size=128)
    save(tmp_path / "out.glb")
    assert (repeats == 1 and clear_first) or b'"alphaMode":"MASK"' in (tmp_path / "out.glb").read_bytes()
    files.open_model(tmp_path / "out.glb")
    assert 0.15 < before.mean() < 0.3
    assert abs(render(tmp_path / "after.png", pose)[..., 3] - before).mean() < 0.02


def test_an_unselected_user_of_the_mesh_keeps_its_material():
    item = ball(material := red_and_blue())
    bpy.context.scene.collection.objects.link(twin := item.copy())
    twin.select_set(False)
    bpy.ops.stableintrinsic.estimate()
    assert twin.active_material == material != item.active_material


@pytest.mark.parametrize("layout", ["ascii", "binary_little_endian"])
def test_a_ply_scans_texture_is_used(tmp_path, layout):
    bpy.ops.mesh.primitive_ico_sphere_add()
    mesh = bpy.context.object.data
    mesh.materials.append(red_and_blue())
    expected = render_base_colour(tmp_path / "expected.png", pose := orbit_pose((0, 0, 0), 1.1, 0.1, 1))
    Image.fromarray((two_tone(RED, BLUE) * 255).astype(np.uint8)).save(tmp_path / "my scan.png")
    header = (
        f"ply\nformat {layout} 1.0\ncomment TextureFile my scan.png\nelement vertex {len(mesh.vertices)}\n"
        f"property float x\nproperty float y\nproperty float z\nelement face {len(mesh.polygons)}\n"
        "property list uchar int vertex_indices\nproperty list uchar float texcoord\nend_header\n"
    )
    rows = [("<3f", *vertex.co) for vertex in mesh.vertices]
    for face in mesh.polygons:
        uv = [value for corner in face.loop_indices for value in mesh.uv_layers[0].uv[corner].vector]
        rows.append(("<B3iB6f", 3, *face.vertices, 6, *uv))
    body = [
        f"{' '.join(map(str, row[1:]))}\n".encode() if layout == "ascii" else struct.pack(*row)
        for row in rows
    ]
    (tmp_path / "scan.ply").write_bytes(header.encode() + b"".join(body))
    assert cli.main(["estimate", str(tmp_path / "scan.ply"), "-o", str(tmp_path / "out.glb")]) == 0
    files.open_model(tmp_path / "out.glb")
    assert_same_places(expected, render_base_colour(tmp_path / "found.png", pose))

"""Corrections and exports. What Cycles shows is the truth that the files must match."""

import json
import shutil
from pathlib import Path

import bpy
import cv2
import numpy as np
import pytest

from scenes import (
    ball,
    image_of,
    new_image,
    pixels_of,
    render,
    save,
    scene_state,
    shader_of,
    textured,
    two_tone,
)
from stableintrinsic_addon import cli, files
from stableintrinsic_addon.capture.baking import bake_input
from stableintrinsic_addon.capture.format import schema
from stableintrinsic_addon.capture.meshes import take_snapshot
from stableintrinsic_addon.capture.studio import orbit_pose
from stableintrinsic_addon.jobs import finish
from stableintrinsic_addon.pixels import to_linear, to_srgb

pytestmark = pytest.mark.usefixtures("quick")
CORRECTED = {
    "strength": 0.6,
    "brightness": 0.7,
    "white": (1, 0.9, 0.7),
    "roughness_min": 0.3,
    "roughness_max": 0.6,
}
NAMES = {"albedo": "Base Color", "roughness": "Roughness", "metallic": "Metallic"}


@pytest.fixture(scope="module")
def estimated(addon, scan, tmp_path_factory):
    """The sample, as two materials on one texture."""
    (item,) = files.open_model(scan[0])
    item.name = "Jug"
    item.data.materials.append(item.active_material.copy())
    item.data.polygons[0].material_index = 1
    bpy.ops.stableintrinsic.estimate(texture_size=128)
    save(path := tmp_path_factory.mktemp("estimated") / "jug.blend")
    return path


@pytest.fixture
def item(estimated):
    return files.open_model(estimated)[0]


def correct(item, **values):
    for key, value in values.items():
        setattr(item.active_material.stableintrinsic, key, value)


def shown(item, channel, material=None, size=128):
    """What Cycles feeds the shader, on the UVs, and where that is on a face."""
    snapshot = take_snapshot(item)
    part = snapshot.parts[0]
    part.material = material or item.material_slots[0].material
    atlas = schema.Atlas("", size, size)
    return finish(
        bake_input(snapshot, part, part.rows, atlas, lambda m: shader_of(m).inputs[NAMES[channel]])
    ).astype("f")


def read(path):
    pixels = cv2.imdecode(np.fromfile(path, "u1"), cv2.IMREAD_UNCHANGED)
    return pixels.dtype, pixels[..., 2::-1] / {"u": 256**pixels.itemsize - 1, "f": 1}[pixels.dtype.kind]


def gap(found, seen):
    """The mean difference in 255ths, on faces."""
    return abs(found - seen)[seen.sum(2) > 0].mean() * 255


def export(folder, **options):
    return bpy.ops.stableintrinsic.export(export_folder=str(folder), **options)


@pytest.mark.parametrize(("kind", "number"), [("png", "u1"), ("png16", "u2"), ("exr", "f4")])
def test_exported_maps_are_what_the_viewport_shows(item, tmp_path, kind, number):
    plain = shown(item, "albedo")
    correct(item, **CORRECTED, show="COVERAGE")
    export(tmp_path, export_format=kind)
    correct(item, show="RESULT")
    suffix = kind.removesuffix("16")
    assert sorted(file.name for file in tmp_path.glob("[!.]*")) == [
        f"Jug_{key}.{suffix}" for key in sorted(NAMES)
    ]
    dtype, albedo = read(tmp_path / f"Jug_albedo.{suffix}")
    assert dtype == number and gap(to_srgb(plain), to_srgb(shown(item, "albedo"))) > 15
    assert gap(to_srgb(albedo) if kind == "exr" else albedo, to_srgb(shown(item, "albedo"))) < 2
    assert gap(read(tmp_path / f"Jug_roughness.{suffix}")[1], shown(item, "roughness")) < 1


def test_a_glb_holds_the_corrections_and_leaves_the_scene_alone(item, tmp_path):
    correct(item, **CORRECTED)
    seen = [shown(item, "albedo"), shown(item, "roughness")]
    correct(item, show="BEFORE")
    before, name = scene_state(), item.active_material.name
    export(tmp_path, export_format="glb")
    assert scene_state() == before
    (back,) = files.open_model(tmp_path / "Jug.glb")
    assert back.material_slots[0].name == name
    assert (
        gap(to_srgb(shown(back, "albedo")), to_srgb(seen[0])) < 2
        and gap(shown(back, "roughness"), seen[1]) < 1
    )


def test_each_correction_does_what_it_says(item):
    albedo = shown(item, "albedo")
    correct(item, brightness=0.5)
    assert gap(shown(item, "albedo"), albedo / 2) < 0.5
    source = to_srgb(shown(item, "albedo", item.active_material["stableintrinsic_original"], 256))
    source = cv2.resize(source, (128, 128), interpolation=cv2.INTER_AREA)
    correct(item, brightness=1, strength=0)
    assert np.median(abs(source - to_srgb(shown(item, "albedo")))[source > 0]) < 1.5 / 255
    assert gap(to_srgb(albedo), source) > 20
    image_of(item.active_material, "Metallic").pixels = np.ones(4 * 128 * 128)
    assert shown(item, "metallic").max() == 1
    correct(item, no_metal=True, roughness_min=0.8)
    assert shown(item, "metallic").max() == 0 and (shown(item, "roughness")[albedo > 0] > 0.8).all()
    assert item.material_slots[1].material.stableintrinsic.no_metal  # one estimate is corrected as a whole


def test_neutral_settings_restore_plain_wiring_and_keep_the_artists_nodes(item):
    tree = item.active_material.node_tree
    base, curves = shader_of(item.active_material).inputs["Base Color"], tree.nodes.new("ShaderNodeInvert")
    texture = base.links[0].from_node
    tree.links.new(texture.outputs[0], curves.inputs["Color"])
    tree.links.new(curves.outputs[0], base)
    count = len(tree.nodes)
    correct(item, **CORRECTED, show="ROUGHNESS")
    assert base.links[0].from_node == curves and curves.inputs["Color"].links[0].from_node != texture
    for key in (*CORRECTED, "show"):
        prop = item.active_material.stableintrinsic.bl_rna.properties[key]
        correct(item, **{key: prop.default_array if key == "white" else prop.default})
    assert len(tree.nodes) == count and curves.inputs["Color"].links[0].from_node == texture


def test_views_show_their_map_and_survive_reopening(item, tmp_path):
    correct(item, roughness_min=0.2, roughness_max=0.2, show="ROUGHNESS")
    save(tmp_path / "saved.blend")
    (item,) = files.open_model(tmp_path / "saved.blend")
    picture = render(tmp_path / "view.png", pose := orbit_pose((0, 0, 0.6), 1.4, -1.4, 0.45), 32, 1)
    solid = picture[..., 3] == 1
    assert to_linear(np.median(picture[solid][:, :3])) == pytest.approx(0.2, abs=0.01)
    correct(item, show="COVERAGE")
    assert np.median(render(tmp_path / "view.png", pose, 32, 1)[solid][:, :3]) == 1
    correct(item, show="RESULT")  # with no light in the scene, the real material is black
    assert render(tmp_path / "view.png", pose, 32, 1)[solid][:, :3].max() == 0


def test_a_picked_patch_becomes_neutral(item):
    image = image_of(item.active_material)
    image.pixels = (np.array(image.pixels).reshape(-1, 4) * [1, 0.9, 0.75, 1]).ravel()
    label = next(
        face
        for face in item.data.polygons
        if 0.29 < face.center.z < 0.33 and face.center.y < -0.49 < face.center.x + 0.4 < 0.6
    )
    u, v = np.mean([item.data.uv_layers[0].uv[loop].vector for loop in label.loop_indices], 0) * 128
    before = shown(item, "albedo")[127 - int(v), int(u)]
    bpy.ops.stableintrinsic.pick_white(location=label.center)
    after = shown(item, "albedo")[127 - int(v), int(u)]
    assert before.min() / before.max() < 0.6 and after.min() / after.max() > 0.9
    with pytest.raises(RuntimeError, match="too colourful"):
        bpy.ops.stableintrinsic.pick_white(location=(-0.62, -0.5, 0.6))


def test_a_material_from_release_0_1_can_be_corrected_and_exported(addon, tmp_path):
    (item,) = files.open_model(Path(__file__).with_name("release_0_1.blend"))
    assert bpy.context.scene.stableintrinsic.source == "texture"
    albedo = to_linear(pixels_of(image_of(item.active_material)))
    correct(item, brightness=0.5, strength=0.5)
    export(tmp_path)
    assert abs(read(next(tmp_path.glob("*albedo.png")))[1] - to_srgb(albedo / 2)).max() < 1 / 255


def test_orm_holds_real_occlusion(empty_scene, tmp_path):
    """At distance d from the centre of a ball of radius r and height h, a floor loses r^2 h / d^3."""
    bpy.ops.mesh.primitive_plane_add(size=4)
    (floor := bpy.context.object).data.materials.append(textured(new_image(two_tone([0.5] * 3, [0.6] * 3))))
    ball(textured(new_image(two_tone([0.5] * 3, [0.6] * 3))), radius=0.5, location=(0, 0, 0.7))
    floor.select_set(True)
    floor.name = "A floor"
    bpy.ops.stableintrinsic.estimate()
    floor.active_material.stableintrinsic.roughness_max = 0
    export(tmp_path, orm=True)
    name = image_of(floor.active_material).name.removesuffix("albedo")
    orm = read(tmp_path / f"{name}orm.png")[1]
    x = (np.arange(64) + 0.5) / 16 - 2
    distance = np.sqrt(x**2 + x[:, None] ** 2 + 0.7**2)
    assert abs(orm[..., 0] - (1 - 0.25 * 0.7 / distance**3)).mean() < 0.015 and orm[..., 0].min() < 0.6
    assert orm[..., 1].max() == 0 and not list(tmp_path.glob("*roughness*"))


def test_an_assets_own_roughness_is_kept_and_exported_unless_it_is_ticked(empty_scene, tmp_path):
    item = ball(material := textured(new_image(two_tone([0.8, 0.2, 0.2], [0.2, 0.2, 0.8]))))
    own = material.node_tree.nodes.new("ShaderNodeTexImage")
    own.image = new_image(two_tone([0.1] * 3, [0.9] * 3), "Own")
    material.node_tree.links.new(own.outputs[0], shader_of(material).inputs["Roughness"])
    bpy.ops.stableintrinsic.estimate()
    assert image_of(item.active_material, "Roughness") == own.image and image_of(
        item.active_material, "Metallic"
    )
    export(tmp_path)
    roughness = read(next(tmp_path.glob("*roughness.png")))[1]
    assert roughness[32, [16, 48], 0] == pytest.approx(to_linear(np.array([0.1, 0.9])), abs=0.01)
    bpy.ops.stableintrinsic.estimate(replace_roughness=True)
    assert image_of(item.active_material, "Roughness") != own.image


def test_only_our_own_untouched_files_are_replaced(item, tmp_path):
    export(tmp_path)
    first = (tmp_path / "Jug_albedo.png").read_bytes()
    correct(item, brightness=0.5)
    export(tmp_path)
    assert (second := (tmp_path / "Jug_albedo.png").read_bytes()) != first
    (tmp_path / "Jug_metallic.png").write_text("painted over")
    correct(item, brightness=0.2)
    with pytest.raises(RuntimeError, match=r"Jug_metallic\.png exists"):
        export(tmp_path)
    assert (tmp_path / "Jug_metallic.png").read_text() == "painted over"
    assert (tmp_path / "Jug_albedo.png").read_bytes() == second


def test_another_files_export_is_kept_but_a_later_version_replaces_it(item, tmp_path):
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "first.blend"))
    export(tmp_path)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "second.blend"))
    export(tmp_path)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "other.blend"))
    for material in item.data.materials:
        material.stableintrinsic.run = "another estimate"
    with pytest.raises(RuntimeError, match=r"exported from .*second\.blend"):
        export(tmp_path)


def test_a_full_disk_spares_the_earlier_export(item, tmp_path):
    resource = pytest.importorskip("resource")
    export(tmp_path)
    export(tmp_path, export_format="glb")
    before, limits = (
        {file: file.read_bytes() for file in tmp_path.glob("*.*[gb]")},
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    correct(item, brightness=0.5)
    state = scene_state()
    for kind in ("png", "glb"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
        try:
            with pytest.raises(RuntimeError) as failure:
                export(tmp_path, export_format=kind)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        failure.match("ree some space")
    assert {file: file.read_bytes() for file in tmp_path.glob("*.*[gb]")} == before and scene_state() == state


def test_a_folder_is_one_batch_that_outlives_a_bad_file_and_resumes(addon, scan, tmp_path, capsys):
    (tmp_path / "props").mkdir()
    shutil.copy(scan[0], tmp_path / "props/jug.glb")
    (tmp_path / "bad.obj").write_text("not a model")
    command = [
        "estimate",
        str(tmp_path),
        "-o",
        str(tmp_path / "out"),
        "--texture-size=32",
        "--textures=png16",
    ]
    assert cli.main(command) == 1 and "These failed: bad." in capsys.readouterr().err
    result = tmp_path / "out/props/jug.glb"
    assert "baseColorTexture" in json.dumps(result.read_bytes().decode("latin1"))
    assert len(list(tmp_path.glob("out/props/jug_textures/*.png"))) == 3
    (tmp_path / "bad.obj").unlink()
    assert cli.main(command) == 0 and "0 done, 1 done before" in capsys.readouterr().out
    result.write_text("the artist's own")
    assert cli.main(command) == 1 and result.read_text() == "the artist's own"


def test_exports_follow_the_artists_own_edits(item, tmp_path):
    correct(item, together=False, brightness=0.8)
    assert item.material_slots[1].material.stableintrinsic.brightness == 1
    shader = shader_of(material := item.active_material)
    albedo = next(node for node in material.node_tree.nodes if node.label == "Albedo")
    albedo.image = new_image(np.full((32, 32, 3), 0.8), "Retouched")
    material.node_tree.links.remove(shader.inputs["Roughness"].links[0])
    shader.inputs["Roughness"].default_value = 0.2
    correct(item, brightness=0.5)
    export(tmp_path, orm=True)
    assert read(tmp_path / "Retouched_albedo.png")[1] == pytest.approx(
        float(to_srgb(to_linear(np.array(0.8)) / 2)), abs=0.01
    )
    assert read(tmp_path / "Retouched_orm.png")[1][..., 1] == pytest.approx(0.2, abs=0.01)


def test_a_kept_gloss_map_is_exported_for_every_object_that_shares_it(empty_scene, tmp_path):
    material = textured(new_image(two_tone([0.8, 0.2, 0.2], [0.2, 0.2, 0.8])))
    tree, shader = material.node_tree, shader_of(material)
    gloss, invert = tree.nodes.new("ShaderNodeTexImage"), tree.nodes.new("ShaderNodeInvert")
    gloss.image = new_image(np.zeros((8, 8, 3)))
    for link in [
        (gloss.outputs[0], invert.inputs[1]),
        (invert.outputs[0], shader.inputs["Roughness"]),
        (gloss.outputs[0], shader.inputs["Metallic"]),
    ]:
        tree.links.new(*link)
    pair = [ball(material, location=(3 * side, 0, 0)) for side in range(2)]
    for side, item in enumerate(pair):
        item.name = f"SM_Cliff_Sandstone_Photoscan_With_A_Long_Name_LOD0_{side}"
        item.select_set(True)
        for corner in item.data.uv_layers[0].uv:
            corner.vector.x = (corner.vector.x + side) / 2
    bpy.ops.stableintrinsic.estimate()
    for item in pair:
        bpy.ops.object.select_all(action="DESELECT")
        item.select_set(True)
        export(tmp_path, export_format="glb")
    export(tmp_path)
    assert read(next(tmp_path.glob("*roughness.png")))[1][32, [16, 48]].min() == 1
    assert len(results := list(tmp_path.glob("*.glb"))) == 2
    assert shown(files.open_model(results[0])[0], "roughness", size=32).max() == 1

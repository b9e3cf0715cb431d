"""A contact sheet of a model before and after: python -m examples.sheet BEFORE AFTER OUT.png"""

import sys
import tempfile
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Object
from PIL import Image, ImageDraw, ImageFont

from stableintrinsic_addon.capture.colours import colour_socket, has_nodes
from stableintrinsic_addon.capture.meshes import take_snapshot
from stableintrinsic_addon.capture.studio import (
    FOV_RAD,
    Lamp,
    bounding_sphere,
    lamp_sky,
    orbit_pose,
    set_up_cycles,
    sky_world,
)
from stableintrinsic_addon.files import open_model
from stableintrinsic_addon.material import show_inputs, with_nodes

TILE_PX = 400
NEW_LIGHT: tuple[Lamp, ...] = (((1, -0.7, 0.7), 0.2, (0.8, 0.77, 0.72)),)


def write_sheet(before: Path, after: Path, output: Path) -> None:
    """The top row is unlit; the bottom row has both models under a light that neither has seen."""
    old, new = _tiles(before, ["Base Color"]), _tiles(after, ["Base Color", "Roughness", "Metallic"])
    tiles = {
        "Input colour": old[1],
        "Albedo": new[1],
        "Roughness": new[2],
        "Input, relit": old[0],
        "Result, relit": new[0],
        "Metallic": new[3],
    }
    sheet = Image.new("RGB", (3 * TILE_PX, 2 * TILE_PX), "#3a3a3a")
    for index, (title, tile) in enumerate(tiles.items()):
        x, y = index % 3 * TILE_PX, index // 3 * TILE_PX
        sheet.paste(tile, (x, y), tile)
        ImageDraw.Draw(sheet).text((x + 12, y + 10), title, "white", ImageFont.load_default(18))
    sheet.save(output)


def _tiles(model: Path, inputs: list[str]) -> list[Image.Image]:
    objects, scene = open_model(model), bpy.context.scene
    centre, radius = bounding_sphere(np.concatenate([take_snapshot(item).vertices for item in objects]))
    scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    scene.camera.data.angle, scene.camera.data.clip_start, scene.camera.data.clip_end = (
        FOV_RAD,
        radius,
        radius * 9,
    )
    scene.camera.matrix_world = orbit_pose(centre, radius * 1.02, -1.4, 0.4)
    scene.collection.objects.link(scene.camera)
    scene.world = sky_world(lamp_sky(NEW_LIGHT, (0.3, 0.31, 0.34)))
    for item in objects:
        if not any(map(has_nodes, item.data.materials)):
            _show_vertex_colours(item)
    set_up_cycles(scene, TILE_PX, 16)
    tiles = [_render("Standard")]
    scene.cycles.samples, scene.cycles.use_denoising, scene.cycles.max_bounces = 8, False, 0
    materials = {material for item in objects for material in item.data.materials if has_nodes(material)}
    colours = {material: colour_socket(material) for material in materials}
    for name in inputs:
        for material, colour in colours.items():
            assert colour
            show_inputs(material, colour if name == "Base Color" else colour.node.inputs[name])
        tiles.append(_render("Standard" if name == "Base Color" else "Raw"))
    return tiles


def _show_vertex_colours(item: Object) -> None:
    material = with_nodes(bpy.data.materials.new("Vertex colours"))
    material.node_tree.links.new(
        material.node_tree.nodes.new("ShaderNodeVertexColor").outputs[0], colour_socket(material)
    )
    item.data.materials.clear()
    item.data.materials.append(material)


def _render(view_transform: str) -> Image.Image:
    scene = bpy.context.scene
    with tempfile.TemporaryDirectory() as folder:
        scene.view_settings.view_transform, scene.render.filepath = view_transform, f"{folder}/tile.png"
        bpy.ops.render.render(write_still=True)
        with Image.open(scene.render.filepath) as tile:
            return tile.convert("RGBA")


if __name__ == "__main__":
    write_sheet(*(Path(name).absolute() for name in sys.argv[1:4]))

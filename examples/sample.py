"""A lit sample object: a labelled jug and a ball on a board, with sunlight baked into one texture."""

import math
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Image, Material, Object
from PIL import Image as Picture
from PIL import ImageDraw, ImageFont

from stableintrinsic_addon.capture.colours import principled_of
from stableintrinsic_addon.capture.studio import Lamp, lamp_sky, set_up_cycles, sky_world
from stableintrinsic_addon.material import with_nodes

SUN: tuple[Lamp, ...] = (((-1, -0.55, 0.9), 0.12, (0.72, 0.69, 0.64)),)
SHADE = (0.17, 0.18, 0.2)


def make_still_life() -> Object:
    """Start a new file that holds the object, with its true materials, under the sun."""
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    _jug().data.materials.append(_material(_label(), 0.45))
    bpy.ops.mesh.primitive_torus_add(
        location=(0.5, 0, 0.85), rotation=(math.pi / 2, 0, 0), major_radius=0.3, minor_radius=0.055
    )
    _finish(_material((0.05, 0.2, 0.3, 1), 0.45), smooth=True)
    bpy.ops.mesh.primitive_uv_sphere_add(
        location=(-0.62, -0.5, 0.27), radius=0.27, segments=48, ring_count=24
    )
    _finish(_material((0.65, 0.12, 0.04, 1), 0.55), smooth=True)
    bpy.ops.mesh.primitive_cylinder_add(location=(0, 0, -0.05), radius=1.1, depth=0.1, vertices=64)
    _finish(_material(_wood(), 0.7), smooth=False)
    bpy.ops.object.select_all(action="SELECT")
    bpy.ops.object.join()
    bpy.context.object.name = "Still life"
    bpy.context.scene.world = sky_world(lamp_sky(SUN, SHADE))
    return bpy.context.object


def make_scan(path: Path, size_px: int, samples: int) -> Image:
    """Write the still life as a scanner would, to a GLB, and give its true albedo on the same UVs."""
    item = make_still_life()
    layers = item.data.uv_layers
    layers.active = layers.new(name="Scan")
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.uv.smart_project(island_margin=0.01)
    bpy.ops.object.mode_set(mode="OBJECT")
    truth = _bake(item, size_px, 1, type="DIFFUSE", pass_filter={"COLOR"})
    lit = _bake(item, size_px, samples, type="COMBINED")
    layers.remove(layers[0])
    item.data.materials.clear()
    item.data.materials.append(_material(lit, 0.5))
    bpy.ops.export_scene.gltf(filepath=str(path))
    return truth


def _bake(item: Object, size_px: int, samples: int, **settings: object) -> Image:
    image = bpy.data.images.new("Scan", size_px, size_px)
    for material in item.data.materials:
        nodes = material.node_tree.nodes
        nodes.active = nodes.new("ShaderNodeTexImage")
        nodes.active.image, nodes.active.select = image, True
    set_up_cycles(bpy.context.scene, size_px, samples)
    bpy.context.scene.cycles.use_denoising = False  # it draws lines along the islands' borders
    bpy.ops.object.bake(margin=4, margin_type="EXTEND", **settings)
    return image


def _jug() -> Object:
    rings, sides = 48, 64
    knots = [0, 0.02, 0.15, 0.45, 0.65, 0.8, 0.9, 1]
    height = np.interp(np.linspace(0, 1, rings), knots, [0, 0, 0.2, 0.85, 1.2, 1.45, 1.62, 1.35])
    radius = np.interp(np.linspace(0, 1, rings), knots, [0.01, 0.38, 0.5, 0.52, 0.33, 0.22, 0.3, 0.01])
    radius[2:-1] = np.convolve(radius, np.ones(3) / 3, "same")[2:-1]
    turns = np.arange(sides) * math.tau / sides
    vertices = [
        (-r * math.sin(t), r * math.cos(t), z) for r, z in zip(radius, height, strict=True) for t in turns
    ]
    quads = [[(i, j), (i, j + 1), (i + 1, j + 1), (i + 1, j)] for i in range(rings - 1) for j in range(sides)]
    mesh = bpy.data.meshes.new("Jug")
    mesh.from_pydata(
        vertices, [], [[i * sides + j % sides for i, j in quad] for quad in quads], shade_flat=False
    )
    uv = [value for quad in quads for i, j in quad for value in (j / sides, height[i] / 1.65)]
    mesh.uv_layers.new(name="UVMap").uv.foreach_set("vector", uv)
    item = bpy.data.objects.new("Jug", mesh)
    bpy.context.scene.collection.objects.link(item)
    return item


def _label() -> Image:
    picture = Picture.new("RGB", (1024, 512), (63, 124, 149))
    draw = ImageDraw.Draw(picture)
    draw.rectangle((0, 250, 1024, 440), (232, 226, 208))
    for y in (262, 424):
        draw.rectangle((0, y, 1024, y + 5), (180, 60, 40))
    for x in (0, 512, 1024):
        draw.text((x, 320), "OLIVE OIL", (30, 30, 34), ImageFont.load_default(62), "mm", stroke_width=1)
        draw.text((x, 385), "cold pressed, 750 ml", (180, 60, 40), ImageFont.load_default(28), "mm")
    return _image(np.asarray(picture) / 255)


def _wood() -> Image:
    y, x = np.mgrid[:512, :512] / 512
    grain = np.sin(x * 420 + 4 * np.sin(y * 17 + x * 31)) * 0.03 + np.sin(x * 1130 + 3 * np.sin(y * 9)) * 0.02
    return _image(np.array([0.7, 0.55, 0.38]) * (1 + grain[..., None]))


def _image(rgb: np.ndarray) -> Image:
    image = bpy.data.images.new("Paint", rgb.shape[1], rgb.shape[0])
    image.pixels.foreach_set(np.dstack([rgb, np.ones(rgb.shape[:2])])[::-1].astype(np.float32).ravel())
    image.pack()
    return image


def _material(colour: Image | tuple[float, ...], roughness: float) -> Material:
    material = with_nodes(bpy.data.materials.new("Scan"))
    tree, shader = material.node_tree, principled_of(material)
    shader.inputs["Roughness"].default_value = roughness
    if isinstance(colour, tuple):
        shader.inputs["Base Color"].default_value = colour
    else:
        texture = tree.nodes.new("ShaderNodeTexImage")
        texture.image = colour
        tree.links.new(texture.outputs[0], shader.inputs["Base Color"])
    return material


def _finish(material: Material, smooth: bool) -> None:
    bpy.context.object.data.materials.append(material)
    if smooth:
        bpy.context.object.data.shade_smooth()

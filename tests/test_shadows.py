"""Shadows go and paint stays, on scans that Cycles has baked from a known albedo."""

import bpy
import numpy as np
import pytest

from scenes import image_of, new_image, pixels_of, shader_of, textured
from stableintrinsic_addon.capture.baking import bake_to
from stableintrinsic_addon.capture.scratch import Scratch
from stableintrinsic_addon.capture.studio import lamp_sky, set_up_cycles, sky_world
from stableintrinsic_addon.pixels import to_linear

pytestmark = pytest.mark.usefixtures("empty_scene")
SUN = [((-1, 0.2, 1), 0.1, (0.9, 0.9, 0.9))]


def slab(paint, heights=np.zeros(2)):  # noqa: B008
    """A square of side 2 under the paint, whose height varies along X."""
    u = np.linspace(0, 1, len(heights))
    mesh = bpy.data.meshes.new("Slab")
    faces = [[2 * i, 2 * i + 2, 2 * i + 3, 2 * i + 1] for i in range(len(u) - 1)]
    mesh.from_pydata([(2 * a - 1, y, z) for a, z in zip(u, heights, strict=True) for y in (-1, 1)], [], faces)
    mesh.uv_layers.new().uv.foreach_set("vector", [c for f in faces for n in f for c in (u[n // 2], n % 2)])
    mesh.materials.append(textured(new_image(paint)))
    shader_of(mesh.materials[0]).inputs["Roughness"].default_value = 1
    bpy.context.scene.collection.objects.link(item := bpy.data.objects.new("Slab", mesh))
    return item


def scan(item, size, lamps, samples=24):
    """Bake the light into it, select it alone, and give its linear grey."""
    bpy.context.scene.world = sky_world(lamp_sky(lamps, (0.25,) * 3 if lamps else (0.8,) * 3))
    set_up_cycles(bpy.context.scene, size, samples)
    image = bpy.data.images.new("Scan", size, size)
    with Scratch() as scratch:
        bake_to(image, item, item.data.uv_layers[0].name, "COMBINED", scratch)
    item.data.materials[0] = textured(image)
    bpy.ops.object.select_all(action="DESELECT")
    item.select_set(True)
    return to_linear(pixels_of(image)).mean(2)


def albedo_of(item):
    bpy.ops.stableintrinsic.estimate()
    return to_linear(pixels_of(image_of(item.active_material))).mean(2)


def test_an_unselected_objects_shadow_goes_and_a_decal_stays():
    paint = np.full((128, 128, 3), 0.7)
    paint[8:24, 10:60] = 0.3
    item = slab(paint)
    bpy.ops.mesh.primitive_uv_sphere_add(radius=0.35, location=(-0.4, 0, 0.7))
    other = bpy.context.object
    lit, albedo = scan(item, 128, SUN), albedo_of(item)
    shadow, decal, plain = np.s_[64:80, 72:96], np.s_[11:21, 14:56], np.s_[105:120, 14:56]
    assert lit[shadow].mean() / lit[plain].mean() < 0.35
    assert 0.75 < albedo[shadow].mean() / albedo[plain].mean() < 1.3
    assert albedo[decal].mean() / albedo[plain].mean() < 0.3  # truly 0.16
    assert not other.material_slots


@pytest.mark.parametrize("is_lit", [True, False])
def test_creases_finer_than_a_network_pixel_lose_their_shadow_and_gain_no_glow(is_lit):
    """The grooves are 0.008 radii wide, which is half a network pixel."""
    groove = np.arange(513) % 48
    item = slab(np.full((512, 512, 3), 0.6), np.where((groove == 20) | (groove == 21), -0.012, 0))
    inside, plain = (groove[:-1] >= 19) & (groove[:-1] <= 21), groove[:-1] > 30
    item.select_set(True)
    if is_lit:
        lit = scan(item, 512, [], samples=8)
        assert lit[:, inside].mean() / lit[:, plain].mean() < 0.55
    albedo = albedo_of(item)
    assert 0.85 < albedo[:, inside].mean() / albedo[:, plain].mean() < 1.15


def test_a_dark_texture_without_light_comes_back_as_it_was():
    paint = np.random.default_rng(0).uniform(0.8, 1.2, (128, 128, 1)) * [0.4, 0.25, 0.15]
    bpy.ops.mesh.primitive_monkey_add()
    item = bpy.context.object
    item.data.materials.append(textured(new_image(paint)))
    bpy.ops.stableintrinsic.estimate()
    assert np.median(abs(pixels_of(image_of(item.active_material)) - paint)) < 1 / 255 / 2

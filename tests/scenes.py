"""Blender scenes and measurements that several test files use."""

import json

import bpy
import numpy as np
from PIL import Image

from stableintrinsic_addon.capture.studio import FOV_RAD, orbit_pose, set_up_cycles
from stableintrinsic_addon.export.models import export_model
from stableintrinsic_addon.jobs import finish
from stableintrinsic_addon.material import with_nodes

POSE = orbit_pose((0, 0, 0.6), 1.4, -1.4, 0.45)
"""A view of the sample."""


def pixels_of(image):
    return np.array(image.pixels[:], np.float32).reshape(image.size[1], image.size[0], -1)[::-1, :, :3]


def save(path):
    finish(export_model(path))


def save_bare_obj(path):
    """The scene's shape alone, with Z up, so that Blender's importer turns it."""
    bpy.ops.wm.obj_export(
        filepath=str(path), export_uv=False, export_materials=False, forward_axis="Y", up_axis="Z"
    )


def psnr(guess, truth):
    """After one brightness scale."""
    scaled = guess * (guess * truth).sum() / (guess * guess).sum()
    return -10 * np.log10(np.mean((scaled - truth) ** 2))


def shader_of(material):
    return next(node for node in material.node_tree.nodes if node.type == "BSDF_PRINCIPLED")


def image_of(material, name="Base Color"):
    return shader_of(material).inputs[name].links[0].from_node.image


def new_image(rgb, name="Paint"):
    image = bpy.data.images.new(name, rgb.shape[1], rgb.shape[0])
    image.pixels = np.dstack([rgb, np.ones(rgb.shape[:2])])[::-1].ravel()
    image.pack()
    return image


def two_tone(left, right, size=64):
    return np.where(np.arange(size)[None, :, None] < size // 2, left, right) * np.ones((size, 1, 1))


def textured(image):
    material = with_nodes(bpy.data.materials.new("Lit"))
    node = material.node_tree.nodes.new("ShaderNodeTexImage")
    node.image = image
    material.node_tree.links.new(node.outputs[0], shader_of(material).inputs["Base Color"])
    return material


def ball(material=None, **placement):
    bpy.ops.mesh.primitive_uv_sphere_add(**placement)
    bpy.context.object.data.shade_smooth()
    if material:
        bpy.context.object.data.materials.append(material)
    return bpy.context.object


def add_camera(pose):
    scene = bpy.context.scene
    scene.camera = bpy.data.objects.new("Camera", bpy.data.cameras.new("Camera"))
    scene.camera.data.angle, scene.camera.matrix_world = FOV_RAD, pose
    scene.collection.objects.link(scene.camera)
    return scene.camera


def render(path, pose=None, size=96, samples=16):
    """sRGB and alpha, from 0 to 1. Without a pose, the scene is rendered as it is set up."""
    scene = bpy.context.scene
    if pose is not None:
        add_camera(pose)
        set_up_cycles(scene, size, samples)
    scene.cycles.use_denoising, scene.render.dither_intensity = False, 0
    scene.view_settings.view_transform, scene.render.filepath = "Standard", str(path)
    bpy.ops.render.render(write_still=True)
    return np.asarray(Image.open(path), np.float32) / 255


def render_base_colour(path, pose):
    """What feeds each Base Color, as Cycles sees it. The materials are left as they were."""
    restore = []
    for material in {slot.material for item in bpy.context.scene.objects for slot in item.material_slots}:
        tree, base = material.node_tree, shader_of(material).inputs["Base Color"]
        glow, surface = tree.nodes.new("ShaderNodeEmission"), tree.get_output_node("ALL").inputs[0]
        glow.inputs[0].default_value = base.default_value
        for link in base.links:
            tree.links.new(link.from_socket, glow.inputs[0])
        restore.append((tree, glow, surface.links[0].from_socket, surface))
        tree.links.new(glow.outputs[0], surface)
    pixels = render(path, pose, samples=8)
    for tree, glow, source, surface in restore:
        tree.nodes.remove(glow)
        tree.links.new(source, surface)
    return pixels


def gain_db(folder, lit, truth):
    """How much nearer the truth the scene's base colour is than the `lit` picture."""
    solid = truth[..., 3] == 1
    found = render_base_colour(folder / "found.png", POSE)
    return psnr(found[solid][:, :3], truth[solid][:, :3]) - psnr(lit[solid][:, :3], truth[solid][:, :3])


def photograph(folder, centre, radius, views=4):
    """Render the scene to a capture folder, and give the poses."""
    poses = [orbit_pose(centre, radius, -1.4 + index * 2 * np.pi / views, 0.45) for index in range(views)]
    for index, pose in enumerate(poses):
        render(folder / f"{index}.png", pose, size=192)
    frames = [
        {"file_path": f"{i}.png", "transform_matrix": np.array(p).tolist()} for i, p in enumerate(poses)
    ]
    (folder / "transforms.json").write_text(json.dumps({"camera_angle_x": FOV_RAD, "frames": frames}))
    return poses


def scene_state():
    """Everything that a failed or cancelled estimate must leave alone."""
    kinds = ("objects", "meshes", "materials", "images", "scenes", "worlds", "cameras")
    names = {kind: sorted(set(getattr(bpy.data, kind).keys()) - {"Render Result"}) for kind in kinds}
    objects = [
        (item.name, item.select_get(), item.visible_camera, [slot.name for slot in item.material_slots])
        for item in bpy.context.scene.objects
    ]
    layers = [mesh.uv_layers.keys() for mesh in bpy.data.meshes]
    return (
        names,
        objects,
        layers,
        bpy.context.object and bpy.context.object.name,
        bpy.context.scene.render.engine,
    )

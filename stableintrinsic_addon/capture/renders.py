"""The `render` source: views from Cycles, rendered in a copy of the scene."""

import math
from collections.abc import Generator
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Scene
from mathutils import Matrix

from ..errors import ArtistError
from ..runtime.worker import Progress
from .colours import upstream
from .format import schema
from .scratch import Scratch
from .studio import FOV_RAD, bounding_sphere, lamp_sky, orbit_pose, render_view, set_up_cycles, sky_world

SIZE_PX, SAMPLES = 512, 12
ELEVATIONS_RAD = (0.5, -0.1, 0.6, 0.1, 0.5, -0.1, 1.3, -1.2)
PEAK_RANGE = (0.08, 0.9)
"""The scene's exposure stands if it leaves the object's bright parts in this range."""


def render_views(
    slots: dict[str, dict[int, str]], vertices: np.ndarray, folder: Path
) -> Generator[Progress, None, list[schema.Frame]]:
    """Render objects, given by name with the material for each slot. Nothing is borrowed across a yield."""
    centre, radius = bounding_sphere(vertices)
    poses, views = [], []
    for index, elevation in enumerate(ELEVATIONS_RAD):
        yield f"Rendering view {index + 1} of {len(ELEVATIONS_RAD)}", index / len(ELEVATIONS_RAD)
        poses.append(orbit_pose(centre, radius, 0.4 + index * math.tau / 6, elevation))
        views.append(_render(slots, poses[-1], radius, folder))

    pixels = np.stack(views)
    lit = pixels[pixels[..., 3] > 0.5][:, :3].max(1, initial=0)
    if not len(lit) or (peak := float(np.percentile(lit, 98))) < 1e-6:
        raise ArtistError(
            "The objects render black or not at all. Check their render visibility and the scene's lights."
        )
    gain = np.clip(peak * 2**bpy.context.scene.view_settings.exposure, *PEAK_RANGE) / peak
    pixels[..., :3] *= gain / pixels[..., 3:].clip(min=1e-3)
    frames = []
    for index, pose in enumerate(poses):
        np.save(file := folder / f"view{index}.npy", pixels[index].clip(0, 1).astype(np.float16))
        frames.append(schema.Frame(file, np.array(pose), {"camera_angle_x": FOV_RAD}))
    return frames


def _render(slots: dict[str, dict[int, str]], pose: Matrix, radius: float, folder: Path) -> np.ndarray:
    with Scratch() as scratch:
        scene = scratch.own(bpy.context.scene.copy())
        set_up_cycles(scene, SIZE_PX, SAMPLES)
        if not _is_lit(scene):
            scene.world = scratch.own(sky_world(scratch.own(lamp_sky())))
        for item in scene.objects:
            if item.name not in slots:
                scratch.set(item, visible_camera=False)  # it still casts shadows
                continue
            scratch.set(item, hide_render=False, visible_camera=True)
            for slot, name in slots[item.name].items():
                if item.material_slots and item.material_slots[slot].name != name:  # an earlier estimate
                    scratch.set(item.material_slots[slot], material=bpy.data.materials.get(name))

        lens = scratch.own(bpy.data.cameras.new("Camera"))
        lens.angle, lens.clip_start, lens.clip_end = FOV_RAD, radius, radius * 10
        scene.camera = scratch.own(bpy.data.objects.new("Camera", lens))
        scene.collection.objects.link(scene.camera)
        scene.timeline_markers.clear()  # they can switch cameras
        for layer in scene.view_layers:
            layer.use, layer.material_override = layer.name == bpy.context.view_layer.name, None
        return render_view(scene, pose, folder)


def _is_lit(scene: Scene) -> bool:
    """Whether it has a lamp, or a world that is more than a flat colour."""
    output = scene.world and scene.world.node_tree and scene.world.node_tree.get_output_node("CYCLES")
    has_sky = output and any(node.type.startswith("TEX_") for node in upstream(output.inputs[0]))
    return bool(has_sky) or any(item.type == "LIGHT" and not item.hide_render for item in scene.objects)

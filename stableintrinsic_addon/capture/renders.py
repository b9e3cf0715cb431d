"""The `render` source: views from Cycles, rendered in a copy of the scene."""

import math
from functools import partial
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Scene
from mathutils import Matrix

from ..errors import ArtistError
from ..jobs import Job
from ..pixels import to_rec709
from ..runtime.helper import run_aside
from .colours import upstream
from .format import schema
from .meshes import Snapshot
from .scratch import Scratch
from .studio import FOV_RAD, bounding_sphere, lamp_sky, orbit_pose, render_view, set_up_cycles, sky_world

SIZE_PX, SAMPLES = 512, 12
ELEVATIONS_RAD = (0.5, -0.1, 0.6, 0.1, 0.5, -0.1, 1.3, -1.2)
PEAK_RANGE = (0.08, 0.9)
"""The scene's exposure stands if it leaves the object's bright parts in this range."""


def render_views(snapshots: list[Snapshot], folder: Path) -> Job[list[schema.Frame]]:
    centre, radius = bounding_sphere(np.concatenate([snapshot.vertices for snapshot in snapshots]))
    poses = np.array(
        [orbit_pose(centre, radius, 0.4 + n * math.tau / 6, e) for n, e in enumerate(ELEVATIONS_RAD)]
    )
    prepare = partial(_prepare, snapshots, radius)
    pixels = to_rec709(
        (yield from run_aside(("Starting Cycles", 0), render_poses, poses, folder, scene=prepare))
    )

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
        frames.append(schema.Frame(file, pose, {"camera_angle_x": FOV_RAD}))
    return frames


def render_poses(scene: Scene, poses: np.ndarray, folder: Path) -> Job[np.ndarray]:
    views = []
    for index, pose in enumerate(poses):
        yield f"Rendering view {index + 1} of {len(poses)}", index / len(poses)
        views.append(render_view(scene, Matrix(pose), folder))
    return np.stack(views)


def _prepare(snapshots: list[Snapshot], radius: float, scratch: Scratch) -> Scene:
    scene = scratch.own(bpy.context.scene.copy())
    set_up_cycles(scene, SIZE_PX, SAMPLES)
    scene.render.use_persistent_data = True
    if not _is_lit(scene):
        scene.world = scratch.own(sky_world(scratch.own(lamp_sky())))
    parts = {snapshot.item: snapshot.parts for snapshot in snapshots}
    for item in scene.objects:
        if item not in parts:
            scratch.set(item, visible_camera=False)  # it still casts shadows
            continue
        scratch.set(item, hide_render=False, visible_camera=True)
        for part in parts[item] if item.material_slots else ():
            scratch.set(item.material_slots[part.slot], material=part.material)  # not an earlier estimate

    lens = scratch.own(bpy.data.cameras.new("Camera"))
    lens.angle, lens.clip_start, lens.clip_end = FOV_RAD, radius, radius * 10
    scene.camera = scratch.own(bpy.data.objects.new("Camera", lens))
    scene.collection.objects.link(scene.camera)
    scene.timeline_markers.clear()  # they can switch cameras
    for layer in scene.view_layers:
        layer.use, layer.material_override = layer.name == bpy.context.view_layer.name, None
    return scene


def _is_lit(scene: Scene) -> bool:
    """Whether it has a lamp, or a world that is more than a flat colour."""
    output = scene.world and scene.world.node_tree and scene.world.node_tree.get_output_node("CYCLES")
    has_sky = output and any(node.type.startswith("TEX_") for node in upstream(output.inputs[0]))
    return bool(has_sky) or any(item.type == "LIGHT" and not item.hide_render for item in scene.objects)

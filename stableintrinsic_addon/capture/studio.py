"""Skies made from a few soft lamps, and Cycles set up for quick, plain renders."""

import math
from collections.abc import Sequence
from pathlib import Path

import bpy
import numpy as np
from bpy.types import Image, Scene, World
from mathutils import Matrix, Vector

from ..errors import ArtistError
from ..material import with_nodes
from ..pixels import read_image

FOV_RAD = math.radians(35)
Lamp = tuple[tuple[float, float, float], float, tuple[float, float, float]]
"""A direction, an angular radius, and the RGB that a white surface facing it reflects."""
STUDIO_LAMPS: tuple[Lamp, ...] = (
    ((1, -1, 1.2), 0.6, (0.3, 0.3, 0.3)),
    ((-1, 0.6, 0.4), 0.6, (0.15, 0.15, 0.15)),
)


def lamp_sky(lamps: Sequence[Lamp] = STUDIO_LAMPS, ambient: Sequence[float] = (0.55, 0.55, 0.55)) -> Image:
    """A new equirectangular image."""
    polar, azimuth = np.meshgrid(
        np.pi - (np.arange(64) + 0.5) * np.pi / 64, np.pi - (np.arange(128) + 0.5) * np.pi / 64, indexing="ij"
    )
    directions = np.stack(
        [np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)], 2
    )
    pixels = np.ones((64, 128, 4), np.float32)
    pixels[..., :3] = (1 + 0.25 * directions[..., 2:]) * ambient
    for way, radius, colour in lamps:
        pixels[directions @ Vector(way).normalized() > math.cos(radius), :3] += (
            np.array(colour) / math.sin(radius) ** 2
        )
    image = bpy.data.images.new("Sky", 128, 64, float_buffer=True)
    image.pixels.foreach_set(pixels.reshape(-1))
    return image


def sky_world(image: Image, turn_rad: float = 0) -> World:
    world = with_nodes(bpy.data.worlds.new("Sky"))
    world.cycles.sampling_method = "MANUAL"  # the automatic map takes seconds to build, however small the sky
    world.cycles.sample_map_resolution = min(3 * image.size[0], 1024)  # a coarser one gives fireflies
    nodes = world.node_tree.nodes
    texture = nodes.new("ShaderNodeTexEnvironment")
    texture.image, texture.texture_mapping.rotation.z = image, -turn_rad
    background = next(node for node in nodes if node.type == "BACKGROUND")
    world.node_tree.links.new(texture.outputs[0], background.inputs[0])
    return world


def set_up_cycles(scene: Scene, size_px: int, samples: int, denoise: bool = True) -> None:
    from _cycles import with_openimagedenoise  # exists only once bpy has loaded

    render, cycles = scene.render, scene.cycles
    render.engine, render.film_transparent = "CYCLES", True
    render.resolution_x = render.resolution_y = size_px
    render.resolution_percentage, render.pixel_aspect_x, render.pixel_aspect_y = 100, 1, 1
    for switch in ("border", "compositing", "sequencer", "motion_blur", "freestyle", "multiview", "stamp"):
        setattr(render, f"use_{switch}", False)
    cycles.samples, cycles.max_bounces, cycles.time_limit, cycles.filter_width = samples, 4, 0, 1.2
    cycles.use_denoising = denoise and with_openimagedenoise  # Linux distributions build Blender without it
    if cycles.use_denoising:
        cycles.denoising_prefilter, cycles.denoising_quality = "NONE", "FAST"
    elif denoise:
        cycles.samples *= 4


def render_view(scene: Scene, pose: Matrix, folder: Path) -> np.ndarray:
    """Linear, premultiplied RGBA from the scene's camera at `pose`. It passes through a file in `folder`."""
    scene.camera.matrix_world = pose
    output, file = scene.render.image_settings, folder / "view.exr"
    if bpy.app.version >= (5, 0):
        output.media_type = "IMAGE"
    output.file_format, output.color_mode, scene.render.filepath = "OPEN_EXR", "RGBA", str(file)
    try:
        bpy.ops.render.render(write_still=True, scene=scene.name)
    except RuntimeError as error:
        raise ArtistError(f"Cycles failed ({str(error).strip()}). Check that the scene renders.") from error
    return read_image(file)


def bounding_sphere(vertices: np.ndarray) -> tuple[np.ndarray, float]:
    centre = (vertices.min(0) + vertices.max(0)) / 2
    return centre, float(np.linalg.norm(vertices - centre, axis=1).max())


def orbit_pose(
    centre: Sequence[float] | np.ndarray, radius: float, azimuth: float, elevation: float
) -> Matrix:
    """A camera pose from which a sphere just fills FOV_RAD."""
    back = Vector((math.cos(azimuth), math.sin(azimuth), math.tan(elevation))).normalized()
    position = Vector(centre) + back * radius / math.sin(FOV_RAD / 2)
    return Matrix.Translation(position) @ back.to_track_quat("Z", "Y").to_matrix().to_4x4()

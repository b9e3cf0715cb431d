"""The albedo of a patch of the surface, for white balance."""

import bpy
import numpy as np
from bpy.types import Material, Object
from mathutils import Vector
from mathutils.interpolate import poly_3d_calc

from ..capture.images import is_tiled, linear_pixels, tile_of
from ..errors import ArtistError
from .estimates import is_estimate, map_nodes, uv_map_of

PATCH_SHARE = 0.004
"""The patch's radius, as a share of the texture's width."""


def albedo_near(item: Object, point: Vector) -> tuple[Material, np.ndarray]:
    """The material nearest a point in the world, and its median linear colour there, before corrections."""
    drawn = item.evaluated_get(bpy.context.evaluated_depsgraph_get())
    found, local, _, index = drawn.closest_point_on_mesh(drawn.matrix_world.inverted_safe() @ point)
    mesh, slots = drawn.data, item.material_slots
    material = (
        slots[min(mesh.polygons[index].material_index, len(slots) - 1)].material if found and slots else None
    )
    if not material or not is_estimate(material) or not (node := map_nodes(material).get("albedo")):
        raise ArtistError("That is not on an estimated material. Pick a white or grey patch of one.")

    loops = mesh.polygons[index].loop_indices
    corners = [mesh.vertices[mesh.loops[loop].vertex_index].co for loop in loops]
    layer = mesh.uv_layers.get(uv_map_of(node)) or next(uv for uv in mesh.uv_layers if uv.active_render)
    uv = np.array(poly_3d_calc(corners, local)) @ [layer.uv[loop].vector for loop in loops]
    pixels = linear_pixels(node.image, int(tile_of(uv)) if is_tiled(node.image) else None)
    x, y = int(uv[0] % 1 * pixels.shape[1]), min(int((1 - uv[1] % 1) * len(pixels)), len(pixels) - 1)
    reach = max(1, round(PATCH_SHARE * pixels.shape[1]))
    patch = pixels[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1]
    colour = np.median(patch, (0, 1))
    if colour.min() < 0.15 * colour.max() or colour.max() < 0.02:
        raise ArtistError("That patch is too dark or too colourful. Pick one that should be white or grey.")
    return material, colour

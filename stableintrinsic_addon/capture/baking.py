"""Bakes what the backend cannot sample: colour that comes through nodes such as curves, and alpha."""

from collections.abc import Callable

import bpy
import numpy as np
from bpy.types import Image, Material, NodeSocket, Object, Scene

from ..errors import ArtistError
from ..jobs import Job
from ..material import add_uv_map, show_inputs
from ..pixels import read_pixels
from ..runtime.helper import run_aside
from .format import schema
from .layout import MOST_UV_MAPS
from .meshes import Part, Snapshot
from .scratch import Scratch


def bake_input(
    snapshot: Snapshot,
    part: Part,
    rows: np.ndarray,
    atlas: schema.Atlas,
    socket_of: Callable[[Material], NodeSocket | None],
) -> Job[np.ndarray]:
    """One input of the part's material on the triangles `rows`, in its new layout, as linear [H,W,3]."""

    def glowing_copy(scratch: Scratch) -> Scene:
        depsgraph = bpy.context.evaluated_depsgraph_get()
        mesh = bpy.data.meshes.new_from_object(
            snapshot.item.evaluated_get(depsgraph), preserve_all_data_layers=True, depsgraph=depsgraph
        )
        copy = scratch.stand_in(snapshot.item, mesh)
        copy.modifiers.clear()
        if len(mesh.uv_layers) >= MOST_UV_MAPS:
            raise ArtistError(
                f"'{snapshot.item.name}' needs a spare UV map for baking. Remove one of its {MOST_UV_MAPS}."
            )
        wanted, uv = snapshot.uv_maps[part.uv_map][rows], np.full((len(mesh.loops), 2), -1, np.float32)
        uv[snapshot.loops[rows]] = wanted - np.floor(wanted.mean(1, keepdims=True))
        add_uv_map(mesh, "Bake", uv)
        glow = scratch.own(part.material and part.material.copy())
        show_inputs(glow, socket_of(glow))
        for slot in copy.material_slots:
            slot.material = glow
        scene = scratch.own(bpy.data.scenes.new("Bake"))
        scene.collection.objects.link(copy)
        return scene

    progress = f"Baking the nodes of {part.material_name}", 0.3
    return np.asarray(
        (yield from run_aside(progress, bake_glow, atlas.width, atlas.height, scene=glowing_copy))
    )


def bake_glow(scene: Scene, width: int, height: int) -> np.ndarray:
    """The emission of the scene's one object, on its last UV map."""
    with Scratch() as scratch:
        (item,) = scene.objects
        image = scratch.own(bpy.data.images.new("Bake", width, height, float_buffer=True))
        scratch.set(bpy.context.scene.render, engine="CYCLES")
        scratch.set(bpy.context.scene.cycles, samples=1)
        bake_to(image, item, item.data.uv_layers[-1].name, "EMIT", scratch)
        return read_pixels(image)[..., :3].astype(np.float16)


def bake_to(image: Image, item: Object, uv_map: str, kind: str, scratch: Scratch) -> None:
    """Bake with the scene's Cycles settings. The object's materials gain a node that holds the image."""
    for material in {slot.material for slot in item.material_slots}:
        nodes = material.node_tree.nodes
        nodes.active = nodes.new("ShaderNodeTexImage")
        nodes.active.image, nodes.active.select = image, True
    scratch.set(bpy.context.scene.cycles, use_denoising=False)  # it draws lines along the islands' borders
    scratch.select_only([item])
    settings = {"target": "IMAGE_TEXTURES", "save_mode": "INTERNAL", "use_selected_to_active": False}
    if "FINISHED" not in bpy.ops.object.bake(
        type=kind, uv_layer=uv_map, margin=4, margin_type="EXTEND", **settings
    ):
        raise ArtistError(f"Blender could not bake '{item.name}'. Use the Render source.")

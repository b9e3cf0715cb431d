"""Bakes colour that comes through nodes the backend cannot sample, such as curves or a mapping."""

import bpy
import numpy as np
from bpy.types import Image, Material

from ..errors import ArtistError
from ..material import add_uv_map
from .colours import colour_socket, feeding, surface_socket
from .images import read_pixels
from .layout import MOST_UV_MAPS
from .meshes import Part, Snapshot
from .scratch import Scratch


def bake_colour(snapshot: Snapshot, part: Part, rows: np.ndarray, width: int, height: int) -> np.ndarray:
    """The part's unlit colour on the triangles `rows`, in its new layout, as linear [H,W,3]."""
    with Scratch() as scratch:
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
        layer = add_uv_map(mesh, "Bake", uv)
        image = scratch.own(bpy.data.images.new("Bake", width, height, float_buffer=True))
        glow = _as_emission(scratch.own(part.material and part.material.copy()), image)
        for slot in copy.material_slots:
            slot.material = glow

        scene = bpy.context.scene
        scratch.set(scene.render, engine="CYCLES")
        scratch.set(scene.cycles, samples=1, use_denoising=False)
        scratch.select_only([copy])
        settings = {"target": "IMAGE_TEXTURES", "save_mode": "INTERNAL", "use_selected_to_active": False}
        if bpy.ops.object.bake(type="EMIT", uv_layer=layer, margin=4, margin_type="EXTEND", **settings) != {
            "FINISHED"
        }:
            raise ArtistError(f"Blender could not bake the colour of '{glow.name}'. Use the Render source.")
        return read_pixels(image)[..., :3].astype(np.float16)


def _as_emission(material: Material, target: Image) -> Material:
    tree, colour = material.node_tree, colour_socket(material)
    emission = tree.nodes.new("ShaderNodeEmission")
    tree.links.new(feeding(colour), emission.inputs[0])
    tree.links.new(emission.outputs[0], surface_socket(material))
    tree.nodes.active = tree.nodes.new("ShaderNodeTexImage")
    tree.nodes.active.image, tree.nodes.active.select = target, True
    return material

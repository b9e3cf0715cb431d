"""Finds estimated materials, and their maps."""

from collections.abc import Iterable

import bpy
from bpy.types import Material, Node, Object

from ..capture.colours import feeding, has_nodes
from ..capture.format import schema
from ..material import ORIGINAL_KEY


def is_estimate(material: Material | None) -> bool:
    return bool(material and ORIGINAL_KEY in material and has_nodes(material))


def estimates_on(objects: Iterable[Object]) -> list[Material]:
    materials = (slot.material for item in objects for slot in item.material_slots)
    return list(dict.fromkeys(filter(is_estimate, materials)))


def siblings(material: Material) -> list[Material]:
    """The materials that one click made, which are corrected together."""
    run = material.stableintrinsic.run
    return [
        m
        for m in bpy.data.materials
        if m == material or (run and m.stableintrinsic.run == run and not m.library)
    ]


def map_nodes(material: Material) -> dict[str, Node]:
    """The image nodes of its estimated maps. A map that the asset kept has none."""
    settings = material.stableintrinsic
    nodes = [node for node in material.node_tree.nodes if node.type == "TEX_IMAGE" and node.image]
    if not settings.run:  # release 0.1 stored only the labels
        return {node.label.lower(): node for node in nodes if node.label.lower() in schema.MAPS}
    return {key: node for key in schema.MAPS for node in nodes if node.image == getattr(settings, key)}


def uv_map_of(node: Node) -> str:
    source = feeding(node.inputs[0])
    return str(source.node.uv_map) if source and source.node.type == "UVMAP" else ""


def shader_of(material: Material) -> Node | None:
    return next((node for node in material.node_tree.nodes if node.type == "BSDF_PRINCIPLED"), None)

"""Finds estimated materials, and their maps."""

from collections.abc import Iterable

import bpy
from bpy.types import Material, Node, NodeSocket, Object

from ..capture.colours import feeding, has_nodes
from ..capture.format import schema
from ..errors import ArtistError
from ..material import INPUTS, MAP_KEY, ORIGINAL_KEY

ADDED = "stableintrinsic"
"""Marks the nodes of corrections and views. It names the map that a chain ends, or the output hidden."""


def is_estimate(material: Material | None) -> bool:
    return bool(material and ORIGINAL_KEY in material and has_nodes(material))


def estimates_on(objects: Iterable[Object]) -> list[Material]:
    materials = (slot.material for item in objects for slot in item.material_slots)
    return list(dict.fromkeys(filter(is_estimate, materials)))


def siblings(material: Material) -> list[Material]:
    """The other materials of the same estimate."""
    run = material.stableintrinsic.run
    return [
        m
        for m in bpy.data.materials
        if run and m != material and m.stableintrinsic.run == run and not m.library
    ]


def map_nodes(material: Material) -> dict[str, Node]:
    """The image nodes of its estimated maps. A map that the asset kept has none."""
    nodes = [node for node in reversed(material.node_tree.nodes) if node.type == "TEX_IMAGE" and node.image]
    is_tagged = material.stableintrinsic.run  # release 0.1 stored only labels
    found = {node.get(MAP_KEY) if is_tagged else node.label.lower(): node for node in nodes}
    return {key: found[key] for key in schema.MAPS if key in found}


def wired_maps(material: Material) -> dict[str, Node]:
    """Those of them that reach the shader through nothing but corrections."""
    sources = {key: feeding(shader_input(key, material)) for key in schema.MAPS}
    return {
        key: node
        for key, node in map_nodes(material).items()
        if (source := sources[key]) and (source == node.outputs[0] or source.node.get(ADDED) == key)
    }


def uv_map_of(node: Node) -> str:
    source = feeding(node.inputs[0])
    return str(source.node.uv_map) if source and source.node.type == "UVMAP" else ""


def shader_of(material: Material) -> Node | None:
    nodes = material.node_tree.nodes
    return next((node for node in nodes if node.type == "BSDF_PRINCIPLED" and ADDED not in node), None)


def shader_input(channel: str, material: Material) -> NodeSocket:
    if not (shader := shader_of(material)):
        raise ArtistError(f"'{material.name}' has lost its Principled BSDF. Give it one again.")
    return shader.inputs[INPUTS[channel]]

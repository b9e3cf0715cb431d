"""Shows corrections and single maps with shader nodes, so that they act at once.

A material that has neither is left with its images wired straight to its shader.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from bpy.types import Image, Material, Node, NodeSocket

from ..capture.colours import feeding, surface_socket
from ..material import INPUTS
from .estimates import ADDED, map_nodes, shader_of
from .formulas import Corrections


@dataclass(frozen=True)
class Wire:
    """A node's output that does arithmetic as an array does, by adding nodes."""

    socket: NodeSocket

    def __add__(self, other: Any) -> "Wire":
        return self._math("ADD", other)

    def __mul__(self, other: Any) -> "Wire":
        return self._math("MULTIPLY", other)

    def __pow__(self, exponent: float) -> "Wire":
        node = self.into("ShaderNodeGamma")
        node.inputs[1].default_value = exponent
        return Wire(node.outputs[0])

    def clip(self, low: float, high: float) -> "Wire":
        return self._math("MAXIMUM", low)._math("MINIMUM", high)

    def into(self, kind: str) -> Node:
        """A new node, with this on its first input."""
        tree, before = self.socket.id_data, self.socket.node
        node = tree.nodes.new(kind)
        node[ADDED], node.hide = "", True
        node.location = before.location.x + (260 if before.type == "TEX_IMAGE" else 0), before.location.y - 30
        tree.links.new(self.socket, node.inputs[0])
        return node

    def _math(self, operation: str, other: Any) -> "Wire":
        node = self.into("ShaderNodeVectorMath")
        node.operation = operation
        if isinstance(other, Wire):
            node.id_data.links.new(other.socket, node.inputs[1])
        else:
            node.inputs[1].default_value = np.broadcast_to(other, 3).tolist()
        return Wire(node.outputs[0])


def rewire(material: Material, corrections: Corrections, show: str = "RESULT") -> None:
    """Whatever the artist has linked to a map stays linked to its corrected form."""
    tree, settings, maps = material.node_tree, material.stableintrinsic, map_nodes(material)
    for node in [node for node in tree.nodes if ADDED in node]:
        if node[ADDED] in maps:
            _link(maps[node[ADDED]].outputs[0], _foreign_users(node.outputs[0]))
        elif node.type == "OUTPUT_MATERIAL" and (hidden := tree.nodes.get(node[ADDED])):
            hidden.is_active_output = True
        tree.nodes.remove(node)
    if "albedo" not in maps:
        return

    def lit() -> Wire:
        return _beside(maps["albedo"], settings.lit)

    for channel, node in maps.items():
        users = _foreign_users(node.outputs[0])
        end = corrections.apply(channel, Wire(node.outputs[0]), lit if settings.lit else None).socket
        if end.node != node:
            end.node[ADDED] = channel
            _link(end, users)
    tree.nodes.active = maps.get(show.lower(), maps["albedo"])  # the one that Solid shading shows
    if show != "RESULT":
        _show(material, maps["albedo"], show)


def _show(material: Material, albedo: Node, show: str) -> None:
    """Add an output of its own, which leaves the material's as it is."""
    tree, shader, surface = material.node_tree, shader_of(material), surface_socket(material)
    image = {"BEFORE": material.stableintrinsic.lit, "COVERAGE": material.stableintrinsic.seen}.get(show)
    if image:
        wire = _beside(albedo, image)
        tree.nodes.active = wire.socket.node
    elif shader and (name := INPUTS.get(show.lower())) and (source := feeding(shader.inputs[name])):
        wire = Wire(source)
    else:
        return
    shown = wire.into("ShaderNodeBsdfPrincipled" if show == "BEFORE" else "ShaderNodeEmission")
    output = Wire(shown.outputs[0]).into("ShaderNodeOutputMaterial")
    if surface:
        output.target, output[ADDED] = surface.node.target, surface.node.name
    output.is_active_output = True


def _beside(albedo: Node, image: Image) -> Wire:
    """Another image, on the albedo's UVs."""
    tree = albedo.id_data
    node = tree.nodes.new("ShaderNodeTexImage")
    node[ADDED], node.image, node.hide = "", image, True
    node.location = albedo.location.x, albedo.location.y + 50
    if uv := feeding(albedo.inputs[0]):
        tree.links.new(uv, node.inputs[0])
    return Wire(node.outputs[0])


def _foreign_users(output: NodeSocket) -> list[NodeSocket]:
    return [link.to_socket for link in output.links if ADDED not in link.to_node]


def _link(output: NodeSocket, users: list[NodeSocket]) -> None:
    for user in users:
        output.id_data.links.new(output, user)

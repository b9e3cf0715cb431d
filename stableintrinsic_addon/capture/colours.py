"""Works out where a material's colour comes from. Nodes are told by type, never by name."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import bpy
import numpy as np
from bpy.types import Image, Material, Mesh, Node, NodeSocket

_ATTRIBUTE_NODES = ("VERTEX_COLOR", "ATTRIBUTE")
COLOUR_NODES = ("TEX_IMAGE", *_ATTRIBUTE_NODES)
_DEFAULT_GREY = 0.8


@dataclass
class Colour:
    """`factor` times an image times a colour attribute, or, if `needs_baking`, something more."""

    factor: np.ndarray = field(default_factory=lambda: np.ones(3))
    image: Image | None = None
    uv_map: str = ""
    attribute: str = ""
    repeats: bool = True
    needs_baking: bool = False
    readable: bool = True  # false when the shader has no one colour input

    @property
    def is_painted(self) -> bool:
        return bool(self.image or self.attribute)


def colour_of(material: Material | None, mesh: Mesh) -> Colour:
    attributes = mesh.color_attributes
    default = attributes.default_color_name or (attributes[0].name if attributes else "")
    if not has_nodes(material):
        if material:
            return _flat(np.array(material.diffuse_color[:3]), mesh, default)
        return Colour(attribute=default) if default else Colour(np.full(3, _DEFAULT_GREY))
    socket = colour_socket(material)
    if socket is None:
        return Colour(readable=False)
    if not socket.is_linked:
        return _flat(np.array(socket.default_value[:3]), mesh, default)
    colour = Colour()
    if _multiply_in(colour, socket, default) and (not colour.attribute or colour.attribute in attributes):
        return colour
    nodes = list(upstream(socket))
    textures = [node for node in nodes if node.type == "TEX_IMAGE" and node.image]
    largest = max(textures, key=lambda node: node.image.size[0], default=None)
    painted = any(node.type in _ATTRIBUTE_NODES for node in nodes)
    return Colour(image=largest and largest.image, attribute=default * painted, needs_baking=True)


def has_nodes(material: Material | None) -> bool:
    return bool(material and material.node_tree and (bpy.app.version >= (5, 0) or material.use_nodes))


def surface_socket(material: Material) -> NodeSocket | None:
    output = material.node_tree.get_output_node("CYCLES") or material.node_tree.get_output_node("EEVEE")
    return output.inputs[0] if output else None


def colour_socket(material: Material) -> NodeSocket | None:
    """The input that carries the material's visible colour."""
    surface = surface_socket(material)
    found = list(_colour_inputs(surface)) if surface else []
    return found[0] if len(found) == 1 else None


def alpha_socket(material: Material | None) -> NodeSocket | None:
    """The input that decides the material's opacity: a Principled one, or a mix with transparency."""
    surface = surface_socket(material) if has_nodes(material) else None
    node = source.node if surface and (source := feeding(surface)) else None
    if node and node.type == "BSDF_PRINCIPLED":
        return node.inputs["Alpha"]
    if node and node.type == "MIX_SHADER":
        amount = feeding(node.inputs[0])
        if any(map(_is_clear, node.inputs[1:])) and not (amount and amount.node.type == "LIGHT_PATH"):
            return node.inputs[0]
    return None


def is_clearness(alpha: NodeSocket) -> bool:
    """Whether an `alpha_socket` carries the opposite of opacity."""
    return alpha.node.type == "MIX_SHADER" and not _is_clear(alpha.node.inputs[1])


def _is_clear(shader_input: NodeSocket) -> bool:
    return bool((source := feeding(shader_input)) and source.node.type == "BSDF_TRANSPARENT")


def principled_of(material: Material) -> Node:
    """Of a material that is known to have one."""
    return next(node for node in material.node_tree.nodes if node.type == "BSDF_PRINCIPLED")


def feeding(socket: NodeSocket) -> NodeSocket | None:
    """The output linked to an input, looking through reroutes."""
    links = [link for link in socket.links if not link.is_muted]
    if links and links[0].from_node.type == "REROUTE":
        return feeding(links[0].from_node.inputs[0])
    return links[0].from_socket if links else None


def upstream(socket: NodeSocket) -> Iterator[Node]:
    """Every node that feeds an input, those inside groups included."""
    seen, waiting = set(), [link.from_node for link in socket.links]
    while waiting:
        node = waiting.pop()
        if node not in seen:
            seen.add(node)
            yield node
            waiting += [link.from_node for entry in node.inputs for link in entry.links]
            waiting += node.node_tree.nodes if node.type == "GROUP" and node.node_tree else []


def _flat(colour: np.ndarray, mesh: Mesh, attribute: str) -> Colour:
    """Importers may give a scan with vertex colours a plain, pale grey material that does not show them."""
    if attribute and np.ptp(colour) < 1e-3 and colour[0] > 0.35:
        stored = mesh.color_attributes[attribute].data
        stored.foreach_get("color", painted := np.empty(4 * len(stored), np.float32))
        if (painted[4:] != painted[:-4]).any():
            return Colour(attribute=attribute)
    return Colour(colour)


def _principled_inputs(node: Node) -> Iterator[NodeSocket]:
    """Plain glass has no colour input, and a scan's colour may be wired only to glow."""
    base, glow, clear = (node.inputs[key] for key in ("Base Color", "Emission Color", "Transmission Weight"))
    colour, strength = np.array(base.default_value[:3]), node.inputs["Emission Strength"].default_value
    is_unused = colour.max() < 0.01 or (strength > 0 and np.allclose(colour, _DEFAULT_GREY))
    if glow.is_linked and not base.is_linked and is_unused:
        yield glow
    elif base.is_linked or clear.is_linked or clear.default_value <= 0.5:
        yield base


def _colour_inputs(shader_input: NodeSocket) -> Iterator[NodeSocket]:
    source = feeding(shader_input)
    if source is None:
        return
    node = source.node
    if source.type != "SHADER":
        yield shader_input
    elif node.type == "BSDF_PRINCIPLED":
        yield from _principled_inputs(node)
    elif node.type in ("EMISSION", "BSDF_DIFFUSE", "BACKGROUND"):
        yield node.inputs[0]
    elif node.type in ("MIX_SHADER", "ADD_SHADER"):
        for entry in node.inputs:
            if entry.type == "SHADER":
                yield from _colour_inputs(entry)


def _multiply_in(colour: Colour, socket: NodeSocket, default_attribute: str) -> bool:
    """Fold an input into `colour`; false if it is more than a product the backend can sample."""
    source = feeding(socket)
    if source is None or source.node.type == "RGB":
        colour.factor = colour.factor * (source or socket).default_value[:3]
        return True
    node = source.node
    if node.mute or source.type != "RGBA":
        return False
    if node.type == "TEX_IMAGE" and node.image and not colour.image:
        vector = feeding(node.inputs[0])
        named = bool(vector and vector.node.type == "UVMAP")
        colour.image, colour.uv_map = node.image, vector.node.uv_map if vector and named else ""
        plain = vector is None or named or (vector.node.type == "TEX_COORD" and vector.identifier == "UV")
        colour.repeats = node.extension == "REPEAT"
        blocky = node.interpolation == "Closest" and node.image.size[0] < 512
        mapping = node.texture_mapping
        moved = any(mapping.translation) or any(mapping.rotation) or tuple(mapping.scale) != (1, 1, 1)
        return plain and node.projection == "FLAT" and not (blocky or moved)
    if node.type in _ATTRIBUTE_NODES and not colour.attribute:
        colour.attribute = (
            (node.layer_name or default_attribute) if node.type == "VERTEX_COLOR" else node.attribute_name
        )
        return True
    if node.type in ("MIX", "MIX_RGB") and node.blend_type == "MULTIPLY":
        amount, *operands = (entry for entry in node.inputs if entry.enabled)
        whole = not amount.is_linked and amount.default_value == 1
        return whole and all(_multiply_in(colour, operand, default_attribute) for operand in operands)
    return False

"""Builds the new materials and puts them on the objects. The old ones are left as they were."""

import uuid
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from bpy.types import Image, Material, Mesh, Node, NodeSocket

from .capture.colours import (
    COLOUR_NODES,
    alpha_socket,
    colour_socket,
    feeding,
    has_nodes,
    is_clearness,
    surface_socket,
    upstream,
)
from .capture.format import schema
from .errors import ArtistError
from .options import Options
from .packing import load_texture
from .pixels import data_image
from .targets import Target, find_object

ORIGINAL_KEY = "stableintrinsic_original"
"""Holds the material an estimate was made from, which also keeps that one in the file; 0 for none."""
MAP_KEY = "stableintrinsic_map"
"""Names the map on each image node that an estimate adds."""
INPUTS = {"albedo": "Base Color", "roughness": "Roughness", "metallic": "Metallic", "alpha": "Alpha"}


def original_of(material: Material | None) -> Material | None:
    """Estimating again starts from the lit material, so that light is never removed twice."""
    return (material[ORIGINAL_KEY] or None) if material and ORIGINAL_KEY in material else material


def with_nodes(block: Any) -> Any:
    if bpy.app.version < (5, 0):
        block.use_nodes = True
    return block


def add_uv_map(mesh: Mesh, name: str, uv: np.ndarray) -> str:
    layer = mesh.uv_layers.new(name=name, do_init=False)
    layer.uv.foreach_set("vector", uv.reshape(-1))
    return str(layer.name)


def show_inputs(material: Material, *sockets: NodeSocket) -> None:
    """Rewire the material to glow with one of its inputs, or with several in a channel each."""
    tree = material.node_tree
    emission = tree.nodes.new("ShaderNodeEmission")
    targets = emission.inputs
    if len(sockets) > 1:
        packed = tree.nodes.new("ShaderNodeCombineColor")
        tree.links.new(packed.outputs[0], emission.inputs[0])
        targets = packed.inputs
    for socket, target in zip(sockets, targets, strict=False):
        _feed_alike(socket, target)
    tree.links.new(emission.outputs[0], surface_socket(material))
    material.cycles.emission_sampling = "NONE"


def opacity_of(copy: Material) -> NodeSocket | None:
    """An input that carries its opacity. A mix with transparency second is rewired to have one."""
    socket = alpha_socket(copy)
    if socket and is_clearness(socket):
        opposite = copy.node_tree.nodes.new("ShaderNodeMath")
        opposite.operation, opposite.inputs[0].default_value = "SUBTRACT", 1
        opposite.location = socket.node.location
        _feed_alike(socket, opposite.inputs[1])
        copy.node_tree.links.new(opposite.outputs[0], socket)
    return socket


def _feed_alike(socket: NodeSocket, target: NodeSocket) -> None:
    if source := feeding(socket):
        target.id_data.links.new(source, target)
    else:
        target.default_value = socket.default_value


def apply_textures(
    targets: list[Target], textures: list[dict[str, Any]], folder: Path, options: Options
) -> None:
    """`textures` is the list in the backend's report, with paths inside `folder`."""
    users = [[find_object(name) for name in target.objects] for target in targets]
    for target, (first, *_) in zip(targets, users, strict=True):
        if max(target.slots, default=0) >= max(len(first.material_slots), 1):
            raise ArtistError(f"'{first.name}' was edited during the estimate. Run it again.")
    sets = {entry["name"]: entry for entry in textures}
    images = {
        name: {key: load_texture(folder / entry[key], key, entry["tile"]) for key in schema.TEXTURES}
        for name, entry in sets.items()
    }

    made: dict[tuple[object, ...], Material] = {}
    run = uuid.uuid4().hex
    for target, objects in zip(targets, users, strict=True):
        mesh = objects[0].data
        if target.new_uv:
            add_uv_map(mesh, *target.new_uv)
        if not mesh.materials:
            mesh.materials.append(None)
        for slot, (texture_set, uv_map) in target.slots.items():
            old = original_of(objects[0].material_slots[slot].material)
            key, maps = (
                (old, texture_set, uv_map, slot in target.alphas and (mesh, slot)),
                images[texture_set],
            )
            if slot in target.alphas:
                maps = maps | {"alpha": _alpha_image(f"{texture_set}_alpha", target.alphas[slot])}
            if key not in made:
                made[key] = _build(old, f"{(old or objects[0]).name} PBR", maps, uv_map, options)
                made[key].stableintrinsic.run = run

            for item in objects:
                if mesh.users - mesh.use_fake_user > len(objects):  # unselected users keep their look
                    item.material_slots[slot].link = "OBJECT"
                item.material_slots[slot].material = made[key]
    bpy.data.batch_remove([image for maps in images.values() for image in maps.values() if not image.users])


def _alpha_image(name: str, alpha: np.ndarray) -> Image:
    image = data_image(name, alpha[..., None])
    image.pack()
    return image


def _build(
    old: Material | None, name: str, images: dict[str, Image], uv_map: str, options: Options
) -> Material:
    """The old material is copied, so that its settings and its normal and alpha maps carry over."""
    material = (
        old.copy()
        if old and has_nodes(old) and surface_socket(old)
        else with_nodes(bpy.data.materials.new(name))
    )
    material.name, material[ORIGINAL_KEY], material.use_fake_user = name, old or 0, False
    tree, shader = material.node_tree, _principled(material)

    def fed_by(input_name: str) -> set[object]:
        return {
            getattr(node, "image", None) or node
            for node in upstream(shader.inputs[input_name])
            if node.type in COLOUR_NODES
        }

    def reset(input_name: str, value: object) -> None:
        for link in shader.inputs[input_name].links:
            tree.links.remove(link)
        shader.inputs[input_name].default_value = value

    if (
        fed_by("Emission Color") & fed_by("Base Color")
        or colour_socket(material) == shader.inputs["Emission Color"]
    ):
        reset("Emission Color", (1, 1, 1, 1))  # a scan's own colour, wired to glow
        reset("Emission Strength", 0)
    reset("Specular IOR Level", 0.5)  # the maps are estimated for the standard reflectance
    reset("Specular Tint", (1, 1, 1, 1))
    reset("IOR", 1.5)

    def is_kept(channel: str) -> bool:
        may_keep = not getattr(options, f"replace_{channel}", True)
        return may_keep and any(
            getattr(node, "image", None) for node in upstream(shader.inputs[INPUTS[channel]])
        )

    images = {channel: image for channel, image in images.items() if not is_kept(channel)}
    operations = {node.operation for node in upstream(shader.inputs["Alpha"]) if node.type == "MATH"}
    add_textures(shader, {channel: images[channel] for channel in INPUTS if channel in images}, uv_map)
    if "alpha" in images and operations & {"ROUND", "LESS_THAN", "GREATER_THAN"}:
        _clip(shader.inputs["Alpha"])
    material.stableintrinsic.lit, material.stableintrinsic.seen = images["lit"], images["seen"]

    ends = [node for node in tree.nodes if not node.outputs]
    used = {*ends, *(node for end in ends for entry in end.inputs for node in upstream(entry))}
    for node in set(tree.nodes) - used:
        tree.nodes.remove(node)
    return material


def add_textures(shader: Node, images: dict[str, Image], uv_map: str) -> None:
    tree = shader.id_data
    uv = tree.nodes.new("ShaderNodeUVMap")
    uv.uv_map, uv.location = uv_map, (shader.location.x - 760, shader.location.y)
    for row, channel in enumerate(images):
        texture = tree.nodes.new("ShaderNodeTexImage")
        texture.image, texture.label, texture[MAP_KEY] = images[channel], channel.title(), channel
        texture.location = (shader.location.x - 520, shader.location.y + 560 - 280 * row)
        tree.links.new(uv.outputs[0], texture.inputs[0])
        tree.links.new(texture.outputs[0], shader.inputs[INPUTS[channel]])
        if row == 0:
            tree.nodes.active = texture  # the one that Solid shading shows


def _principled(material: Material) -> Node:
    """The material's one Principled BSDF, or else a new one, wired alone and with the material's opacity."""
    tree, surface, opacity = material.node_tree, surface_socket(material), opacity_of(material)
    assert surface
    found = [node for node in upstream(surface) if node.type == "BSDF_PRINCIPLED" and node.id_data == tree]
    if opacity and opacity.node in found:
        return opacity.node
    if len(found) != 1:
        found = [tree.nodes.new("ShaderNodeBsdfPrincipled")]
        found[0].location = (surface.node.location.x - 300, surface.node.location.y)
    tree.links.new(found[0].outputs[0], surface)
    if opacity:
        _feed_alike(opacity, found[0].inputs["Alpha"])
    return found[0]


def _clip(alpha: NodeSocket) -> None:
    """glTF's exporter tells a cut-out from a blend by this node."""
    rounding = alpha.id_data.nodes.new("ShaderNodeMath")
    rounding.operation = "ROUND"
    rounding.location = (alpha.node.location.x - 220, alpha.node.location.y - 300)
    _feed_alike(alpha, rounding.inputs[0])
    alpha.id_data.links.new(rounding.outputs[0], alpha)

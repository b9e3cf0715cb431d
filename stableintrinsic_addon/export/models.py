"""GLB and .blend files."""

from pathlib import Path

import bpy
from bpy.types import Material, Object

from ..capture.colours import upstream
from ..capture.format import schema
from ..capture.scratch import Scratch, working_folder
from ..corrections.estimates import estimates_on, map_nodes, shader_input, shader_of, uv_map_of, wired_maps
from ..corrections.formulas import Corrections
from ..corrections.wiring import rewire
from ..jobs import Job
from ..material import add_textures
from ..packing import load_texture
from .ledger import check_free, writing
from .sheets import Sheet, sheets_of
from .textures import write_map

_GLTF_NODES = ("TEX_IMAGE", "SEPARATE_COLOR", "UVMAP", "TEX_COORD", "MAPPING", "REROUTE")
# Old vertex colours hold the light, and glTF would multiply the albedo by them.
_GLTF = {"export_all_vertex_colors": False, "export_active_vertex_color_when_no_material": False}


def export_model(
    path: Path, selection: list[Object] | None = None, overwrite: bool = False, recipe: str = ""
) -> Job[None]:
    """Write a .blend, or a .glb of the selection or else of all that is visible."""
    if not overwrite:
        check_free(path, recipe)
    if path.suffix.lower() == ".blend":
        with writing(path, overwrite, recipe) as partial:
            bpy.ops.wm.save_as_mainfile(filepath=str(partial), copy=True)
        return

    objects = selection or [item for item in bpy.context.view_layer.objects if item.visible_get()]
    sheets = sheets_of(objects)
    with working_folder() as work:
        for sheet in sheets:
            for channel in _to_flatten(sheet.materials[0]):
                values = yield from sheet.finished(channel)
                write_map(work / sheet.atlas.file_name(channel), channel, values, "png")
        yield "Writing the GLB", 0.9
        with writing(path, overwrite, recipe) as partial, Scratch() as scratch:
            by_material = {material: sheet for sheet in sheets for material in sheet.materials}
            for material in estimates_on(objects):
                _stand_in(material, by_material.get(material), work, objects, scratch)
            _lay_out_tiles(work, scratch)
            if selection:
                scratch.select_only(selection)
            bpy.ops.export_scene.gltf(
                filepath=str(partial),
                export_apply=True,
                export_cameras=True,
                export_lights=True,
                use_visible=True,
                use_selection=bool(selection),
                use_active_scene=True,
                **_GLTF,
            )


def glb_losses(objects: list[Object]) -> list[str]:
    """Warnings about what a GLB cannot hold."""
    return [
        f"'{item.name}' has modifiers, so a GLB drops its shape keys. A .blend keeps them."
        for item in objects
        if item.type == "MESH" and item.data.shape_keys and any(m.type != "ARMATURE" for m in item.modifiers)
    ]


def _to_flatten(material: Material) -> list[str]:
    """The maps that glTF cannot hold as they are wired. It has one image for roughness and metallic."""
    ours, corrected = wired_maps(material), Corrections.of(material.stableintrinsic) != Corrections()
    theirs = {
        key: nodes
        for key in schema.MAPS
        if key not in ours and (nodes := list(upstream(shader_input(key, material))))
    }
    packed = {"roughness", "metallic"}
    odd = any(
        node.type not in _GLTF_NODES and (node.type != "MATH" or node.operation != "MULTIPLY")
        for key in packed
        for node in theirs.get(key, [])
    )
    mixed = packed & ours.keys() and (corrected or packed & theirs.keys())
    return ["albedo"] * (corrected or "albedo" in theirs) + sorted(packed) * bool(odd or mixed)


def _stand_in(
    material: Material, sheet: Sheet | None, folder: Path, objects: list[Object], scratch: Scratch
) -> None:
    """Swap in a copy that shows the result, with its images wired straight to its shader."""
    name = material.name
    scratch.set(material, name=f"~{name}")
    copy = scratch.own(material.copy())
    copy.name = name
    rewire(copy, Corrections())
    if sheet and (channels := _to_flatten(material)):
        images = {
            key: scratch.own(load_texture(folder / sheet.atlas.file_name(key), key, sheet.atlas.tile))
            for key in channels
        }
        add_textures(shader_of(copy), images, uv_map_of(map_nodes(copy)["albedo"]))
    for slot in (slot for item in objects for slot in item.material_slots if slot.material == material):
        scratch.set(slot, material=copy)


def _lay_out_tiles(folder: Path, scratch: Scratch) -> None:
    """The glTF exporter reads UDIM tiles from disk, even when they are packed."""
    for index, image in enumerate(image for image in bpy.data.images if image.source == "TILED"):
        suffix = Path(image.filepath).suffix
        for packed in image.packed_files:
            (folder / f"{index}.{packed.tile_number}{suffix}").write_bytes(packed.packed_file.data)
        if image.packed_files:
            scratch.set(image, filepath_raw=str(folder / f"{index}.<UDIM>{suffix}"))

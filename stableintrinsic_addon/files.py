"""Opens models and saves results, for the headless command."""

import tempfile
from pathlib import Path

import bpy
from bpy.types import Object

from .capture.scratch import Scratch
from .errors import ArtistError
from .options import IMPORTERS, MODEL_SUFFIXES
from .ply import add_ply_textures


def open_model(path: Path) -> list[Object]:
    """Replace the open file with the model, and give its visible meshes that have faces."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise ArtistError(f"{path} does not exist. Check the path.")
    if suffix not in MODEL_SUFFIXES:
        raise ArtistError(f"Cannot open {path.name}. Use one of: {', '.join(MODEL_SUFFIXES)}.")
    try:
        if suffix == ".blend":
            bpy.ops.wm.open_mainfile(filepath=str(path), load_ui=False, use_scripts=False)
        else:
            bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
            group, name = IMPORTERS[suffix].split(".")
            getattr(getattr(bpy.ops, group), name)(filepath=str(path))
    except RuntimeError as error:
        raise ArtistError(f"Cannot read {path} ({_cause(error)}). Export it again.") from error
    if bpy.context.mode != "OBJECT":
        bpy.ops.object.mode_set(mode="OBJECT")
    objects = bpy.context.view_layer.objects
    meshes = [item for item in objects if item.type == "MESH" and item.visible_get() and not item.hide_render]
    meshes = [item for item in meshes if item.data.polygons or item.modifiers]
    if not meshes:
        raise ArtistError(
            f"{path} is damaged, a point cloud, or has no visible mesh. Export it again with faces."
        )
    if suffix == ".ply":
        add_ply_textures(path, meshes[0].data)
    return meshes


def glb_losses() -> list[str]:
    """Warnings about what a GLB of the scene cannot hold."""
    return [
        f"'{item.name}' has modifiers, so a GLB drops its shape keys. A .blend keeps them."
        for item in bpy.context.view_layer.objects
        if item.type == "MESH" and item.data.shape_keys and any(m.type != "ARMATURE" for m in item.modifiers)
    ]


def save_result(path: Path) -> None:
    """Write a .glb or .blend. A failure leaves any earlier file at `path` as it was."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() == ".blend":
            bpy.ops.wm.save_as_mainfile(filepath=str(path), copy=True)
            return
        with tempfile.TemporaryDirectory(dir=path.parent) as folder, Scratch() as scratch:
            _lay_out_tiles(Path(folder), scratch)
            partial = Path(folder) / "result.glb"
            # Old vertex colours hold the light, and glTF would multiply the albedo by them.
            options = {
                "export_cameras": True,
                "export_lights": True,
                "export_all_vertex_colors": False,
                "export_active_vertex_color_when_no_material": False,
            }
            bpy.ops.export_scene.gltf(
                filepath=str(partial), export_apply=True, use_visible=True, use_active_scene=True, **options
            )
            partial.replace(path)
    except (OSError, RuntimeError) as error:
        raise ArtistError(
            f"Cannot write {path} ({_cause(error)}). Choose another place, or free some space."
        ) from error


def _lay_out_tiles(folder: Path, scratch: Scratch) -> None:
    """The glTF exporter reads UDIM tiles from disk, even when they are packed."""
    for index, image in enumerate(image for image in bpy.data.images if image.source == "TILED"):
        suffix = Path(image.filepath).suffix
        for packed in image.packed_files:
            (folder / f"{index}.{packed.tile_number}{suffix}").write_bytes(packed.packed_file.data)
        if image.packed_files:
            scratch.set(image, filepath_raw=str(folder / f"{index}.<UDIM>{suffix}"))


def _cause(error: Exception) -> str:
    """The message of an operator's error, without its traceback."""
    lines = [line for line in str(error).splitlines() if line.strip() and not line.startswith("Location:")]
    return lines[-1].removeprefix("Error: ")

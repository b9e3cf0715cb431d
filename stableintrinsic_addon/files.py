"""Opens models, for the headless commands."""

from pathlib import Path

import bpy
from bpy.types import Object

from .errors import ArtistError, cause_of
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
        raise ArtistError(f"Cannot read {path} ({cause_of(error)}). Export it again.") from error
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

"""Opens models and saves results, for the headless command."""

import tempfile
from pathlib import Path

import bpy
from bpy.types import Object

from .errors import ArtistError
from .ply import add_ply_textures

_IMPORTERS = {
    ".glb": "import_scene.gltf",
    ".gltf": "import_scene.gltf",
    ".fbx": "import_scene.fbx",
    ".obj": "wm.obj_import",
    ".ply": "wm.ply_import",
    ".stl": "wm.stl_import",
    ".usd": "wm.usd_import",
    ".usda": "wm.usd_import",
    ".usdc": "wm.usd_import",
    ".usdz": "wm.usd_import",
}


def open_model(path: Path) -> list[Object]:
    """Replace the open file with the model, and give its visible meshes that have faces."""
    suffix = path.suffix.lower()
    if not path.is_file():
        raise ArtistError(f"{path} does not exist. Check the path.")
    if suffix != ".blend" and suffix not in _IMPORTERS:
        raise ArtistError(f"Cannot open {path.name}. Use one of: .blend, {', '.join(_IMPORTERS)}.")
    try:
        if suffix == ".blend":
            bpy.ops.wm.open_mainfile(filepath=str(path), load_ui=False, use_scripts=False)
        else:
            bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
            group, name = _IMPORTERS[suffix].split(".")
            getattr(getattr(bpy.ops, group), name)(filepath=str(path))
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1].removeprefix("Error: ")
        raise ArtistError(f"Cannot read {path} ({cause}). Export it again.") from error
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


def save_result(path: Path) -> None:
    """Write a .glb or .blend. A failure leaves any earlier file at `path` as it was."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() == ".blend":
            bpy.ops.wm.save_as_mainfile(filepath=str(path), copy=True)
            return
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            partial = Path(folder) / "result.glb"
            # Old vertex colours hold the light, and glTF would multiply the albedo by them.
            options = {
                "export_all_vertex_colors": False,
                "export_active_vertex_color_when_no_material": False,
            }
            bpy.ops.export_scene.gltf(
                filepath=str(partial), export_apply=True, use_visible=True, use_active_scene=True, **options
            )
            partial.replace(path)
    except (OSError, RuntimeError) as error:
        raise ArtistError(
            f"Cannot write {path} ({str(error).strip()}). Choose another place, or free some space."
        ) from error

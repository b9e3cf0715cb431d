"""What is decided and checked before any slow work: the objects, the source and its files."""

from collections import defaultdict
from pathlib import Path

import bpy
from bpy.types import Material, Object

from .capture.colours import has_nodes, surface_socket, upstream
from .capture.format import schema
from .capture.images import image_size
from .capture.meshes import Part, Snapshot
from .errors import ArtistError
from .options import Options


def group_instances(selection: list[Object]) -> list[list[Object]]:
    """The selected meshes, grouped by the mesh data they share."""
    if not selection:
        raise ArtistError("Nothing is selected. Select the mesh to estimate.")
    if bpy.context.mode != "OBJECT":
        raise ArtistError("Estimate Materials works in Object Mode. Switch to it first.")
    groups = defaultdict(list)
    for item in selection:
        if item.type == "MESH":
            if item.library or item.data.library:
                raise ArtistError(f"'{item.name}' is linked from another file. Make it local first.")
            groups[item.data].append(item)
    if not groups:
        raise ArtistError(
            f"'{selection[0].name}' is not a mesh. Select a mesh, or use Object > Convert > Mesh."
        )
    for objects in groups.values():
        if len({tuple(slot.name for slot in item.material_slots) for item in objects}) > 1:
            raise ArtistError(
                f"'{objects[0].name}' shares its mesh but not its materials. Estimate it alone."
            )
    return list(groups.values())


def choose_source(snapshots: list[Snapshot], options: Options) -> str:
    if options.source != "auto":
        return options.source
    colours = [part.colour for snapshot in snapshots for part in snapshot.parts]
    if options.photos:
        return "photos"
    return "texture" if any(colour.is_painted for colour in colours) else "render"


def is_left(part: Part, source: str) -> bool:
    """Glass, say, in a textured scan: it has no colour to correct."""
    return source == "texture" and not part.colour.readable


def check_inputs(snapshots: list[Snapshot], source: str, options: Options) -> None:
    if not 0 <= options.texture_size <= schema.MOST_TEXTURE_PX:
        raise ArtistError(
            f"The texture size must be 1 to {schema.MOST_TEXTURE_PX} pixels, or 0 for automatic."
        )
    if source == "photos":
        if not options.photos:
            raise ArtistError(f"No photo folder is set. Choose the folder that holds {schema.INDEX_FILE}.")
        try:
            frames = schema.read_capture(Path(absolute_path(options.photos))).frames
        except schema.CaptureError as error:
            raise ArtistError(str(error)) from error
        if not frames:
            raise ArtistError(
                f"The {schema.INDEX_FILE} in {options.photos} lists no photos. Export it again."
            )
        return
    parts = [part for snapshot in snapshots for part in snapshot.parts]
    for part in parts:
        if part.colour.image:
            image_size(part.colour.image)
        if source == "render" or part.colour.needs_baking:
            check_images(part.material)
    if source == "texture" and not any(part.colour.is_painted or part.colour.needs_baking for part in parts):
        raise ArtistError(
            f"'{snapshots[0].item.name}' has no image texture or vertex colours. Use another source."
        )


def check_images(material: Material | None) -> None:
    """Cycles would render a missing image pink."""
    if has_nodes(material) and (surface := surface_socket(material)):
        for node in upstream(surface):
            if node.type == "TEX_IMAGE" and node.image:
                image_size(node.image)


def absolute_path(path: str) -> str:
    full = Path(bpy.path.abspath(path)).expanduser().absolute()
    return str(full.parent if full.name == schema.INDEX_FILE else full)

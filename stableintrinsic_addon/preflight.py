"""What is decided and checked before any slow work: the objects, the source and its files."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import bpy
from bpy.types import Material, Object

from .capture.assembly import atlas_size
from .capture.cameras import check_camera, photo_cameras
from .capture.colours import has_nodes, surface_socket, upstream
from .capture.format import colmap, limits, schema
from .capture.images import image_size
from .capture.meshes import Snapshot, triangle_count
from .errors import ArtistError
from .options import Options

LEAST_CAMERAS_OVER_PAINT = 3
"""For a mesh that has its own colours, fewer background images are likelier references than photos."""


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
    with _as_artist_error():
        limits.JobSize(triangles=sum(triangle_count(objects[0]) for objects in groups.values())).check()
    return list(groups.values())


def choose_source(snapshots: list[Snapshot], options: Options) -> str:
    if options.source != "auto":
        return options.source
    painted = any(part.colour.is_painted for snapshot in snapshots for part in snapshot.parts)
    if options.photos or len(photo_cameras()) >= (LEAST_CAMERAS_OVER_PAINT if painted else 1):
        return "photos"
    return "texture" if painted else "render"


def check_inputs(snapshots: list[Snapshot], source: str, options: Options) -> None:
    if not 0 <= options.texture_size <= schema.MOST_TEXTURE_PX:
        raise ArtistError(
            f"The texture size must be 1 to {schema.MOST_TEXTURE_PX} pixels, or 0 for automatic."
        )
    parts = [part for snapshot in snapshots for part in snapshot.parts]
    images = {part.colour.image for part in parts if part.colour.image and source == "texture"}
    with _as_artist_error():
        limits.check_steps(options.steps)
        limits.JobSize(
            triangles=sum(len(snapshot.faces) for snapshot in snapshots),
            photos=_count_photos(options.photos) if source == "photos" else int(source == "render"),
            texels=max(
                math.prod(atlas_size(p, None, source == "texture", options.texture_size)) for p in parts
            ),
            source_pixels=sum(math.prod(image_size(image)) * len(image.tiles) for image in images),
        ).check()
    if source == "photos":
        return
    for part in parts:
        if part.colour.image:
            image_size(part.colour.image)
        if source == "render" or part.colour.needs_baking:
            check_images(part.material)
    if source == "texture" and not any(part.colour.is_painted or part.colour.needs_baking for part in parts):
        raise ArtistError(
            f"'{snapshots[0].item.name}' has no image texture or vertex colours. Use another source."
        )


def _count_photos(folder: str) -> int:
    if folder:
        if frames := colmap.read_capture_or_colmap(Path(absolute_path(folder))).frames:
            return len(frames)
        raise ArtistError(f"The cameras in {folder} list no photos. Export them again.")
    if not (cameras := photo_cameras()):
        raise ArtistError(
            "No photo folder is set, and no camera has a background image. "
            f"Choose the folder that holds {schema.INDEX_FILE} or a COLMAP model."
        )
    for camera in cameras:
        check_camera(camera)
    return len(cameras)


@contextmanager
def _as_artist_error() -> Iterator[None]:
    try:
        yield
    except schema.CaptureError as error:
        raise ArtistError(str(error)) from error


def check_images(material: Material | None) -> None:
    """Cycles would render a missing image pink."""
    if has_nodes(material) and (surface := surface_socket(material)):
        for node in upstream(surface):
            if node.type == "TEX_IMAGE" and node.image:
                image_size(node.image)


def absolute_path(path: str) -> str:
    full = Path(bpy.path.abspath(path)).expanduser().absolute()
    return str(full.parent if full.name == schema.INDEX_FILE else full)

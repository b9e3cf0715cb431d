"""One estimate from start to finish. The scene changes only in its last step."""

import re
import tempfile
from collections import defaultdict
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from bpy.types import Object
from mathutils import Matrix

from .capture.assembly import assemble, bake_alphas
from .capture.colours import has_nodes, surface_socket, upstream
from .capture.format import schema
from .capture.images import image_size
from .capture.layout import choose_layouts
from .capture.meshes import Part, Snapshot, take_snapshot
from .capture.renders import render_views
from .errors import ArtistError
from .material import Target, apply_textures
from .options import Options
from .runtime.worker import Progress, backend

Job = Generator[Progress, None, dict[str, Any]]
_Y_UP_TO_Z_UP = Matrix.Rotation(np.pi / 2, 4, "X")


def estimate(selection: list[Object], options: Options) -> Job:
    """Yields progress and returns the report. Close it to cancel."""
    instances = _instances(selection)
    if not 0 <= options.texture_size <= schema.MOST_TEXTURE_PX:
        raise ArtistError(
            f"The texture size must be 1 to {schema.MOST_TEXTURE_PX} pixels, or 0 for automatic."
        )
    backend.start()
    snapshots = [take_snapshot(objects[0]) for objects in instances]
    source = _choose_source(snapshots, options)
    _check_inputs(snapshots, source, options)
    added = choose_layouts(snapshots, re.sub(r"\W+", "_", snapshots[0].item.name)[:32], source)
    left = {p.material_name for snapshot in snapshots for p in snapshot.parts if _is_left(p, source)}
    warnings = [f"'{name}' has no single colour input, so it was left as it is." for name in sorted(left)]
    model = options.model if options.model == "compact" else _absolute(options.model)
    request: dict[str, Any] = {"model": model}
    if source == "photos":
        # Importers turn Y-up files upright, and the artist may have moved the object since.
        placed = snapshots[0].item.matrix_world
        placements = [Matrix.Identity(4), placed, placed @ _Y_UP_TO_Z_UP, _Y_UP_TO_Z_UP]
        request |= {"photos": _absolute(options.photos), "placements": np.array(placements).tolist()}

    with tempfile.TemporaryDirectory(prefix="stableintrinsic-") as name:
        folder = Path(name)
        try:
            capture = assemble(snapshots, folder, source, options.texture_size)
            targets = [
                Target(
                    objects=[item.name for item in objects],
                    corners=len(objects[0].data.loops),
                    slots={
                        p.slot: (p.texture_set, p.uv_map) for p in snapshot.parts if not _is_left(p, source)
                    },
                    new_uv=added.get(objects[0].name),
                    alphas=bake_alphas(snapshot, capture.atlases),
                )
                for objects, snapshot in zip(instances, snapshots, strict=True)
            ]
            if source == "render":
                slots = {s.item.name: {p.slot: p.material_name for p in s.parts} for s in snapshots}
                vertices = np.concatenate([snapshot.vertices for snapshot in snapshots])
                capture = replace(capture, frames=(yield from render_views(slots, vertices, folder)))
            schema.write_capture(capture, folder)
        except OSError as error:
            raise ArtistError(
                f"Cannot write working files ({error}). Free some space in the temporary folder."
            ) from error
        del snapshots
        report = yield from backend.run(request | {"capture": name, "output": name})
        apply_textures(targets, report["textures"], folder)
    return report | {"source": source, "warnings": warnings + report["warnings"]}


def finish(job: Job) -> dict[str, Any]:
    """Run a job to its end, blocking."""
    while True:
        try:
            next(job)
        except StopIteration as end:
            return dict(end.value)


def summary(report: dict[str, Any]) -> str:
    seen = np.mean([entry["coverage"] for entry in report["textures"]])
    source, device = report["source"], report["device"].upper()
    return f"Estimated from the {source} source on {device}; {seen:.0%} of the surface was seen"


def _instances(selection: list[Object]) -> list[list[Object]]:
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


def _choose_source(snapshots: list[Snapshot], options: Options) -> str:
    if options.source != "auto":
        return options.source
    colours = [part.colour for snapshot in snapshots for part in snapshot.parts]
    if options.photos:
        return "photos"
    return "texture" if any(colour.is_painted for colour in colours) else "render"


def _is_left(part: Part, source: str) -> bool:
    """Glass, say, in a textured scan: it has no colour to correct."""
    return source == "texture" and not part.colour.readable


def _check_inputs(snapshots: list[Snapshot], source: str, options: Options) -> None:
    if source == "photos":
        if not options.photos:
            raise ArtistError(f"No photo folder is set. Choose the folder that holds {schema.INDEX_FILE}.")
        try:
            frames = schema.read_capture(Path(_absolute(options.photos))).frames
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
        rendered = source == "render" or part.colour.needs_baking
        if rendered and has_nodes(part.material) and (surface := surface_socket(part.material)):
            for node in upstream(surface):
                if node.type == "TEX_IMAGE" and node.image:
                    image_size(node.image)  # Cycles would render it pink
    if source == "texture" and not any(part.colour.is_painted or part.colour.needs_baking for part in parts):
        raise ArtistError(
            f"'{snapshots[0].item.name}' has no image texture or vertex colours. Use another source."
        )


def _absolute(path: str) -> str:
    full = Path(bpy.path.abspath(path)).expanduser().absolute()
    return str(full.parent if full.name == schema.INDEX_FILE else full)

"""One estimate from start to finish. The scene changes only in its last step."""

import re
import tempfile
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from bpy.types import Object
from mathutils import Matrix

from .capture.assembly import assemble, bake_alphas
from .capture.format import schema
from .capture.layout import choose_layouts
from .capture.meshes import Snapshot, take_snapshot
from .capture.renders import render_views
from .errors import ArtistError
from .material import Target, apply_textures
from .options import Options
from .preflight import absolute_path, check_inputs, choose_source, group_instances, is_left
from .runtime.worker import Progress, backend

Job = Generator[Progress, None, dict[str, Any]]
_Y_UP_TO_Z_UP = Matrix.Rotation(np.pi / 2, 4, "X")


def estimate(selection: list[Object], options: Options) -> Job:
    """Yields progress and returns the report. Close it to cancel."""
    instances = group_instances(selection)
    backend.start()
    snapshots = [take_snapshot(objects[0]) for objects in instances]
    source = choose_source(snapshots, options)
    check_inputs(snapshots, source, options)
    added = choose_layouts(snapshots, re.sub(r"\W+", "_", snapshots[0].item.name)[:32], source)
    left = {p.material_name for snapshot in snapshots for p in snapshot.parts if is_left(p, source)}
    warnings = [f"'{name}' has no single colour input, so it was left as it is." for name in sorted(left)]
    request = _request(snapshots[0].item, source, options)

    with tempfile.TemporaryDirectory(prefix="stableintrinsic-") as name:
        folder = Path(name)
        try:
            capture = assemble(snapshots, folder, source, options.texture_size)
            targets = [
                _target(objects, snapshot, source, added.get(objects[0].name), capture.atlases)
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


def _request(item: Object, source: str, options: Options) -> dict[str, Any]:
    request = {"model": options.model if options.model == "compact" else absolute_path(options.model)}
    if source != "photos":
        return request

    # Importers turn Y-up files upright, and the artist may have moved the object since.
    placements = [Matrix.Identity(4), item.matrix_world, item.matrix_world @ _Y_UP_TO_Z_UP, _Y_UP_TO_Z_UP]
    return {**request, "photos": absolute_path(options.photos), "placements": np.array(placements).tolist()}


def _target(
    objects: list[Object],
    snapshot: Snapshot,
    source: str,
    new_uv: tuple[str, np.ndarray] | None,
    atlases: list[schema.Atlas],
) -> Target:
    parts = [part for part in snapshot.parts if not is_left(part, source)]
    slots = {part.slot: (part.texture_set, part.uv_map) for part in parts}
    names, corners = [item.name for item in objects], len(objects[0].data.loops)
    return Target(names, corners, slots, new_uv, bake_alphas(snapshot, atlases))

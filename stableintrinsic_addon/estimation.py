"""One estimate from start to finish. The scene changes only in its last step."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from bpy.types import Object
from mathutils import Matrix

from .capture.assembly import assemble, bake_alphas
from .capture.cameras import camera_frame, photo_cameras
from .capture.format import schema
from .capture.layout import choose_layouts
from .capture.meshes import Snapshot, take_snapshot
from .capture.renders import render_views
from .capture.scratch import working_folder
from .jobs import Job, within
from .material import apply_textures
from .options import Options, file_stem
from .packing import add_light
from .preflight import absolute_path, check_inputs, choose_source, group_instances
from .runtime.models import model_for_backend
from .runtime.worker import backend
from .targets import Target, check_unedited

_Y_UP_TO_Z_UP = Matrix.Rotation(np.pi / 2, 4, "X")
_BLENDERS_SHARE = 0.3


def estimate(selection: list[Object], options: Options) -> Job[dict[str, Any]]:
    """Gives the report."""
    instances, model = group_instances(selection), model_for_backend(options.model)
    backend.start()
    corners = {objects[0].name: len(objects[0].data.loops) for objects in instances}
    with working_folder() as folder:
        capturing = _capture(instances, options, folder)
        request, targets, notes = yield from within(
            capturing, 0, _BLENDERS_SHARE, lambda: check_unedited(corners)
        )
        request |= {"capture": str(folder), "output": str(folder)}
        request |= {"model": model, "steps": options.steps, "refine": options.refine}
        report = yield from within(backend.run(request), _BLENDERS_SHARE, 1)
        check_unedited(corners)
        apply_textures(targets, report["textures"], folder, options)
        if refined := report.get("refinement"):
            refined["light"] = add_light(folder / refined["light"], targets[0].objects[0]).name
    return report | {"source": notes["source"], "warnings": notes["warnings"] + report["warnings"]}


def summary(report: dict[str, Any]) -> str:
    seen = np.mean([entry["coverage"] for entry in report["textures"]])
    source, device = report["source"], report["device"].upper()
    text = f"Estimated from the {source} source on {device}; {seen:.0%} of the surface was seen"
    if refined := report.get("refinement"):
        text += (
            f". Photos held back match to {refined['psnr_after']:.1f} dB refined and "
            f"{refined['psnr_before']:.1f} unrefined; their light is the image '{refined['light']}'"
        )
    return text


def _capture(
    instances: list[list[Object]], options: Options, folder: Path
) -> Job[tuple[dict[str, Any], list[Target], dict[str, Any]]]:
    """Write the capture. Gives the backend's request, what to change afterwards, and notes for the report."""
    snapshots = []
    for objects in instances:
        yield "Reading the meshes", 0
        snapshots.append(take_snapshot(objects[0]))
    source = choose_source(snapshots, options)
    check_inputs(snapshots, source, options)
    warnings = _leave_out_glass(snapshots) if source == "texture" else []
    yield "Checking the UVs", 0.1

    added = yield from choose_layouts(snapshots, file_stem(snapshots[0].item.name), source)
    capture = yield from assemble(snapshots, folder, source, options.texture_size)
    targets = []
    for objects, snapshot in zip(instances, snapshots, strict=True):
        slots = {p.slot: (p.texture_set, p.uv_map) for p in snapshot.parts}
        alphas = yield from bake_alphas(snapshot, capture.atlases)
        targets.append(Target([item.name for item in objects], slots, added.get(objects[0].name), alphas))

    request: dict[str, Any] = {}
    if source == "render":
        capture = replace(capture, frames=(yield from within(render_views(snapshots, folder), 0.4, 1)))
    elif source == "photos" and options.photos:
        request |= _photo_request(snapshots[0].item, options.photos)
    elif source == "photos":
        for index, camera in enumerate(photo_cameras()):
            yield "Gathering the photos", 0.5
            capture.frames.append(camera_frame(camera, folder / f"photo{index}"))
    schema.write_capture(capture, folder)
    return request, targets, {"source": source, "warnings": warnings + _warnings(snapshots, set(added))}


def _photo_request(item: Object, photos: str) -> dict[str, Any]:
    """Importers turn Y-up files upright, and the artist may have moved the object since."""
    placements = [Matrix.Identity(4), item.matrix_world, item.matrix_world @ _Y_UP_TO_Z_UP, _Y_UP_TO_Z_UP]
    return {"photos": absolute_path(photos), "placements": np.array(placements).tolist()}


def _leave_out_glass(snapshots: list[Snapshot]) -> list[str]:
    """It has no colour to correct, and must not hide what lies behind it. Gives warnings."""
    left = {p.material_name for snapshot in snapshots for p in snapshot.parts if not p.colour.readable}
    for snapshot in snapshots:
        snapshot.parts = [part for part in snapshot.parts if part.colour.readable]
    return [f"'{name}' has no single colour input, so it was left as it is." for name in sorted(left)]


def _warnings(snapshots: list[Snapshot], unwrapped: set[str]) -> list[str]:
    return [
        f"The UVs of '{item.name}' overlap, repeat or leave faces out, so it has a new UV map beside them."
        for item in (snapshot.item for snapshot in snapshots)
        if item.name in unwrapped and item.data.uv_layers
    ]

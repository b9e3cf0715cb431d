"""The process that Blender keeps warm. One JSON request a line in, JSON events out.

A request has `capture` and `output`. With `"task": "occlusion"` that is all. An estimate also has `model`,
`steps` and `refine`, and may have `photos`, a second capture whose frames are used, with `placements`, the
4x4 matrices that may carry its cameras into the mesh's frame. `"task": "download"` has `model` and `output`.

Events are `{"stage", "share"}`, then `{"report"}` or `{"error"}`. It ends after as many idle seconds as its
one argument says, which is the only sure way to give back the memory that torch and a GPU's driver hold.
"""

import json
import os
import sys
import traceback
from dataclasses import replace
from pathlib import Path
from threading import Timer
from typing import Any

import numpy as np

from .capture import CaptureError, read_capture
from .colmap import read_capture_or_colmap
from .errors import UserError
from .geometry.asset import read_mesh
from .pipeline import Progress, estimate
from .placement import place_frames
from .texture.occlusion import bake_occlusion


def main(idle_seconds: float) -> None:
    events = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what libraries print must not get among the events

    def send(**event: Any) -> None:
        print(json.dumps(event), file=events, flush=True)

    while line := _next_request(idle_seconds):
        try:
            send(report=_serve(json.loads(line), lambda stage, share: send(stage=stage, share=share)))
        except (UserError, CaptureError) as error:
            send(error=str(error))
        except Exception as error:
            traceback.print_exc()
            send(error=f"The backend failed with {error!r}. Try a smaller texture size, or report it.")


def _next_request(idle_seconds: float) -> str:
    timer = Timer(idle_seconds, os._exit, [0])
    timer.start()
    try:
        return sys.stdin.readline()
    finally:
        timer.cancel()


def _serve(request: dict[str, Any], progress: Progress) -> dict[str, Any]:
    if request.get("task") == "download":
        from .download import download

        download(request["model"], Path(request["output"]), progress)
        return {}
    capture, output = read_capture(Path(request["capture"])), Path(request["output"])
    if request.get("task") == "occlusion":
        bake_occlusion(capture, output, progress)
        return {}
    if request.get("photos"):
        assert capture.mesh
        progress("Placing the cameras", 0.02)
        photos, candidates = read_capture_or_colmap(Path(request["photos"])), np.array(request["placements"])
        capture = replace(capture, frames=place_frames(photos, read_mesh(capture.mesh), candidates))
    options = {key: request[key] for key in ("model", "steps", "refine")}
    return estimate(capture, output, **options, write_views=False, progress=progress)


if __name__ == "__main__":
    main(float(sys.argv[1]))

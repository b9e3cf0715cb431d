"""The process that Blender keeps warm. One JSON request a line in, JSON events out.

A request has `capture`, `output` and `model`, and may have `photos`, a second capture whose frames
are used, with `placements`, the 4x4 matrices that may carry its cameras into the mesh's frame.
Events are `{"stage", "share"}`, then `{"report"}` or `{"error"}`.
"""

import json
import os
import sys
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .capture import Capture, CaptureError, read_capture
from .errors import UserError
from .geometry.asset import read_mesh
from .pipeline import estimate
from .placement import place_frames


def main() -> None:
    events = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what libraries print must not get among the events

    def send(**event: Any) -> None:
        print(json.dumps(event), file=events, flush=True)

    for line in sys.stdin:
        request = json.loads(line)
        try:
            report = estimate(
                _capture(request),
                request["output"],
                model=request["model"],
                write_views=False,
                progress=lambda stage, share: send(stage=stage, share=share),
            )
            send(report=report)
        except (UserError, CaptureError) as error:
            send(error=str(error))
        except Exception as error:
            traceback.print_exc()
            send(error=f"The backend failed with {error!r}. Try a smaller texture size, or report it.")


def _capture(request: dict[str, Any]) -> Capture:
    capture = read_capture(Path(request["capture"]))
    if not request.get("photos"):
        return capture
    assert capture.mesh
    photos, candidates = read_capture(Path(request["photos"])), np.array(request["placements"])
    return replace(capture, frames=place_frames(photos, read_mesh(capture.mesh), candidates))


if __name__ == "__main__":
    main()

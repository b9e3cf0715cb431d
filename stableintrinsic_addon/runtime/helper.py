"""Runs Blender's own slow operators in a second Blender, so that the window stays alive and Esc works."""

import json
import os
import pickle
import sys
from collections.abc import Callable, Generator
from contextlib import closing
from importlib import import_module
from pathlib import Path
from typing import Any

import bpy
from bpy.types import Scene

from ..capture.scratch import Scratch, working_folder
from ..errors import ArtistError
from ..jobs import Job, Progress, finish
from ..pixels import read_pixels, write_pixels
from ..shared import ROOT
from .process import Child

_PACKAGE = __name__.rsplit(".", 2)[0]
_START = (
    "import os, sys, bpy; sys.path.insert(0, os.environ['STABLEINTRINSIC_ROOT']);"
    "from stableintrinsic_addon.runtime.helper import serve; serve()"
)


def has_window() -> bool:
    return not bpy.app.background


def run_aside(
    progress: Progress,
    function: Callable[..., Any],
    *arguments: object,
    scene: Callable[[Scratch], Scene] | None = None,
) -> Job[Any]:
    """Give the result of a module's function or job. The scene, if one is made, is its first argument.

    Without a window there is nothing to keep alive, so it runs here.
    """
    yield progress
    if not has_window():
        with Scratch() as scratch:
            result = function(*([scene(scratch)] if scene else []), *arguments)
            return finish(result) if isinstance(result, Generator) else result

    with working_folder() as folder:
        scene_name, painted = None, {}
        if scene:
            with Scratch() as scratch:
                scene_name = (made := scene(scratch)).name
                for layer in made.view_layers:
                    layer.update()
                bpy.data.libraries.write(str(folder / "scene.blend"), {made}, path_remap="ABSOLUTE")
                painted = {image.name: read_pixels(image) for image in bpy.data.images if image.is_dirty}
        target = function.__module__.removeprefix(_PACKAGE), function.__name__
        (folder / "call").write_bytes(pickle.dumps((target, scene_name, painted, arguments)))

        command = [sys.executable, "-B", "-c", _START]
        if bpy.app.binary_path:
            command = [bpy.app.binary_path, "--background", "--factory-startup", "--python-expr", _START]
        with closing(Child(command, folder, STABLEINTRINSIC_ROOT=str(ROOT))) as child:
            event = yield from child.follow(progress)
            if "done" not in event:
                stopped = (
                    f"{progress[0]} failed ({child.last_words()}). If memory ran out, close other programs."
                )
                raise ArtistError(event.get("error", stopped))
        return pickle.loads((folder / "result").read_bytes())


def serve() -> None:
    """The second Blender's side."""
    folder, events = Path(os.environ["TMPDIR"]), os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what Blender prints must not get among the events

    def send(**event: object) -> None:
        print(f"\n{json.dumps(event)}", file=events, flush=True)

    (module, name), scene_name, painted, arguments = pickle.loads((folder / "call").read_bytes())
    if scene_name:
        bpy.ops.wm.open_mainfile(filepath=str(folder / "scene.blend"), load_ui=False, use_scripts=False)
        arguments = (bpy.data.scenes[scene_name], *arguments)
        for image_name in painted.keys() & bpy.data.images.keys():
            write_pixels(bpy.data.images[image_name], painted[image_name])
    try:
        result = getattr(import_module(module, _PACKAGE), name)(*arguments)
        if isinstance(result, Generator):
            result = finish(result, lambda stage, share: send(stage=stage, share=share))
        (folder / "result").write_bytes(pickle.dumps(result))
        send(done=True)
    except ArtistError as error:
        send(error=str(error))

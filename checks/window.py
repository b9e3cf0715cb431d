"""Uses the extension in a real window with simulated clicks, and saves screenshots. `run.py` starts it."""

import os
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Generator, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import bpy
from bpy_extras.view3d_utils import location_3d_to_region_2d
from mathutils import Euler

ARCHIVE, SCAN, FOLDER = map(Path, sys.argv[-3:])
Steps = Iterator[float]
"""Yields the seconds to leave to Blender."""


def window() -> Any:
    return bpy.context.window_manager.windows[0]


def viewport(kind: str = "WINDOW") -> dict[str, Any]:
    area = next(area for area in window().screen.areas if area.type == "VIEW_3D")
    return {"window": window(), "area": area, "region": next(r for r in area.regions if r.type == kind)}


def material() -> Any:
    return window().view_layer.objects.active.active_material


def press(key: str, place: tuple[int, int], **held: bool) -> Steps:
    for kind, value in (("MOUSEMOVE", "NOTHING"), (key, "PRESS"), (key, "RELEASE")):
        window().event_simulate(kind, value, x=place[0], y=place[1], **held)
        yield 0.3


def find(words: str, across: float = 0.5) -> Generator[float, None, tuple[int, int]]:
    """Move down the sidebar until the button under the mouse has the words in its Python name."""
    region = viewport("UI")["region"]
    for y in range(region.y + region.height - 30, region.y, -10):
        window().event_simulate("MOUSEMOVE", "NOTHING", x=(x := region.x + int(region.width * across)), y=y)
        yield from (0.02, 0.02)  # the second lets Blender handle the move
        with bpy.context.temp_override(**viewport("UI")):
            for copy in (bpy.ops.ui.copy_python_command_button, bpy.ops.ui.copy_data_path_button):
                if copy.poll() and copy() and words in bpy.context.window_manager.clipboard:
                    return x, y
    raise LookupError(f"The sidebar has no '{words}'")


def until(condition: Callable[[], object], seconds: float) -> Steps:
    """Also prints the longest time that the window stood still."""
    started = last = time.monotonic()
    stall = 0.0
    while not condition():
        assert time.monotonic() - started < seconds, f"It took over {seconds} s"
        yield 0.02
        stall, last = max(stall, time.monotonic() - last), time.monotonic()
    print(f"Timed: a wait of {last - started:.1f} s, with a longest stall of {stall:.1f} s")


def screenshot(name: str) -> Steps:
    """Blender's own comes out black on software OpenGL."""
    yield 1.5
    grab = "import sys; from PIL import ImageGrab; ImageGrab.grab().save(sys.argv[1])"
    subprocess.run([os.environ["STABLEINTRINSIC_PYTHON"], "-c", grab, FOLDER / f"{name}.png"], check=True)


def set_up() -> Steps:
    with bpy.context.temp_override(**viewport()):
        bpy.ops.extensions.package_install_files(
            filepath=str(ARCHIVE), repo="user_default", enable_on_install=True
        )
        bpy.data.batch_remove(bpy.data.objects)
        bpy.ops.import_scene.gltf(filepath=str(SCAN))
        space = bpy.context.space_data
        space.show_region_ui, space.overlay.show_overlays = True, False
        space.shading.color_type, space.shading.light = "TEXTURE", "FLAT"
        view = space.region_3d
        view.view_location, view.view_distance = (0.3, 0, 0.65), 4.4
        view.view_rotation = Euler((1.2, 0, 0.1)).to_quaternion()
        bpy.ops.ed.undo_push()
    yield from press("ESC", (5, 5))  # the splash screen
    yield 1
    viewport("UI")["region"].active_panel_category = "StableIntrinsic"
    yield from screenshot("1-before")


def session() -> Steps:
    yield from set_up()
    status = import_module("bl_ext.user_default.stableintrinsic.stableintrinsic_addon.ui.running").status
    old, view = material().name, (viewport()["region"].x + 300, viewport()["region"].y + 100)
    for source in ("render", "auto"):
        bpy.context.scene.stableintrinsic.source = source
        viewport()["area"].tag_redraw()
        yield 0.5
        yield from press("LEFTMOUSE", (yield from find("stableintrinsic.estimate")))
        yield from until(
            lambda: status.progress and status.progress[0].startswith(("Rendering", "Estimating")), 60
        )
        if source == "render":
            yield from screenshot("2-working")
        yield from press("ESC", view)
        yield from until(lambda: status.message == "Cancelled" and not status.progress, 2)
        assert material().name == old and len(bpy.data.materials) <= 3

    yield from press("LEFTMOUSE", (yield from find("stableintrinsic.estimate")))

    yield from until(lambda: not status.progress, 120)
    assert material().name != old, status.message
    yield from screenshot("3-estimated")
    yield from press("LEFTMOUSE", (yield from find("show", 0.25)))
    assert material().stableintrinsic.show == "BEFORE"
    yield from screenshot("4-before")
    yield from press("Z", view, ctrl=True)
    assert material().stableintrinsic.show == "RESULT"

    yield from press("LEFTMOUSE", (yield from find("pick_white", 0.84)))
    region = viewport()["region"]
    x, y = location_3d_to_region_2d(region, region.data, (0.1, -0.5, 0.74))
    yield from press("LEFTMOUSE", (region.x + int(x), region.y + int(y)))

    yield from press("LEFTMOUSE", (yield from find("no_metal", 0.45)))
    assert material().stableintrinsic.no_metal and (white := min(material().stableintrinsic.white)) < 1
    yield from press("Z", view, ctrl=True)
    assert not material().stableintrinsic.no_metal
    yield from screenshot("5-corrected")

    with bpy.context.temp_override(**viewport()):
        bpy.ops.wm.save_as_mainfile(filepath=str(FOLDER / "saved.blend"))
    for _ in range(2):
        yield from press("Z", view, ctrl=True)
    assert material().name == old
    bpy.ops.wm.open_mainfile(filepath=str(FOLDER / "saved.blend"))
    yield 1
    assert min(material().stableintrinsic.white) == white
    yield from press("LEFTMOUSE", (yield from find("stableintrinsic.export(")))
    yield from until(lambda: status.message.startswith("Wrote 3 textures"), 60)
    yield from screenshot("6-reopened")


def advance(steps: Steps) -> float:
    try:
        return next(steps)
    except StopIteration:
        print(f"PASSED in a window of Blender {bpy.app.version_string}", flush=True)
        code = 0
    except Exception:
        traceback.print_exc()
        list(screenshot("failed"))
        code = 1
    sys.stdout.flush()
    os._exit(code)


if __name__ == "__main__":
    steps = session()
    bpy.app.timers.register(lambda: advance(steps), first_interval=1, persistent=True)

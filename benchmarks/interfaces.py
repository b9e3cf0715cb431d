"""The extension and the backend, as users call them."""

import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import bpy
from bpy.types import Object

import stableintrinsic
import stableintrinsic_addon
from stableintrinsic_addon import files
from stableintrinsic_addon.capture.studio import lamp_sky, set_up_cycles, sky_world
from stableintrinsic_addon.estimation import estimate
from stableintrinsic_addon.jobs import finish
from stableintrinsic_addon.options import Options

from .inputs import SCAN_PX, Inputs
from .measuring import measure, row

_ENABLING = (
    "import bpy, sys, time; started = time.perf_counter(); import stableintrinsic_addon as addon; "
    "addon.register(); print(time.perf_counter() - started, file=sys.stderr); addon.unregister()"
)


def starting(inputs: Inputs) -> None:
    for module in ("stableintrinsic_addon", "stableintrinsic"):
        measure(f"`{module} --help`", _command(module, "--help"))
    said = subprocess.run([sys.executable, "-c", _ENABLING], check=True, capture_output=True, text=True)
    row("Enabling the add-on", f"{float(said.stderr.split()[-1]):.2f} s", "", "", "")


def scan(inputs: Inputs) -> None:
    files.open_model(inputs.scan)
    bake = "the bake", measure("Cycles diffuse bake, 16 samples", _cycles_bake)
    out = inputs.folder / "out"
    for name, module, source, result in (
        ("Blender command, cold, to a GLB", "stableintrinsic_addon", inputs.scan, out.with_suffix(".glb")),
        ("Backend command, cold", "stableintrinsic", inputs.capture, out),
    ):
        measure(name, _command(module, "estimate", source, "-o", result), bake)
    _restart()
    objects = files.open_model(inputs.scan)
    for name in ("Operator, cold", "Operator, warm"):
        measure(name, bpy.ops.stableintrinsic.estimate, bake)
    measure("Panel, warm", partial(_as_the_panel, objects), bake)
    for name in ("Python, first call", "Python, warm"):
        measure(name, lambda: stableintrinsic.estimate(inputs.capture, out)["seconds"], bake)


def photos(inputs: Inputs) -> None:
    def job(count: int, refine: bool | None = None) -> Callable[[], dict[str, float]]:
        folder = inputs.photos(count)
        return lambda: stableintrinsic.estimate(folder, folder / "out", refine=refine)["seconds"]

    (few := job(4))()
    four = "four", measure("4 photos, Python", few)
    measure("40 photos, unrefined", job(40, refine=False), four)
    measure("24 photos, refined by default", job(24))
    measure("40 photos, refined by default", job(40), four)
    image = inputs.folder / "photos4" / "0.png"
    measure("One image, no mesh", lambda: stableintrinsic.estimate(image, inputs.folder / "out")["seconds"])


def sizes(inputs: Inputs) -> None:
    warm = _warm(inputs)
    measure("87,000 triangles", partial(_as_the_panel, inputs.opened(cuts=2)), warm)
    measure("Ten times the texels", partial(_as_the_panel, inputs.opened(texture_px=6476)), warm)
    measure("963,000 triangles, 8K", partial(_as_the_panel, inputs.opened(9, 8192)), warm)


def unwrapping(inputs: Inputs) -> None:
    _restart()
    (item,) = inputs.opened(cuts=9)
    item.data.uv_layers.remove(item.data.uv_layers[0])
    item.data.materials.clear()
    item.data.color_attributes.new("Colour", "BYTE_COLOR", "POINT")
    measure("963,000 triangles without UVs", partial(_as_the_panel, [item]))


def huge(inputs: Inputs) -> None:
    _restart()
    measure("3.1M triangles, four 8K textures", partial(_as_the_panel, inputs.opened(8, 8192, copies=4)))


def _warm(inputs: Inputs) -> tuple[str, float]:
    _restart()
    _as_the_panel(inputs.opened())
    return "the warm scan", measure("9,628 triangles, 2K, warm", partial(_as_the_panel, inputs.opened()))


def _restart() -> None:
    stableintrinsic_addon.unregister()
    stableintrinsic_addon.register()


def _as_the_panel(objects: list[Object]) -> dict[str, float]:
    """The seconds of each stage, and the longest that Blender would not have answered."""
    stages: dict[str, Any] = {"Longest pause": 0}
    last = "Checking the input", time.perf_counter()

    def note(stage: str, share: float) -> None:
        nonlocal last
        passed = time.perf_counter() - last[1]
        stages[last[0]] = stages.get(last[0], 0) + passed
        stages["Longest pause"] = max(stages["Longest pause"], passed)
        last = stage, time.perf_counter()

    finish(estimate(objects, Options()), note)
    note("", 1)
    return stages


def _command(module: str, *arguments: object) -> Callable[[], object]:
    line = [sys.executable, "-m", module, *map(str, arguments)]
    return partial(subprocess.run, line, check=True, stdout=subprocess.DEVNULL)


def _cycles_bake() -> None:
    nodes = bpy.context.object.active_material.node_tree.nodes
    nodes.active = nodes.new("ShaderNodeTexImage")
    nodes.active.image = bpy.data.images.new("Bake", SCAN_PX, SCAN_PX)
    bpy.context.scene.world = sky_world(lamp_sky())
    set_up_cycles(bpy.context.scene, SCAN_PX, 16)
    bpy.context.scene.cycles.use_denoising = False
    bpy.ops.object.bake(type="DIFFUSE")

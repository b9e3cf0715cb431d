"""Times a 10k-triangle scan through each interface, beside one Cycles bake of the same size.

python -m benchmarks.interfaces [TEXTURE_PX]
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from threading import Event, Thread

import bpy
import psutil

import stableintrinsic_addon
from examples.sample import make_scan
from stableintrinsic_addon import files
from stableintrinsic_addon.capture.assembly import assemble
from stableintrinsic_addon.capture.format import schema
from stableintrinsic_addon.capture.layout import choose_layouts
from stableintrinsic_addon.capture.meshes import take_snapshot
from stableintrinsic_addon.capture.studio import lamp_sky, set_up_cycles, sky_world
from stableintrinsic_addon.estimation import estimate
from stableintrinsic_addon.jobs import finish
from stableintrinsic_addon.options import Options


def measure(name: str, work: Callable[[], object]) -> None:
    """Print the time, and the peak resident memory of this process and its children together."""
    done, peaks = Event(), [0]

    def watch() -> None:
        while not done.wait(0.1):
            family = [psutil.Process(), *psutil.Process().children(recursive=True)]
            try:
                peaks.append(sum(process.memory_info().rss for process in family))
            except psutil.NoSuchProcess:
                continue

    Thread(target=watch).start()
    started = time.perf_counter()
    try:
        work()
    finally:
        done.set()
    print(f"| {name} | {time.perf_counter() - started:.1f} s | {max(peaks) / 1e9:.1f} GB |", file=sys.stderr)


def cycles_bake(size_px: int) -> None:
    nodes = bpy.context.object.active_material.node_tree.nodes
    nodes.active = nodes.new("ShaderNodeTexImage")
    nodes.active.image = bpy.data.images.new("Bake", size_px, size_px)
    bpy.context.scene.world = sky_world(lamp_sky())
    set_up_cycles(bpy.context.scene, size_px, 16)
    bpy.context.scene.cycles.use_denoising = False
    bpy.ops.object.bake(type="DIFFUSE")


def main(size_px: int, folder: Path) -> None:
    scan = folder / "scan.glb"
    make_scan(scan, size_px, samples=2)
    objects = files.open_model(scan)
    print(f"{len(objects[0].data.loop_triangles)} triangles, {size_px} px texture", file=sys.stderr)

    def command(module: str, *arguments: object) -> Callable[[], object]:
        line = [sys.executable, "-m", module, "estimate", *map(str, arguments)]
        return lambda: subprocess.run(line, check=True, stdout=subprocess.DEVNULL)

    measure(
        "Blender command, cold, to a GLB", command("stableintrinsic_addon", scan, "-o", folder / "out.glb")
    )
    stableintrinsic_addon.register()
    measure("Operator, cold", bpy.ops.stableintrinsic.estimate)
    measure("Operator, warm", bpy.ops.stableintrinsic.estimate)
    print(finish(estimate(objects, Options()))["seconds"], file=sys.stderr)
    stableintrinsic_addon.unregister()
    snapshots = [take_snapshot(item) for item in files.open_model(scan)]
    finish(choose_layouts(snapshots, "scan", "texture"))
    schema.write_capture(finish(assemble(snapshots, folder, "texture", 0)), folder)
    measure("Backend command, cold, on a capture", command("stableintrinsic", folder, "-o", folder / "out"))
    measure("Cycles diffuse bake, 16 samples", lambda: cycles_bake(size_px))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(int(sys.argv[1]) if sys.argv[1:] else 2048, Path(name))

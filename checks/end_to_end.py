"""Installs the zip into an empty profile and uses it as a script would: python end_to_end.py ZIP SCAN FOLDER

It runs on any bpy, and imports nothing from the checkout.
"""

import os
import sys
from importlib import import_module
from pathlib import Path

import bpy
import numpy as np

MODULE = "bl_ext.user_default.stableintrinsic"


def mean_colour(name: str) -> np.ndarray:
    """Of the image on an input of the active material's shader."""
    nodes = bpy.context.view_layer.objects.active.active_material.node_tree.nodes
    socket = next(node for node in nodes if node.type == "BSDF_PRINCIPLED").inputs[name]
    return np.asarray(np.reshape(socket.links[0].from_node.image.pixels, (-1, 4))[:, :3].mean(0))


def import_model(path: Path) -> None:
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.ops.import_scene.gltf(filepath=str(path))


def main(archive: Path, scan: Path, folder: Path) -> None:
    bpy.ops.extensions.package_install_files(
        filepath=str(archive), repo="user_default", enable_on_install=True
    )
    bpy.context.preferences.addons[MODULE].preferences.python = sys.executable
    import_model(scan)
    lit = mean_colour("Base Color")

    # Cycles bakes this node, in a second Blender as with a window.
    import_module(f"{MODULE}.stableintrinsic_addon.runtime.helper").has_window = lambda: True  # type: ignore[attr-defined]
    tree = bpy.context.object.active_material.node_tree
    texture, gamma = next(n for n in tree.nodes if n.type == "TEX_IMAGE"), tree.nodes.new("ShaderNodeGamma")
    tree.links.new(gamma.outputs[0], texture.outputs[0].links[0].to_socket)
    tree.links.new(texture.outputs[0], gamma.inputs[0])
    assert bpy.ops.stableintrinsic.estimate(texture_size=128) == {"FINISHED"}
    albedo = mean_colour("Base Color")
    assert albedo.mean() > lit.mean() and mean_colour("Metallic").max() < 0.1 and "torch" not in sys.modules

    bpy.context.object.active_material.stableintrinsic.brightness = 0.25
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "saved.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(folder / "saved.blend"))
    for kind in ("png16", "glb"):
        assert bpy.ops.stableintrinsic.export(export_format=kind) == {"FINISHED"}
    assert len(list(folder.glob("export/*.png"))) == 3
    import_model(next(folder.glob("export/*.glb")))
    assert np.allclose(mean_colour("Base Color") / albedo, 0.52, atol=0.05)  # a quarter of the light, in sRGB

    bpy.ops.preferences.addon_disable(module=MODULE)
    print(f"PASSED on Blender {bpy.app.version_string}", flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[-3:]))
    os._exit(0)  # the bpy 4.2 module crashes as the interpreter ends

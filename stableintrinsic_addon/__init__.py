"""The Blender side. It uses bpy and numpy only; torch lives in a child process."""

from contextlib import ExitStack

_registered = ExitStack()


def register() -> None:
    import bpy  # not at the top, so that `--help` need not load Blender

    from . import cli, ui
    from .runtime.worker import backend

    for cls in ui.CLASSES:
        bpy.utils.register_class(cls)
        _registered.callback(bpy.utils.unregister_class, cls)
    bpy.types.Scene.stableintrinsic = bpy.props.PointerProperty(type=ui.SceneSettings)
    _registered.callback(delattr, bpy.types.Scene, "stableintrinsic")
    _registered.callback(
        bpy.utils.unregister_cli_command, bpy.utils.register_cli_command("stableintrinsic", cli.main)
    )
    _registered.callback(backend.stop)


def unregister() -> None:
    _registered.close()

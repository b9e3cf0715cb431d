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
    for owner, settings in ((bpy.types.Scene, ui.SceneSettings), (bpy.types.Material, ui.MaterialSettings)):
        owner.stableintrinsic = bpy.props.PointerProperty(type=settings)
        _registered.callback(delattr, owner, "stableintrinsic")
    _registered.callback(
        bpy.utils.unregister_cli_command, bpy.utils.register_cli_command("stableintrinsic", cli.main)
    )
    _registered.callback(backend.stop)


def unregister() -> None:
    _registered.close()

"""The extension's entry point, which Blender expects beside the manifest."""


def register() -> None:
    from . import stableintrinsic_addon

    stableintrinsic_addon.register()


def unregister() -> None:
    from . import stableintrinsic_addon

    stableintrinsic_addon.unregister()

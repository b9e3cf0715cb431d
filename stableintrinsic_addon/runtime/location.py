"""Where the backend is installed, which Python runs it, and whether it may go online."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import bpy

from ..errors import ArtistError
from ..shared import catalogue

EXTENSION_ID = __name__.rsplit(".", 3)[0]


def home_folder() -> Path:
    return catalogue.home_folder(_preference("home"))


def environment_folder() -> Path:
    return home_folder() / "stableintrinsic-env"


def check_online(doing: str, allowed: bool) -> None:
    """The command's `--online-mode` makes it `allowed`, unless Blender itself was started offline."""
    if not (bpy.app.online_access or (allowed and not bpy.app.online_access_override)):
        raise ArtistError(
            f"{doing} needs the internet, and Blender is offline. Turn on Allow Online Access in "
            "Preferences > System > Network, or give the command --online-mode."
        )


def python_in(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def backend_python() -> str:
    if chosen := os.environ.get("STABLEINTRINSIC_PYTHON") or _preference("python"):
        if found := shutil.which(os.path.expanduser(chosen)):
            return found
        raise ArtistError(
            f"The backend's Python, {chosen}, is missing or not a program. "
            "Correct it, or clear it and click Install Backend."
        )
    if (settings := environment_folder() / "pyvenv.cfg").exists():
        values = dict(line.partition(" = ")[::2] for line in settings.read_text("utf-8").splitlines())
        if Path(values.get("home", "")).exists() and python_in(settings.parent).exists():
            return str(python_in(settings.parent))
        raise ArtistError(
            "The backend was installed by a Blender that has since moved or gone. "
            "Click Repair in the preferences, or run the 'install' command."
        )
    if all(find_spec(name) for name in ("torch", "embreex")):
        return sys.executable
    raise ArtistError("The backend is not installed. Click Install Backend, or run the 'install' command.")


def _preference(name: str) -> str:
    addon = bpy.context.preferences.addons.get(EXTENSION_ID)
    return str(bpy.path.abspath(getattr(addon.preferences, name))) if addon and addon.preferences else ""

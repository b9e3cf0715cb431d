"""Where the backend's source is, and which Python runs it."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import bpy

from ..errors import ArtistError

ROOT = Path(__file__).parents[2]
BACKEND_SOURCE = ROOT / "backend"
EXTENSION_ID = __name__.rsplit(".", 3)[0]


def environment_folder() -> Path:
    """The managed environment. Outside Blender's folders, all versions share it and its path is short."""
    if chosen := os.environ.get("STABLEINTRINSIC_HOME") or _preference("home"):
        return Path(chosen).expanduser().absolute() / "stableintrinsic-env"
    data = {
        "win32": os.environ.get("LOCALAPPDATA"),
        "darwin": "~/Library/Application Support",
    }.get(sys.platform, os.environ.get("XDG_DATA_HOME"))
    return Path(data or "~/.local/share").expanduser() / "stableintrinsic-env"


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

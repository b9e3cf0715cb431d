"""Where the backend's source is, and which Python runs it."""

import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import bpy

from ..errors import ArtistError

BACKEND_SOURCE = Path(__file__).parents[2] / "backend"
EXTENSION_ID = __name__.rsplit(".", 3)[0]
SET_UP_ADVICE = (
    "Install the backend's dependencies in a Python of their own (see the README), and name it in the "
    "add-on's preferences or in STABLEINTRINSIC_PYTHON."
)


def backend_python() -> str:
    addon = bpy.context.preferences.addons.get(EXTENSION_ID)
    preferred = addon.preferences.python if addon and addon.preferences else ""
    if chosen := os.environ.get("STABLEINTRINSIC_PYTHON") or bpy.path.abspath(preferred):
        if found := shutil.which(os.path.expanduser(chosen)):
            return found
        raise ArtistError(f"The backend's Python, {chosen}, is missing or not a program. {SET_UP_ADVICE}")
    if all(find_spec(name) for name in ("torch", "embreex")):
        return sys.executable
    raise ArtistError(f"There is no Python with torch for the backend. {SET_UP_ADVICE}")

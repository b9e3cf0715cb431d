"""Explains the set-up, and what is broken in it."""

from contextlib import closing

import bpy

from ..errors import ArtistError
from ..jobs import Job
from .location import backend_python
from .worker import start_backend


def diagnose() -> Job[list[str]]:
    lines = yield from check_backend(backend_python())
    return [f"Blender {bpy.app.version_string}", *lines]


def check_backend(python: str) -> Job[list[str]]:
    """What the backend's own doctor says, if all is well."""
    with closing(start_backend(python, "stableintrinsic", "doctor")) as child:
        code = (yield from child.follow(("Checking the backend", 0.5))).get("exit")
        if code == 0:
            return child.said
        if (cause := child.last_words()).startswith("Error: "):
            raise ArtistError(f"In {python}, {cause.removeprefix('Error: ')}")
        step = child.said[-1].partition(":")[0] if child.said else "the start"
        raise ArtistError(
            f"{python} stopped with exit code {code} at {step} ({cause}). "
            "It must be Python 3.11 or later. Repair the backend, or name another Python."
        )

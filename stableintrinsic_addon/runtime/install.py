"""Makes, repairs and removes the backend's environment. Blender's own packages are never touched."""

import ctypes
import os
import shutil
import sys
import tomllib
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from ..errors import ArtistError
from ..jobs import Job, within
from ..shared import ROOT
from .doctor import check_backend
from .location import check_online, environment_folder, python_in
from .process import Child
from .torch_builds import Build
from .worker import backend

TORCH = "torch>=2.5,<2.17"
"""The releases that the backend has been tested with end here."""
LONGEST_WINDOWS_FOLDER = 259 - len("/Lib/site-packages/") - 170  # torch's longest path
_MARK = "made-by-stableintrinsic"


def install(build: Build, online: bool = False) -> Job[str]:
    """Install or repair. The new environment replaces an old one only once it works."""
    folder = environment_folder()
    fresh = folder.with_name("stableintrinsic-new")
    _check_ready(folder, build, online)
    try:
        _delete(fresh)
        (scratch := fresh / "downloads").mkdir(parents=True)
        (fresh / _MARK).touch()
        pip = [python_in(fresh), "-m", "pip", "install", "--only-binary=:all:", "--no-cache-dir", "--no-user"]
        index = ["--index-url", build.index_url] if build.index_url else []
        steps: dict[str, list] = {
            "Making the environment": [sys.executable, "-m", "venv", fresh],
            "Installing torch": [*pip, *index, TORCH],
            "Installing the other libraries": [*pip, *dependencies()],
        }
        free = shutil.disk_usage(fresh).free
        for stage, command in steps.items():
            with closing(_run(stage, command, scratch)) as step:
                for _ in step:
                    yield (
                        stage,
                        min(max(free - shutil.disk_usage(fresh).free, 0) / (build.disk_gb * 1e9), 0.9),
                    )
        shutil.rmtree(scratch)
        lines = yield from within(check_backend(str(python_in(fresh))), 0.9, 1)
        backend.stop()
        _delete(old := folder.with_name("stableintrinsic-old"))
        if folder.exists():
            folder.rename(old)  # on Windows this fails, and changes nothing, while another Blender uses it
        fresh.rename(folder)
        with suppress(OSError):
            _delete(old)
    except OSError as error:
        raise ArtistError(
            f"Cannot install into {folder.parent} ({error}). Close other Blenders, or choose another folder."
        ) from error
    finally:
        _delete(fresh)
    return f"Installed in {folder}. {lines[-2]}"


def remove() -> None:
    backend.stop()
    try:
        _delete(environment_folder())
    except OSError as error:
        raise ArtistError(
            f"Cannot remove the backend ({error}). Close other Blenders and try again."
        ) from error


def is_installed() -> bool:
    return (environment_folder() / _MARK).exists()


def dependencies() -> list[str]:
    return list(tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"])


def _check_ready(folder: Path, build: Build, online: bool) -> None:
    check_online("Installing", online)
    if folder.exists() and not is_installed():
        raise ArtistError(f"{folder} was not made by StableIntrinsic. Move it, or choose another folder.")
    existing = next(parent for parent in folder.parents if parent.exists())
    if (free := shutil.disk_usage(existing).free / 1e9) < (needed := build.disk_gb + build.download_gb):
        raise ArtistError(
            f"Installing needs {needed:.1f} GB, and {existing} has {free:.1f} GB free. "
            "Free some space, or choose another folder."
        )
    if sys.platform == "win32":
        _check_windows(folder, ctypes.windll)


def _check_windows(folder: Path, libraries: Any) -> None:
    if len(str(folder)) > LONGEST_WINDOWS_FOLDER and not libraries.ntdll.RtlAreLongPathsEnabled() & 0xFF:
        raise ArtistError(
            f"{folder} is too long a path for Windows. Choose a short folder, such as C:\\Tools."
        )
    if not Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32", "msvcp140.dll").exists():
        raise ArtistError(
            "torch needs Microsoft's Visual C++ Redistributable. "
            "Install it from https://aka.ms/vs/17/release/vc_redist.x64.exe, and try again."
        )


def _run(stage: str, command: Sequence[object], scratch: Path) -> Job[None]:
    with closing(Child(command, scratch, PYTHONPATH="")) as child:
        if (yield from child.follow((stage, 0))).get("exit"):
            raise ArtistError(f"{stage} failed: {child.last_words()} Check the connection and try again.")


def _delete(folder: Path) -> None:
    """The mark goes last, so that a removal which fails halfway can be tried again."""
    if (folder / _MARK).exists():
        for entry in folder.iterdir():
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
        shutil.rmtree(folder)

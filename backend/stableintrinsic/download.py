"""Downloads a public model. A cut transfer goes on where it was, and finished files are kept."""

import hashlib
import shutil
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from filelock import FileLock
from huggingface_hub import HfApi, hf_hub_download
from tqdm import tqdm

from .catalogue import COMPLETE, DOWNLOADS, PublicModel, Repository
from .errors import UserError


def download(name: str, folder: Path, progress: Callable[[str, float], None]) -> None:
    """Several processes may ask at once, as the shards of a batch do."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / COMPLETE).exists():
            _download(DOWNLOADS[name], folder, progress)


def _download(model: PublicModel, folder: Path, progress: Callable[[str, float], None]) -> None:
    try:
        files = [(repository, file) for repository in model.repositories for file in _listed(repository)]
        total, done = sum(file.size for _, file in files), 0
        _make_room(folder, sum(file.size for _, file in files if not (folder / file.path).exists()))
        bar = _bar(lambda count: progress(f"Downloading {model.title}", (done + count) / total))
        for repository, file in files:
            hf_hub_download(
                repository.name, file.path, revision=repository.revision, local_dir=folder, tqdm_class=bar
            )
            _check(folder / file.path, file.lfs and file.lfs.sha256)
            done += file.size
    except UserError:
        raise
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        raise UserError(
            f"Cannot download {model.title} ({error!s:.200}). Check the connection and try again, "
            "or name a folder that holds its files."
        ) from error
    (folder / COMPLETE).write_text(f"{model}\n", "utf-8")


def _listed(repository: Repository) -> list[Any]:
    entries = HfApi().list_repo_tree(repository.name, revision=repository.revision, recursive=True)
    files = [e for e in entries if hasattr(e, "size") and any(fnmatch(e.path, p) for p in repository.files)]
    if not files:
        raise UserError(f"{repository.name} no longer holds the model. Name a folder that does.")
    return files


def _make_room(folder: Path, needed: int) -> None:
    for abandoned in folder.glob(".cache/**/*.incomplete"):
        abandoned.unlink()
    if (free := shutil.disk_usage(folder).free) < needed:
        raise UserError(
            f"The download needs {needed / 1e9:.1f} GB, and {folder} has {free / 1e9:.1f} GB free. "
            "Free some space, or choose another folder."
        )


def _check(file: Path, sha256: str | None) -> None:
    with file.open("rb") as stream:
        whole = not sha256 or hashlib.file_digest(stream, "sha256").hexdigest() == sha256
    if not whole:
        file.unlink()
        raise UserError(f"{file.name} arrived damaged, and was removed. Download it again.")


def _bar(show: Callable[[float], None]) -> Any:
    class Bar(tqdm):
        def __init__(self, *args: Any, initial: int = 0, **settings: Any) -> None:
            super().__init__(disable=True)
            self.count = initial

        def update(self, count: int = 1) -> None:
            self.count += count
            show(self.count)

    return Bar

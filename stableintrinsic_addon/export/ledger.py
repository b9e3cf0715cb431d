"""Writes files whole, and never over one that is not ours.

A file is ours while it has the checksum noted for it in the hidden folder beside it. So an export
that the artist has since painted on is theirs.
"""

import hashlib
import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import ArtistError, cause_of

LEDGER = ".stableintrinsic"


def origin(blend: str, runs: Iterable[str]) -> str:
    """The recipe of a scene's export. Only one from the same .blend file or estimate may replace it."""
    return "\0".join(["scene", blend, *filter(None, runs)])


def check_free(path: Path, recipe: str = "") -> None:
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    if path.is_dir() or (noted := _entry(path).get(_digest(path))) is None:
        raise ArtistError(
            f"{path} exists and is not an untouched export of ours. Move it, or choose another place."
        )
    theirs, ours = noted.split("\0")[1:], recipe.split("\0")[1:]
    if theirs and ours and theirs[0] and not set(theirs) & set(ours):
        raise ArtistError(f"{path} was exported from {theirs[0]}. Move it, or choose another place.")


def is_made_from(path: Path, recipe: str) -> bool:
    return path.is_file() and _entry(path).get(_digest(path)) == recipe


@contextmanager
def writing(path: Path, overwrite: bool = False, recipe: str = "") -> Iterator[Path]:
    """Gives a file to write, in the same folder, which becomes `path` if all goes well."""
    partial = path.with_name(f".{uuid.uuid4().hex}-partial{path.suffix}")
    try:
        (path.parent / LEDGER).mkdir(parents=True, exist_ok=True)
        yield partial
        if not overwrite:
            check_free(path, recipe)
        earlier = list(_entry(path).items())[-1:]  # in case the last step fails
        (note := _entry_file(partial)).write_text(json.dumps(dict([*earlier, (_digest(partial), recipe)])))
        note.replace(_entry_file(path))
        partial.replace(path)
    except (OSError, RuntimeError) as error:
        raise ArtistError(
            f"Cannot write {path} ({cause_of(error)}). Choose another place, or free some space."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def _entry_file(path: Path) -> Path:
    return path.parent / LEDGER / f"{path.name}.json"


def _entry(path: Path) -> dict[str, str]:
    """What each of its checksums was made from."""
    try:
        return dict(json.loads(_entry_file(path).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

"""Finds the files that another program, perhaps on another machine, has named."""

import glob
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath


def as_written(folder: Path, name: str) -> Path:
    return folder / name.replace("\\", "/")


def find_file(folder: Path, name: str, suffixes: Sequence[str] = ()) -> Path | None:
    """The name may lack one of `suffixes`, be in another case, or be absolute and end inside `folder`."""
    written = PureWindowsPath(name)
    tails = [folder.joinpath(*written.parts[n:]) for n in range(1, len(written.parts)) if written.root]
    wanted = [Path(f"{path}{end}") for path in (as_written(folder, name), *tails) for end in ("", *suffixes)]
    if exact := next(filter(Path.is_file, wanted), None):
        return exact
    patterns = (_any_case(path.relative_to(folder)) for path in wanted if folder in path.parents)
    return next((file for pattern in patterns for file in folder.glob(pattern) if file.is_file()), None)


def _any_case(path: Path) -> str:
    return "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else glob.escape(c) for c in path.as_posix())

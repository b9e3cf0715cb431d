"""The pictures that a model is tuned on, and those that are held out."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...capture import Frame
from ...datasets.readers import find_photos
from ...errors import UserError
from ...judging.pictures import Picture


@dataclass(frozen=True)
class Album:
    picture: Callable[[int, bool], Picture]  # by its number, and whether it is held out
    count: int
    held_count: int


def photo_album(folder: Path, view_px: int, hold_out: int) -> Album:
    """The photos of one subfolder are held out together, if there are enough to choose among."""
    files = find_photos(folder)
    if len(files) < 2:
        raise UserError(f"{folder} holds only one photo. Give more, so that some can be held out.")
    paths = [file.relative_to(folder) for file in files]
    groups = [path.parts[0] for path in paths]
    if len(set(groups)) < hold_out:
        groups = [path.as_posix() for path in paths]
    held = set(
        sorted(set(groups), key=lambda name: hashlib.sha256(name.encode(errors="replace")).digest())[
            ::hold_out
        ]
    )
    sides = [
        [f for f, group in zip(files, groups, strict=True) if (group in held) == side]
        for side in (False, True)
    ]
    return Album(lambda number, held: Picture.read(Frame(sides[held][number]), view_px), *map(len, sides))

"""The pictures that a model is tuned on, and those that are held out."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from ...capture import Frame
from ...datasets.readers import find_photos
from ...errors import UserError
from ...judging.pictures import Picture
from ...parallel import thread_map_alone


@dataclass(frozen=True)
class Album:
    picture: Callable[[int, bool], Picture]  # by its number, and whether it is held out
    count: int
    held_count: int


def photo_album(folder: Path, view_px: int, hold_out: int) -> Album:
    """The photos of one subfolder are held out together, if there are at least `hold_out` to choose among.

    The choice is by name, so that adding or removing photos moves no other to the other side.
    """
    files = find_photos(folder)
    if len(files) < 2:
        raise UserError(f"{folder} holds only one photo. Give more, so that some can be held out.")
    thread_map_alone(
        lambda file: len(Picture.read(Frame(file), view_px).colour), files
    )  # a bad one fails now
    paths = [file.relative_to(folder) for file in files]
    groups = [path.parts[0] for path in paths]
    if len(set(groups)) < hold_out:
        groups = [path.as_posix() for path in paths]
    lots = np.array(
        [int.from_bytes(hashlib.sha256(os.fsencode(name)).digest()[:4]) / 2**32 for name in groups]
    )
    held = ((lots < 1 / hold_out) | (lots == lots.min())) & (lots < lots.max())  # neither side is empty
    sides = [list(compress(files, chosen)) for chosen in (~held, held)]
    return Album(lambda number, held: Picture.read(Frame(sides[held][number]), view_px), *map(len, sides))

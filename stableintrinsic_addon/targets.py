"""What an estimate will change, and checks that the artist has not changed it meanwhile."""

from dataclasses import dataclass

import bpy
import numpy as np
from bpy.types import Object

from .errors import ArtistError


@dataclass(frozen=True)
class Target:
    """What to change on one mesh. It holds names, since undo can invalidate references."""

    objects: list[str]  # the selected users of the mesh
    slots: dict[int, tuple[str, str]]  # texture set and UV map
    new_uv: tuple[str, np.ndarray] | None
    alphas: dict[int, np.ndarray]  # by slot, where opacity must move to the new UVs


def check_unedited(corners: dict[str, int]) -> None:
    """`corners` has the count that each object's mesh had when the estimate began."""
    for name, count in corners.items():
        if (item := find_object(name)).mode != "OBJECT" or len(item.data.loops) != count:
            raise ArtistError(f"'{name}' was edited during the estimate. Run it again.")


def find_object(name: str) -> Object:
    if (item := bpy.data.objects.get(name)) is None:
        raise ArtistError(f"'{name}' was renamed or deleted during the estimate. Run it again.")
    return item

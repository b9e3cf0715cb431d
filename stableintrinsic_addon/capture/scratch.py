"""Temporary files, and temporary changes to the scene, all undone on the way out."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import bpy

from ..errors import ArtistError


@contextmanager
def working_folder() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="stableintrinsic-") as name:
            yield Path(name)
    except OSError as error:
        raise ArtistError(
            f"Cannot write working files ({error}). Free some space in the temporary folder."
        ) from error


class Scratch(ExitStack):
    def __enter__(self) -> "Scratch":
        self.callback(bpy.context.view_layer.update)  # or it goes on listing removed objects
        return self

    def own(self, block: Any) -> Any:
        """Remove the data-block afterwards."""
        self.callback(bpy.data.batch_remove, [block])
        return block

    def set(self, owner: Any, **values: Any) -> None:
        for name, value in values.items():
            self.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)

    def stand_in(self, original: bpy.types.Object, mesh: bpy.types.Mesh) -> bpy.types.Object:
        """A copy of the object in the scene, holding `mesh`. Both are removed afterwards."""
        self.own(mesh)
        copy = self.own(original.copy())
        copy.data = mesh
        copy.hide_select = copy.hide_viewport = copy.hide_render = False
        bpy.context.scene.collection.objects.link(copy)
        return copy

    def select_only(self, objects: list[bpy.types.Object]) -> None:
        layer = bpy.context.view_layer
        layer.update()
        for item in list(layer.objects.selected):
            self.callback(item.select_set, True)
            item.select_set(False)
        for item in objects:
            item.select_set(True)
        self.set(layer.objects, active=objects[0])

"""Texture files."""

from pathlib import Path

import numpy as np
from bpy.types import Object

from ..capture.scratch import working_folder
from ..errors import ArtistError
from ..jobs import Job, within
from ..pixels import read_image, to_srgb, write_image
from .ledger import check_free, writing
from .occlusion import cast_occlusion
from .sheets import Sheet, sheets_of


def export_textures(
    objects: list[Object], folder: Path, kind: str, orm: bool, overwrite: bool = False, recipe: str = ""
) -> Job[list[Path]]:
    """`kind` is one of TEXTURE_FORMATS. With `orm`, occlusion, roughness and metallic share one file."""
    if not (sheets := sheets_of(objects)):
        raise ArtistError("The estimated albedo is no longer in the material. Estimate it again.")

    def file_for(sheet: Sheet, channel: str) -> Path:
        return (folder / sheet.atlas.file_name(channel)).with_suffix(".exr" if kind == "exr" else ".png")

    packed = dict.fromkeys(("roughness", "metallic"), "orm") if orm else {}
    files = sorted({file_for(sheet, packed.get(key, key)) for sheet in sheets for key in sheet.channels})
    for file in [] if overwrite else files:
        check_free(file, recipe)
    with working_folder() as work:
        if orm:
            yield from within(cast_occlusion(sheets, work), 0, 0.5)
        for index, sheet in enumerate(sheets):
            maps, share = {}, 0.5 + 0.5 * index / len(sheets)
            for channel in sheet.channels:
                maps[channel] = yield from within(sheet.finished(channel), share, share)
            if orm:
                cast = work / sheet.atlas.file_name("occlusion")
                occlusion = read_image(cast)[..., :1] if cast.exists() else np.ones_like(maps["metallic"])
                maps["orm"] = np.dstack([occlusion, maps.pop("roughness"), maps.pop("metallic")])
            for channel, values in maps.items():
                with writing(file_for(sheet, channel), overwrite, recipe) as partial:
                    write_map(partial, channel, values, kind)
                yield f"Exporting {sheet.atlas.name}", share
    return files


def write_map(file: Path, channel: str, values: np.ndarray, kind: str) -> None:
    write_image(
        file, to_srgb(values) if channel == "albedo" and kind != "exr" else values, deep=kind != "png"
    )

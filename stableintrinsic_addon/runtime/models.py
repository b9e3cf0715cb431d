"""Which model the backend is asked for, and downloads of the public ones."""

from pathlib import Path

import bpy

from ..errors import ArtistError
from ..jobs import Job
from ..shared import catalogue
from .location import check_online, home_folder
from .worker import backend


def is_missing(model: str) -> bool:
    return model in catalogue.ESTIMATORS and catalogue.is_missing(model, home_folder())


def model_for_backend(model: str) -> str:
    if is_missing(model):
        raise ArtistError(f"{catalogue.DOWNLOADS[model]} Click Download, or call that operator, first.")
    if model in catalogue.ESTIMATORS:
        return str(catalogue.download_folder(model, home_folder()))
    if model in ("compact", ""):  # the field's X empties it
        return "compact"
    return str(Path(bpy.path.abspath(model)).expanduser().absolute())


def download(model: str, online: bool = False) -> Job[str]:
    if model not in catalogue.ESTIMATORS:
        raise ArtistError(f"'{model}' is no public model. Use one of: {', '.join(catalogue.ESTIMATORS)}.")
    folder = catalogue.download_folder(model, home_folder())
    if is_missing(model):
        check_online("Downloading", online)
        yield from backend.run({"task": "download", "model": model, "output": str(folder)})
    return f"{catalogue.ESTIMATORS[model].title} is in {folder}"

"""From what `--model` says to an estimator."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError

from ..catalogue import DOWNLOADS, ESTIMATORS, PIPELINE_INDEX, SUPERMAT_FILE, download_folder, is_missing
from ..errors import UserError
from .checkpoint import BUNDLED, read_compact
from .interface import Estimator

LOADING_FAULTS = (
    *(OSError, EOFError, ValueError, KeyError, TypeError, RuntimeError),
    *(SafetensorError, pickle.UnpicklingError),
)


def model_folder(name: str) -> Path:
    """A run of several stages stands for the last that it has saved."""
    if is_missing(name):
        raise UserError(f"{DOWNLOADS[name]} To fetch it, run 'stableintrinsic download {name}'.")
    folder = BUNDLED if name == "compact" else download_folder(name) if name in DOWNLOADS else Path(name)
    return max((index.parent for index in folder.glob(f"[0-9]-*/{PIPELINE_INDEX}")), default=folder)


def check_model(name: str) -> None:
    """Finds a wrong name without the wait of loading."""
    folder = model_folder(name)
    with loading(name):
        if not any((folder / file).exists() for file in (PIPELINE_INDEX, SUPERMAT_FILE, "config.json")):
            raise FileNotFoundError(f"{folder} holds no model")


def load_estimator(name: str) -> Estimator:
    folder = model_folder(name)
    with loading(name):
        if not any((folder / file).exists() for file in (PIPELINE_INDEX, SUPERMAT_FILE)):
            return read_compact(folder)
        from ..diffusion.folders import load_pipeline  # diffusers takes seconds to import

        return load_pipeline(folder)


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Explains why a model does not load."""
    try:
        yield
    except ImportError as error:
        raise UserError(
            f"The model '{name}' needs a library that the backend lacks ({error}). "
            "Repair the backend in the preferences, or install StableIntrinsic again with pip."
        ) from error
    except LOADING_FAULTS as error:
        raise UserError(
            f"Cannot load the model '{name}' ({error!s:.200}). Use compact, {', '.join(ESTIMATORS)}, "
            "a folder that holds one of those, or one written by 'stableintrinsic train'."
        ) from error

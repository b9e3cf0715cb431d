"""Folders of `compact`: `config.json` and `model.safetensors`."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors.torch import load_file, save

from ..errors import UserError
from .compact import Compact, CompactConfig

CHECKPOINT_VERSION = 6
BUNDLED = Path(__file__).parents[1] / "weights"


def save_model(model: Compact, folder: Path) -> None:
    config = {"version": CHECKPOINT_VERSION, "architecture": "compact", "config": asdict(model.config)}
    (folder / "config.json").write_text(json.dumps(config, indent=1) + "\n")
    weights = {name: value.half().contiguous() for name, value in model.state_dict().items()}
    (folder / "model.partial").write_bytes(save(weights))
    (folder / "model.partial").replace(folder / "model.safetensors")


def read_compact(folder: Path = BUNDLED) -> Compact:
    stored = json.loads((folder / "config.json").read_bytes())
    if stored["version"] > CHECKPOINT_VERSION:
        raise UserError(f"The model in {folder} was made by a newer release. Update StableIntrinsic.")
    settings: dict = {
        key: tuple(value) if type(value) is list else value for key, value in stored["config"].items()
    }
    model = Compact(CompactConfig(**settings))
    model.load_state_dict(load_file(folder / "model.safetensors"))
    return model.eval()

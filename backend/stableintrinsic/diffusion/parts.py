"""Reads the parts of a pipeline's folder as classes that we name, so that no file chooses what code runs."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file


def load_part(kind: Any, folder: Path) -> Any:
    """A stock model. The libraries read pickles with `weights_only`."""
    only_halves = all(".fp16." in file.name for file in folder.glob("*model*"))
    part, report = kind.from_pretrained(
        folder, variant="fp16" if only_halves else None, local_files_only=True, output_loading_info=True
    )
    if report["missing_keys"]:
        raise ValueError(f"{folder.name} lacks {min(report['missing_keys'])}")
    return part


def read_config(file: Path) -> dict[str, Any]:
    return {key: value for key, value in json.loads(file.read_bytes()).items() if key[0] != "_"}


def read_weights(file: Path) -> dict[str, torch.Tensor]:
    return load_file(file) if file.suffix == ".safetensors" else torch.load(file, "cpu", weights_only=True)


def built(kind: Any, config: dict[str, Any], weights: dict[str, torch.Tensor]) -> Any:
    """A model that takes exactly these weights, and never holds a second set."""
    with torch.device("meta"):
        model = kind.from_config(config)
    model.load_state_dict(weights, strict=True, assign=True)
    return model.float().eval()

"""Judges by name, and their folders: `judge.json` and `judge.safetensors`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from safetensors.torch import load_file, save

from ..errors import UserError
from ..models.loading import LOADING_FAULTS
from .fast import FastJudge
from .internvl import REPOSITORY, InternVlJudge
from .judge import Judge, JudgeConfig, LearnedJudge

JUDGE_VERSION = 1
JUDGE_FOLDER = "judge"
"""Where a run keeps the judge that it trained."""


def new_judge(config: JudgeConfig, trust_remote_code: bool) -> LearnedJudge:
    with _explained(config.base):
        if config.kind == "fast":
            return FastJudge(config, trust_remote_code)
        from .language import LanguageJudge

        return LanguageJudge(config, trust_remote_code)


def save_judge(judge: LearnedJudge, folder: Path) -> None:
    stored = {"version": JUDGE_VERSION, "config": asdict(judge.config)}
    (folder / "judge.json").write_text(json.dumps(stored, indent=1) + "\n")
    (folder / "judge.partial").write_bytes(save({k: v.contiguous() for k, v in judge.state_dict().items()}))
    (folder / "judge.partial").replace(folder / "judge.safetensors")


def load_judge(name: str, device: str, trust_remote_code: bool) -> Judge:
    """From `internvl`, a folder that holds that, a judge's folder, or the run that trained one."""
    folder = Path(name, JUDGE_FOLDER) if Path(name, JUDGE_FOLDER).is_dir() else Path(name)
    with _explained(name):
        if name == "internvl" or (folder / "modeling_internvl_chat.py").exists():
            return InternVlJudge(REPOSITORY if name == "internvl" else name, device, trust_remote_code)
        stored = json.loads((folder / "judge.json").read_bytes())
        if stored["version"] > JUDGE_VERSION:
            raise UserError(f"The judge in {folder} was made by a newer release. Update StableIntrinsic.")
        judge = new_judge(JudgeConfig(**stored["config"]), trust_remote_code)
        judge.load_state_dict(load_file(folder / "judge.safetensors"))
        return judge.placed(device).eval()


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise UserError(
            f"The judge needs a library that is missing ({error}). Install it, or stableintrinsic[reasonx]."
        ) from error
    except LOADING_FAULTS as error:
        raise UserError(
            f"Cannot load '{name}' for the judge ({error!s:.300}). Check the name and the connection."
        ) from error

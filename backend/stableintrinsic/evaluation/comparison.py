"""The `evaluate` command."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ..datasets.objects import Entry
from ..device import OnBestDevice, best_device
from ..errors import UserError
from ..judging.answers import CachedJudge
from ..judging.folders import load_judge
from ..limits import MOST_STEPS
from ..models.loading import check_model
from .decomposition import Examiners
from .lpips import Lpips
from .metrics import mean_row
from .scoring import NOTHING, Protocol, score
from .sheet import SHEET_CASES, Sheet


@dataclass(frozen=True)
class Contender:
    title: str
    model: str
    steps: int = 0  # 0 for its published sampler's


def evaluate(
    entries: Sequence[Entry],
    contenders: Sequence[Contender],
    protocol: Protocol,
    output: Path,
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    """Writes `evaluation.json`, `table.txt` and `sheet.png` after each model, and gives the first."""
    if not all(0 <= contender.steps <= MOST_STEPS for contender in contenders):
        raise UserError(f"The steps must be 1 to {MOST_STEPS}.")
    if not entries or protocol.seeds < 1:
        raise UserError(
            "There is nothing to test. Give objects that are not for training, and a seed or more."
        )
    for contender in contenders:
        check_model(contender.model)
    examiners = Examiners(
        Lpips(best_device()) if protocol.lpips else None,
        CachedJudge(load_judge(protocol.judge, best_device(), trust_remote_code), output)
        if protocol.judge
        else None,
    )
    output.mkdir(parents=True, exist_ok=True)
    result: dict[str, Any] = {
        "protocol": asdict(protocol) | {"text": str(protocol)},
        "warnings": [],
        "models": {},
    }
    sheet = Sheet()
    for contender in (Contender(NOTHING, ""), *contenders):
        model = OnBestDevice(contender.model, result["warnings"]) if contender.model else None
        if model:
            model.steps = contender.steps or model.traits.published_steps
        rows, seconds = [], []
        for index, entry in enumerate(tqdm(entries, contender.title, unit="object", disable=None)):
            with entry.named():
                scored = score(entry.reader.case(entry.name), model, protocol, examiners)
            rows.append(scored.figures)
            seconds.append(scored.seconds)
            if index < SHEET_CASES:
                sheet.add(contender.title, index, scored.first_view, scored.first_maps)
        result["models"][contender.title] = {
            **({"steps": model.steps, "device": model.device} if model else {}),
            "mean": mean_row(rows),
            "seconds": {stage: float(np.median([s.get(stage, 0) for s in seconds])) for stage in seconds[-1]},
            "cases": [{"case": entry.name} | row for entry, row in zip(entries, rows, strict=True)],
        }
        (output / "evaluation.json").write_text(json.dumps(result, indent=1))
        (output / "table.txt").write_text(table(result), "utf-8")
        sheet.save(output / "sheet.png")
    return result


def table(result: dict[str, Any]) -> str:
    """A column for each model, and the protocol."""
    columns = {
        title: {"steps": found.get("steps"), **found["mean"]}
        | {f"{k}, s": v for k, v in found["seconds"].items()}
        for title, found in result["models"].items()
    }
    keys = dict.fromkeys(key for column in columns.values() for key in column)
    rows = [["", *columns]] + [
        [key, *("-" if column.get(key) is None else f"{column[key]:.4g}" for column in columns.values())]
        for key in keys
    ]
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    lines = [row[0].ljust(widths[0]) + "".join(map(str.rjust, row[1:], widths[1:])) for row in rows]
    count = len(result["models"][NOTHING]["cases"])
    return "\n".join([*lines, "", f"Means over {count} objects. {result['protocol']['text']}", ""])

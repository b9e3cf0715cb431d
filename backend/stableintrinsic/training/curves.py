"""A run's figures over time."""

import json
from pathlib import Path

import numpy as np


def write_curves(history: list[dict[str, float]], folder: Path) -> None:
    """`history.jsonl`, and one small chart of each figure in `curves.svg`."""
    (folder / "history.jsonl").write_text("".join(json.dumps(row) + "\n" for row in history))
    keys = [key for key in history[0] if key not in ("step", "minutes")]
    steps = np.array([row["step"] for row in history])
    charts = []
    for index, key in enumerate(keys):
        values = np.array([row.get(key, 0) for row in history])
        x, y = steps / steps[-1] * 220, 120 - (values - values.min()) / (np.ptp(values) + 1e-12) * 90
        points = " ".join(map("{:.1f},{:.1f}".format, x, y))
        charts.append(
            f'<g transform="translate({index % 4 * 250 + 10},{index // 4 * 140})">'
            f'<text y="20">{key}: {values[0]:.3g} to {values[-1]:.3g}</text>'
            f'<polyline fill="none" stroke="teal" points="{points}"/></g>'
        )
    size = f'width="1000" height="{(len(keys) + 3) // 4 * 140}"'
    style = 'style="background:white;font:13px sans-serif"'
    (folder / "curves.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>{"".join(charts)}</svg>'
    )

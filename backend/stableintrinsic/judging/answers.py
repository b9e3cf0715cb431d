"""A judge's answers, kept on disk, and how far a set of maps agrees with them."""

import hashlib
import sqlite3
from contextlib import closing
from pathlib import Path

import torch
from torch import Tensor

from .judge import UNSURE, Judge
from .modalities import Modality
from .pictures import Picture

ANSWERS_FILE = "model-labelled-answers.sqlite"
Answered = list[tuple[Modality, Tensor, Tensor]]
"""Each modality with the rows [n,2] of its pairs, and the answers [n]."""


class CachedJudge:
    """Asks each question once. Several processes and judges can share the file."""

    def __init__(self, judge: Judge, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.judge, self.name, self.file = judge, judge.name, folder / ANSWERS_FILE
        self._run(
            "CREATE TABLE IF NOT EXISTS answers (judge, asked, answer, PRIMARY KEY (judge, asked))", [()]
        )

    def answers(self, picture: Picture, modality: Modality, pairs: Tensor) -> Tensor:
        about = (picture.digest + modality.question).encode()
        keys = [(self.name, hashlib.sha256(about + pair.numpy().tobytes()).digest()[:16]) for pair in pairs]
        known = self._run("SELECT answer FROM answers WHERE judge = ? AND asked = ?", keys)
        found = torch.tensor([row[0] if row else UNSURE for row in known], dtype=torch.long)
        if new := [index for index, row in enumerate(known) if not row]:
            found[new] = self.judge.answers(picture, modality, pairs[new])
            self._run(
                "INSERT OR IGNORE INTO answers VALUES (?, ?, ?)", [(*keys[n], int(found[n])) for n in new]
            )
        return found

    def _run(self, statement: str, rows: list[tuple]) -> list[tuple | None]:
        with closing(sqlite3.connect(self.file, timeout=60)) as database, database:
            return [database.execute(statement, row).fetchone() for row in rows]


def agreement(modality: Modality, readings: Tensor, answers: Tensor) -> Tensor:
    """The share [...] of the answers [n] that readings [...,n,2,READINGS] bear out. NaN if none is sure."""
    sure = answers != UNSURE
    return (modality.relation(readings) == answers)[..., sure].float().mean(-1)


def alignments(readings: Tensor, answered: Answered) -> dict[str, float]:
    """The agreement of readings [N,READINGS] in each modality that has a sure answer."""
    shares = {m.name: agreement(m, readings[rows], answers) for m, rows, answers in answered}
    return {f"{name}_alignment": float(share) for name, share in shares.items() if share.isfinite()}

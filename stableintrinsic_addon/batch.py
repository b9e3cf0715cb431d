"""A folder of models as one batch that outlives a bad file, resumes and shards."""

import sys
from argparse import ArgumentTypeError
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .errors import ArtistError
from .export.ledger import LEDGER
from .options import MODEL_SUFFIXES, checksum


@dataclass(frozen=True)
class Shard:
    """One machine's share. Files are dealt by name, so adding some moves no others."""

    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        number, _, count = text.partition("/")
        if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count)):
            raise ArgumentTypeError(f"Cannot use the shard '{text}'. Give it as 2/5 for the second of five.")
        return cls(int(number), int(count))

    def holds(self, name: str) -> bool:
        return checksum(name) % self.count == self.number - 1


def find_models(folder: Path, output: Path) -> dict[str, Path]:
    """The models under `folder`, by a name for their results: the relative path, without its suffix.

    Models that differ only in suffix keep it, as `chair_obj` and `chair_ply`.
    """
    if folder.resolve().is_relative_to(output.resolve()):
        raise ArtistError(f"The output folder holds the models in {folder}. Choose another.")
    files = [
        file.relative_to(folder)
        for file in sorted(folder.rglob("[!.]*"))
        if file.suffix.lower() in MODEL_SUFFIXES
        and file.is_file()
        and not file.resolve().is_relative_to(output.resolve())
    ]
    if not files:
        raise ArtistError(f"{folder} holds no models. Name a folder with {', '.join(MODEL_SUFFIXES)} files.")
    twins = Counter(file.with_suffix("").as_posix().casefold() for file in files)
    names = {}
    for file in files:
        name = file.with_suffix("").as_posix()
        names[name if twins[name.casefold()] == 1 else f"{name}_{file.suffix[1:]}"] = folder / file
    return names


def run_batch(
    names: list[str], shard: Shard, output: Path, is_done: Callable[[str], bool], work: Callable[[str], None]
) -> None:
    """Do the shard's work that is not done yet. Failures are named as they come, and raised at the end."""
    mine, failed = [name for name in names if shard.holds(name)], []

    def mark(name: str) -> Path:
        """Exists while a file is worked on. One that crashed Blender goes last, so that the rest get done."""
        return output / LEDGER / f"{checksum(name):x}.started"

    waiting = sorted((name for name in mine if not is_done(name)), key=lambda name: mark(name).exists())
    (output / LEDGER).mkdir(parents=True, exist_ok=True)
    for index, name in enumerate(waiting):
        print(f"[{index + 1}/{len(waiting)}] {name}", flush=True)
        try:
            mark(name).touch()
            work(name)
        except Exception as error:  # whatever one file trips over, the rest must go on
            failed.append(name)
            print(f"Error: {name}: {error}", file=sys.stderr, flush=True)
        mark(name).unlink(missing_ok=True)
    print(f"{len(waiting) - len(failed)} done, {len(mine) - len(waiting)} done before, {len(failed)} failed")
    if failed:
        raise ArtistError(f"These failed: {', '.join(failed)}. The same command tries them again.")

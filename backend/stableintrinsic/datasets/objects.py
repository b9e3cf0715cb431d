"""Which objects are for training and which for testing."""

import gzip
import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

from ..errors import UserError
from .readers import Reader, open_dataset

TEST_OBJECTS = 200


@dataclass(frozen=True)
class Entry:
    reader: Reader
    name: str

    @contextmanager
    def named(self) -> Iterator[None]:
        """Whatever goes wrong in reading it says which object it was."""
        try:
            yield
        except (UserError, OSError, ValueError, KeyError, TypeError, IndexError) as error:
            cause = f"It lacks {error}." if isinstance(error, KeyError) else error
            raise UserError(f"Cannot use {self.reader.root / self.name}: {cause}") from error


def split(datasets: Sequence[str], training_list: Path | None) -> tuple[list[Entry], list[Entry]]:
    """The training and test objects. The choice is by a hash of each name, so it is the same anywhere.

    With IDArb's list, 200 objects that are not on it are for testing. Without, each data set gives 100, or
    an eighth if that is less. Data sets that have no split are wholly in both.
    """
    listed, training, whole, spare = _read_list(training_list), [], [], []
    for reader in map(open_dataset, datasets):
        names = sorted(reader.names, key=lambda name: hashlib.sha256(name.encode()).digest())
        if not reader.has_split:
            whole += [Entry(reader, name) for name in reader.names]
            continue
        if training_list:
            held = [name for name in names if not {name, name.rpartition("/")[2]} & listed]
        else:
            held = names[: min(TEST_OBJECTS // 2, -(-len(names) // 8))]
        training += [Entry(reader, name) for name in sorted(set(names) - set(held))]
        spare.append([Entry(reader, name) for name in held])
    test = [entry for entry in chain(*zip_longest(*spare)) if entry][:TEST_OBJECTS]
    return training + whole, test + whole


def _read_list(file: Path | None) -> set[str]:
    """Its entries, with their first and last parts: ABO's name lightings too, and a uid may stand alone."""
    try:
        pairs = json.loads(gzip.decompress(file.read_bytes())) if file else []
        return {
            part for _, entry in pairs for part in (entry, entry.partition("/")[0], entry.rpartition("/")[2])
        }
    except (OSError, EOFError, ValueError, TypeError, AttributeError) as error:
        raise UserError(f"Cannot read {file} ({error}). Name IDArb's datalist/train.json.gz.") from error

"""Times work, and prints it as a row of a table."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread
from typing import Any

import psutil
import torch


def measure(name: str, work: Callable[[], Any], beside: tuple[str, float] | None = None) -> float:
    """Memory is the peak of this process and its children together.

    `beside` names another time to compare with. If `work` gives a dictionary, that is its stages' seconds.
    """
    done, peaks = Event(), [0]

    def watch() -> None:
        while not done.wait(0.1):
            with suppress(psutil.NoSuchProcess):
                family = [psutil.Process(), *psutil.Process().children(recursive=True)]
                peaks.append(sum(process.memory_info().rss for process in family))

    Thread(target=watch).start()
    started = time.perf_counter()
    try:
        stages = work()
    finally:
        done.set()
    seconds = time.perf_counter() - started
    row(
        name,
        f"{seconds:.2f} s",
        f"{seconds / beside[1]:.3g} of {beside[0]}" if beside else "",
        f"{max(peaks) / 1e9:.1f} GB" if max(peaks) else "",
        listed(stages) if isinstance(stages, dict) else "",
    )
    return seconds


def measure_on(
    device: str, name: str, work: Callable[[], Any], beside: tuple[str, float] | None = None
) -> float:
    """A GPU's first run chooses its kernels, and is not timed. A processor's takes too long to repeat."""
    if device != "cuda":
        return measure(name, work, beside)

    def finished() -> Any:
        stages = work()
        torch.cuda.synchronize()
        return stages

    finished()
    torch.cuda.reset_peak_memory_stats()
    seconds = measure(name, finished, beside)
    row("Of that, on the GPU", "", "", f"{torch.cuda.max_memory_allocated() / 1e9:.1f} GB", "")
    return seconds


def listed(stages: dict[str, float]) -> str:
    return ", ".join(f"{key} {seconds:.2f}" for key, seconds in stages.items() if seconds >= 0.005)


def row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", file=sys.stderr, flush=True)  # Blender fills the standard output

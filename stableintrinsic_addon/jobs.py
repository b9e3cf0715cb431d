"""Slow work is a generator that yields progress often, and returns its result. Closing it cancels it."""

from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

Result = TypeVar("Result")
Progress = tuple[str, float]
"""A stage, and the share of the whole that is done."""
Job = Generator[Progress, None, Result]


def finish(job: Job[Result], show: Callable[[str, float], object] = lambda stage, share: None) -> Result:
    """Run a job to its end, blocking."""
    while True:
        try:
            show(*next(job))
        except StopIteration as end:
            result: Result = end.value
            return result


def in_thread(progress: Progress, work: Callable[[], Result]) -> Job[Result]:
    """For long sums in numpy. The work must not touch bpy or files, since cancelling only abandons it."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(work)
    pool.shutdown(wait=False)
    while not wait([future], 0.02).done:
        yield progress
    return future.result()


def within(
    job: Job[Result], start: float, end: float, check: Callable[[], None] = lambda: None
) -> Job[Result]:
    """The job as one part of a larger one. `check` runs before each of its steps."""
    try:
        while True:
            check()
            stage, share = next(job)
            yield stage, start + share * (end - start)
    except StopIteration as stop:
        result: Result = stop.value
        return result
    finally:
        job.close()

"""Threads for the libraries that release the GIL but use one core: Embree and image codecs."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_map(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(work, items))


def thread_map_alone(work: Callable[[Item], Result], items: Iterable[Item], most: int = 0) -> list[Result]:
    """The same for work that uses torch, which would otherwise start a team of threads in each.

    `most` bounds the threads, for work that takes much memory.
    """
    threads, inferring = torch.get_num_threads(), torch.is_inference_mode_enabled()

    def alike(item: Item) -> Result:
        with torch.inference_mode(inferring):  # each thread has its own
            return work(item)

    torch.set_num_threads(1)
    try:
        with ThreadPoolExecutor(min(threads, most or threads)) as pool:
            return list(pool.map(alike, items))
    finally:
        torch.set_num_threads(threads)


def spans(count: int, size: int) -> list[slice]:
    """Slices of at most `size` that cover `count` items; one empty slice when there are none."""
    return [slice(start, min(start + size, count)) for start in range(0, max(count, 1), size)]

"""Threads for the libraries that release the GIL but use one core: Embree and image codecs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_map(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    if torch.get_num_threads() == 1:
        return list(map(work, items))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return list(pool.map(work, items))


def thread_map_alone(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The same for work that uses torch, which would otherwise start a team of threads in each."""
    threads = torch.get_num_threads()
    inferring, learning = torch.is_inference_mode_enabled(), torch.is_grad_enabled()
    if min(threads, len(items)) < 2:
        return list(map(work, items))

    def alike(item: Item) -> Result:
        with torch.inference_mode(inferring), torch.set_grad_enabled(learning):  # each thread has its own
            return work(item)

    with using_threads(1), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(alike, items))


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Has torch use that many, but at least one. Teams that share cores wait for each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, count))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def spans(count: int, size: int) -> list[slice]:
    """Slices of at most `size` that cover `count` items; one empty slice when there are none."""
    return [slice(start, min(start + size, count)) for start in range(0, max(count, 1), size)]

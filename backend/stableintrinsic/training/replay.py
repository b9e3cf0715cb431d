"""CUDA graphs, for functions of so many small operations that a GPU would wait for Python."""

from collections.abc import Callable
from dataclasses import is_dataclass, replace
from functools import wraps
from typing import Any, cast

import torch
from torch import Tensor

from ..tensors import Function, is_fusing

WARM_UP_CALLS = 2


def replayed(function: Function) -> Function:
    """While `fusing`, it is recorded once for each shape of its tensors and value of its other arguments.

    It must have no side effects, and copy nothing to or from the processor. Weights may change in place.
    """
    recordings: dict[tuple, _Recording] = {}

    @wraps(function)
    def call(*args: Any) -> Any:
        if not is_fusing():
            return function(*args)
        key = tuple((leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else leaf for leaf in _leaves(args))
        if key not in recordings:
            recordings[key] = _Recording(function, args)
        return recordings[key].replay(args)

    return cast(Function, call)


class _Recording:
    def __init__(self, function: Callable, args: tuple) -> None:
        self.args, self.graph, aside = _mapped(_copied, args), torch.cuda.CUDAGraph(), torch.cuda.Stream()
        aside.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(aside):
            for _ in range(WARM_UP_CALLS):
                function(*self.args)
        # A data loader's thread goes on pinning memory meanwhile.
        with torch.cuda.graph(self.graph, stream=aside, capture_error_mode="thread_local"):
            self.result = function(*self.args)

    def replay(self, args: tuple) -> Any:
        for kept, given in zip(_leaves(self.args), _leaves(args), strict=True):
            if isinstance(kept, Tensor):
                kept.copy_(given)
        self.graph.replay()
        return _mapped(_copied, self.result)


def _copied(leaf: Any) -> Any:
    return leaf.clone() if isinstance(leaf, Tensor) else leaf


def _leaves(value: Any) -> list:
    found: list = []
    _mapped(found.append, value)
    return found


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(_mapped(change, item) for item in value)
    if isinstance(value, dict):
        return {key: _mapped(change, item) for key, item in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **_mapped(change, vars(value)))
    return change(value)

"""Tensor helpers. But for `checksum`, none of them waits for a GPU."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, nn

Function = TypeVar("Function", bound=Callable)
_fusing = False


def rows_of(values: Tensor, rows: Tensor) -> Tensor:
    """The `rows` [...,n] of `values` [...,N,C]."""
    return values.gather(-2, rows[..., None].expand(*rows.shape, values.shape[-1]))


def checksum(model: nn.Module) -> str:
    digest = hashlib.sha256()
    for values in model.parameters():
        digest.update(values.detach().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum(-1, keepdim=True)


@contextmanager
def fusing(on: bool) -> Iterator[None]:
    """Within it, `fused` functions are compiled and `replayed` ones recorded: seconds for each new shape."""
    global _fusing
    before, _fusing = _fusing, on
    try:
        yield
    finally:
        _fusing = before


def is_fusing() -> bool:
    return _fusing


def fused(function: Function) -> Function:
    """Marks a function whose time on a GPU goes to moving its intermediate values."""
    compiled = cache(lambda: torch.compile(function, dynamic=False))

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        wanted = not torch.compiler.is_compiling() and _fusing
        return (compiled() if wanted else function)(*args, **kwargs)

    return cast(Function, call)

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


def constant(values: Any, like: Tensor) -> Tensor:
    """`like.new_tensor(values)`, which would wait for all the work queued on a GPU."""
    return torch.tensor(values, dtype=like.dtype).to(like.device, non_blocking=like.is_cuda)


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
    """Compile the `fused` functions called within. Each new shape of input takes seconds to compile."""
    global _fusing
    before, _fusing = _fusing, on
    try:
        yield
    finally:
        _fusing = before


def fused(function: Function) -> Function:
    """Marks a function whose time on a GPU goes to moving its intermediate values."""
    compiled = cache(lambda: torch.compile(function, dynamic=False))

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        wanted = not torch.compiler.is_compiling() and _fusing
        return (compiled() if wanted else function)(*args, **kwargs)

    return cast(Function, call)

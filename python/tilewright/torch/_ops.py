"""What all the ops share."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tilewright import _native

_LIBRARY = torch.library.Library("tilewright", "DEF")


def register(name: str, schema: str, run: Callable[..., Any], allocate: Callable[..., Any]) -> None:
    _LIBRARY.define(name + schema)
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"tilewright::{name}", allocate, lib=_LIBRARY)


def product_like(a: Tensor, columns: int, dtype: torch.dtype) -> Tensor:
    return a.new_empty((*a.shape[:-1], columns), dtype=dtype)


def extent(name: str, tensor: Tensor, rank: int, axis: int) -> int:
    if not isinstance(tensor, Tensor) or tensor.dim() != rank:
        raise _native.InputError(f"{name} must be a tensor with {rank} axes")
    length: int = tensor.shape[axis]
    return length

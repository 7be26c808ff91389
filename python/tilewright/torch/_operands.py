"""What the functions share in handling their tensors."""

import torch
from torch import Tensor

from tilewright._native import InputError
from tilewright._native import for_torch as native

__all__ = ["as_rows", "extent", "native", "product_like"]


def product_like(a: Tensor, columns: int, dtype: torch.dtype) -> Tensor:
    # PyTorch parses loose extents faster than a tuple, and slices a shape slowly.
    if len(shape := a.shape) == 2:
        return a.new_empty(shape[0], columns, dtype=dtype)
    return a.new_empty(*shape[:-1], columns, dtype=dtype)


def extent(name: str, tensor: Tensor, rank: int, axis: int) -> int:
    if not isinstance(tensor, Tensor) or len(shape := tensor.shape) != rank:
        raise InputError(f"{name} must be a tensor with {rank} axes")
    length: int = shape[axis]
    return length


def as_rows(tensor: Tensor) -> Tensor:
    """An input whose rows one stride steps through. It is copied only if no such view exists."""
    if not isinstance(tensor, Tensor) or tensor.ndim < 3 or tensor.is_contiguous():
        return tensor
    return tensor.flatten(0, -2).view(tensor.shape)

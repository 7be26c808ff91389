"""Linear layers that share an input, as one product."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from tilewright import torch as kernels
from tilewright.transformers import _packed

Rows: TypeAlias = Tensor | tuple[Tensor, Tensor]
"""Activations, or their quantised values and scales."""

# Made from the library's descriptions when it is imported.
_described: Any = kernels
# A step's first norm lets nothing start until all before it has ended, such as what wrote the weights.
CHAINED: dict[str, Any] = {"dependent_launch": True, "constant_weights": True}


def _joined(modules: Sequence[Any], name: str) -> Tensor:
    """The modules are left with views of it, so that it takes no more memory."""
    parts = [getattr(module, name) for module in modules]
    if len(parts) == 1:
        return parts[0].data
    whole = torch.cat([part.data for part in parts])
    for part, view in zip(parts, whole.split([len(part) for part in parts]), strict=True):
        part.data = view
    return whole


def widen(*scales: Tensor) -> None:
    """Some checkpoints have block scales of 16 bits."""
    for each in scales:
        each.data = each.data.float()


def are_block_scales(scales: Tensor) -> bool:
    return scales.dtype in (torch.float32, torch.bfloat16, torch.float16)


def _is_plain(module: Any, dtype: torch.dtype) -> bool:
    # compressed-tensors keeps the class, and rounds the operands in a `forward` of its own.
    return (
        type(module) is torch.nn.Linear
        and not hasattr(module, "quantization_scheme")
        and type(module.weight) is torch.nn.Parameter
        and module.weight.dtype == dtype
    )


def _is_block_fp8(module: Any, is_last: bool) -> bool:
    return (
        type(module).__name__ == "FP8Linear"
        and module.weight.dtype == torch.float8_e4m3fn
        and are_block_scales(module.weight_scale_inv)
        and module.activation_scale is None
        and module.block_size is not None
        and module.in_features % module.block_size[1] == 0
        and (is_last or module.out_features % module.block_size[0] == 0)
    )


class Linear:
    """Modules of another kind than those below, such as those with adapters, keep their own `forward`."""

    is_taken = False
    group_size = 0
    """Of the input's scales, or 0 if it is not quantised."""

    def __init__(self, modules: Sequence[Any], dtype: torch.dtype) -> None:
        self._modules, self._dtype = modules, dtype

    def __call__(self, x: Rows) -> Tensor:
        return torch.cat([module(x) for module in self._modules], -1)


class _Plain(Linear):
    is_taken = True

    def __init__(self, modules: Sequence[Any], dtype: torch.dtype) -> None:
        super().__init__(modules, dtype)
        self._weight = _joined(modules, "weight")
        self._bias = None if modules[0].bias is None else _joined(modules, "bias")

    def _product(self, x: Rows) -> Tensor:
        return kernels.matmul(x, self._weight.T, **CHAINED)

    def __call__(self, x: Rows) -> Tensor:
        return self._product(x) if self._bias is None else self._product(x).add_(self._bias)


class _BlockFp8(_Plain):
    def __init__(self, modules: Sequence[Any], dtype: torch.dtype) -> None:
        super().__init__(modules, dtype)
        widen(*(module.weight_scale_inv for module in modules))
        self._scales = _joined(modules, "weight_scale_inv")
        self._block_n, self.group_size = modules[0].block_size

    def _product(self, x: Rows) -> Tensor:
        block, weight = (self._block_n, self.group_size), self._weight
        if isinstance(x, Tensor):
            return kernels.block_fp8_linear(x, weight, self._scales, *block, **CHAINED)
        return kernels.block_fp8_matmul(x[0], weight, x[1], self._scales, *block, self._dtype, **CHAINED)


class _Packed(Linear):
    is_taken = True

    def __init__(self, modules: Sequence[Any], dtype: torch.dtype) -> None:
        super().__init__(modules, dtype)
        groups = [modules] if _packed.are_alike(modules) else [[module] for module in modules]
        self._products = [_packed.pack(group, dtype) for group in groups]

    def __call__(self, x: Rows) -> Tensor:
        results = [_described.dequant_matmul(x, **operands, **CHAINED) for operands in self._products]
        return results[0] if len(results) == 1 else torch.cat(results, -1)


def linear_of(modules: Sequence[Any], dtype: torch.dtype) -> Linear:
    if len({getattr(module, "bias", None) is None for module in modules}) > 1:
        return Linear(modules, dtype)
    if all(_is_plain(module, dtype) for module in modules):
        return _Plain(modules, dtype)
    if all(_is_block_fp8(module, module is modules[-1]) for module in modules):
        return _BlockFp8(modules, dtype)
    return (_Packed if all(map(_packed.is_packed, modules)) else Linear)(modules, dtype)

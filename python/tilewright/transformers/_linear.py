"""Linear layers that share an input, as one product."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from tilewright import torch as kernels

Rows: TypeAlias = Tensor | tuple[Tensor, Tensor]
"""Activations, or their quantised values and scales."""


def _joined(modules: Sequence[Any], name: str) -> Tensor:
    """The modules are left with views of it, so that it takes no more memory."""
    parts = [getattr(module, name) for module in modules]
    if len(parts) == 1:
        return parts[0].data
    whole = torch.cat([part.data for part in parts])
    for part, view in zip(parts, whole.split([len(part) for part in parts]), strict=True):
        part.data = view
    return whole


def _is_plain(module: Any) -> bool:
    return type(module) is torch.nn.Linear and module.weight.dtype in (torch.bfloat16, torch.float16)


def _is_block_fp8(module: Any, is_last: bool) -> bool:
    return (
        type(module).__name__ == "FP8Linear"
        and module.weight.dtype == torch.float8_e4m3fn
        and module.weight_scale_inv.dtype == torch.float32
        and module.activation_scale is None
        and module.block_size is not None
        and module.in_features % module.block_size[1] == 0
        and (is_last or module.out_features % module.block_size[0] == 0)
    )


class Linear:
    """Modules of another kind, such as those with adapters, keep their own `forward`."""

    def __init__(self, modules: Sequence[Any], dtype: torch.dtype) -> None:
        self._modules, self._dtype = modules, dtype
        is_fp8 = all(_is_block_fp8(module, module is modules[-1]) for module in modules)
        self.is_taken = is_taken = is_fp8 or all(map(_is_plain, modules))
        self._weight = _joined(modules, "weight") if is_taken else None
        self._bias = _joined(modules, "bias") if is_taken and modules[0].bias is not None else None
        self._scales = _joined(modules, "weight_scale_inv") if is_fp8 else None
        self.group_size: int = modules[0].block_size[1] if is_fp8 else 0
        """Of the input's scales, or 0 if it is not quantised."""

    def __call__(self, x: Rows) -> Tensor:
        if self._weight is None:
            return torch.cat([module(x) for module in self._modules], -1)
        if self._scales is None:
            y = kernels.matmul(x, self._weight.T)
        else:
            q, scales = x if isinstance(x, tuple) else kernels.group_quant(x, self.group_size)
            block_n, block_k = self._modules[0].block_size
            y = kernels.block_fp8_matmul(q, self._weight, scales, self._scales, block_n, block_k, self._dtype)
        return y if self._bias is None else y.add_(self._bias)

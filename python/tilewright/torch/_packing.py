"""A checkpoint's quantised layers, as the arguments of `dequant_matmul` and `dequant_moe`."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import torch
from torch import Tensor

from tilewright import _native

Tensors: TypeAlias = Mapping[str, Tensor | None]
Place: TypeAlias = torch.device | str | None


def _on_host(tensors: Tensors) -> dict[str, Tensor]:
    return {name: each.detach().cpu().resolve_neg() for name, each in tensors.items() if each is not None}


def _placed(packed: Mapping[str, Any], device: Place, source: Tensors) -> dict[str, Any]:
    if device is None:
        device = max((each for each in source.values() if each is not None), key=Tensor.numel).device
    return {
        name: each if isinstance(each, int | str) else torch.from_dlpack(each).to(device)
        for name, each in packed.items()
    }


def pack_weights(
    method: str,
    tensors: Tensors,
    dtype: torch.dtype = torch.bfloat16,
    *,
    group_size: int = 0,
    block_n: int = 0,
    device: Place = None,
) -> dict[str, Any]:
    """For `dequant_matmul(x, **packed)`, with an `x` of `dtype`, on `device` or else that of the tensors.

    `method` is the checkpoint's `quant_method`, or "gptq_v2". `tensors` are one layer's `state_dict()`.
    """
    return _placed(
        _native.pack_weights(method, _on_host(tensors), str(dtype), group_size, block_n), device, tensors
    )


def pack_experts(
    method: str,
    w1: Tensors,
    w2: Tensors,
    dtype: torch.dtype = torch.bfloat16,
    *,
    group_size: int = 0,
    block_n: int = 0,
    device: Place = None,
) -> dict[str, Any]:
    """The same for `dequant_moe(x, experts, weights, **packed)`. Each tensor's first axis is the experts."""
    packed = _native.pack_experts(method, _on_host(w1), _on_host(w2), str(dtype), group_size, block_n)
    return _placed(packed, device, w1)

"""A checkpoint's quantised layer, as the arguments of `dequant_matmul`."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from tilewright import _native


def pack_weights(
    method: str,
    tensors: Mapping[str, Tensor | None],
    dtype: torch.dtype = torch.bfloat16,
    *,
    group_size: int = 0,
    device: torch.device | str | None = None,
) -> dict[str, Any]:
    """For `dequant_matmul(x, **packed)`, with an `x` of `dtype`, on `device` or else that of the tensors.

    `method` is the checkpoint's `quant_method`, or "gptq_v2". `tensors` are one layer's `state_dict()`.
    """
    given = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    on_host = {name: tensor.detach().cpu().resolve_neg() for name, tensor in given.items()}
    packed = _native.pack_weights(method, on_host, str(dtype), group_size)
    place = device or max(given.values(), key=Tensor.numel).device
    return {
        name: each if isinstance(each, int | str) else torch.from_dlpack(each).to(place)
        for name, each in packed.items()
    }

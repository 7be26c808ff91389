"""All that the peer does between its products and its attention, for `torch.compile` to fuse."""

from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional

from whole_model.models import BLOCK

_FP8_MAX = 448

Rows = tuple[Tensor, Tensor | None]
"""Activations, with their scales if they are FP8."""
Scales = Literal["by row", "by column"] | None
"""How a product takes its input's scales. With none, it takes bf16."""


def compiled(function: Callable[..., Any], device: torch.device) -> Any:
    backend = "inductor" if device.type == "cuda" else "aot_eager"
    return torch.compile(function, fullgraph=True, dynamic=False, backend=backend)


def quantised(x: Tensor, form: Scales) -> Rows:
    """Columns of scales are padded as DeepGEMM's TMA needs, so that it launches nothing more."""
    if form is None:
        return x.bfloat16(), None
    groups = x.float().unflatten(1, (-1, BLOCK))
    scales = groups.abs().amax(2).clamp(min=1e-10) / _FP8_MAX
    values = (groups / scales[..., None]).flatten(1).to(torch.float8_e4m3fn)
    if form == "by row":
        return values, scales
    return values, torch.empty_strided(scales.shape, (1, -(-len(x) // 4) * 4), device=x.device).copy_(scales)


def _norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return functional.rms_norm(x.float(), x.shape[-1:], weight.float(), eps)


def add_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float, form: Scales) -> tuple[Rows, Tensor]:
    total = x.float() + residual
    return quantised(_norm(total, weight, eps), form), total.bfloat16()


def gated(x: Tensor, form: Scales) -> Rows:
    gate, up = x.float().chunk(2, 1)
    return quantised(functional.silu(gate) * up, form)


def weighted_sum(products: Tensor, weights: Tensor) -> Tensor:
    return (products.unflatten(0, weights.shape) * weights[..., None]).sum(1).bfloat16()


def rotate(
    qkv: Tensor, norms: list[Tensor | None], eps: float, angles: list[Tensor], pools: list[Tensor]
) -> Tensor:
    """The new tokens go to the end of `pools`."""

    def turned(x: Tensor, weight: Tensor | None) -> Tensor:
        x = x.float() if weight is None else _norm(x, weight, eps)
        half = x.shape[-1] // 2
        sign = torch.where(torch.arange(2 * half, device=x.device) < half, -1, 1)
        swapped = x.unflatten(-1, (2, half)).flip(-2).flatten(-2)
        return (x * angles[0] + swapped * sign * angles[1]).bfloat16()

    batch, context, kv_heads, size = pools[0].shape
    heads = qkv.view(batch, len(qkv) // batch, -1, size)
    q, k, v = heads.split([heads.shape[2] - 2 * kv_heads, kv_heads, kv_heads], 2)
    # Inductor writes in place by an index, and would copy the pool for a slice.
    places = torch.arange(context - q.shape[1], context, device=q.device)
    pools[0][:, places], pools[1][:, places] = turned(k, norms[1]), v
    return turned(q, norms[0]).flatten(0, 1)

"""The mixture-of-experts layer."""

from typing import Any

import torch
from torch import Tensor

from tilewright.torch._operands import extent, native
from tilewright.torch._ops import op
from tilewright.torch._schema import Config


@op(lambda x, **_: x.new_empty(x.shape))
def fused_moe(
    x: Tensor,
    w1: Tensor,
    w2: Tensor,
    experts: Tensor,
    weights: Tensor,
    w1_scale: Tensor | None = None,
    w2_scale: Tensor | None = None,
    *,
    block_n: int = 128,
    block_k: int = 128,
    activation: str = "silu",
    routed_scaling: float = 1.0,
    w1_bias: Tensor | None = None,
    w2_bias: Tensor | None = None,
    config: Config = None,
) -> Tensor:
    """x[T, H] through the gated MLPs that experts[T, k] names, summed with weights[T, k]."""
    scales: dict[str, Any] = {
        "w1_scale": w1_scale,
        "w2_scale": w2_scale,
        "block_n": block_n,
        "block_k": block_k,
    }
    tokens, top_k = extent("experts", experts, 2, 0), experts.shape[1]
    scratch = x.new_empty(native.fused_moe_scratch_bytes(w1, w2, tokens, top_k, **scales), dtype=torch.int8)
    out = x.new_empty(x.shape)
    native.fused_moe(
        x,
        w1,
        w2,
        experts,
        weights,
        out,
        scratch,
        activation=activation,
        routed_scaling=routed_scaling,
        w1_bias=w1_bias,
        w2_bias=w2_bias,
        config=config,
        **scales,
    )
    return out

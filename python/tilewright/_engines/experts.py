"""A layer of experts in the layout of the engines' Triton kernels, which is also ours."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from tilewright._engines.choice import HALVES, NOT_HALVES, Objections
from tilewright.torch._operands import native
from tilewright.torch._ops import op
from tilewright.torch._schema import Updated

EXPERTS = "MoE layers"
OTHER_ACTIVATION = "the activation is not a plain gated SiLU or GELU"
OTHER_QUANTISING = "the experts are not 16-bit, or FP8 or INT8 with dynamic scales by block or by channel"
_MOST_EXPERTS, _MOST_CHOSEN = 4096, 64


def objections_to(dtype: torch.dtype, experts: int, top_k: int, activation: str) -> Objections:
    return {
        NOT_HALVES: dtype not in HALVES,
        OTHER_ACTIVATION: activation not in ("silu", "gelu"),
        "there are too many experts": experts > _MOST_EXPERTS or top_k > _MOST_CHOSEN,
    }


@op(lambda **_: None)
def _engine_moe(
    x: Tensor,
    w1: Tensor,
    w2: Tensor,
    experts: Tensor,
    weights: Tensor,
    w1_scale: Tensor | None,
    w2_scale: Tensor | None,
    w1_bias: Tensor | None,
    w2_bias: Tensor | None,
    block: Sequence[int],
    activation: str,
    routed_scaling: float,
    out: Updated,
) -> None:
    """`fused_moe` into the engine's own tensor, which saves a copy."""
    scales = {"w1_scale": w1_scale, "w2_scale": w2_scale, "block_n": block[0], "block_k": block[1]}
    scratch = x.new_empty(native.fused_moe_scratch_bytes(w1, w2, *experts.shape, **scales), dtype=torch.int8)
    options = {"activation": activation, "routed_scaling": routed_scaling}
    native.fused_moe(
        x, w1, w2, experts, weights, out, scratch, w1_bias=w1_bias, w2_bias=w2_bias, **scales, **options
    )


class Experts(NamedTuple):
    w1: Tensor
    w2: Tensor
    w1_scale: Tensor | None = None
    w2_scale: Tensor | None = None
    w1_bias: Tensor | None = None
    w2_bias: Tensor | None = None
    block: Sequence[int] | None = None

    def run(
        self, x: Tensor, ids: Tensor, weights: Tensor, activation: str, out: Tensor, scaling: float = 1.0
    ) -> Tensor:
        # The engines give a channel's scale an axis of its own.
        s1, s2 = (
            each if each is None or self.block else each.flatten(1) for each in (self.w1_scale, self.w2_scale)
        )
        b1, b2 = (each if each is None else each.to(x.dtype) for each in (self.w1_bias, self.w2_bias))
        block = self.block or (128, 128)
        _engine_moe(
            x, self.w1, self.w2, ids, weights.float(), s1, s2, b1, b2, block, activation, scaling, out
        )
        return out

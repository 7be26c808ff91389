"""The second half of a decoder layer: a gated MLP, or experts."""

from typing import Any

import torch
from torch import Tensor

from tilewright import torch as kernels
from tilewright.transformers._linear import CHAINED, Rows, are_block_scales, linear_of, widen

# Made from the library's descriptions when it is imported.
_described: Any = kernels


def _is_silu(module: Any) -> bool:
    return type(module.act_fn).__name__.startswith("SiLU")


class Dense:
    def __init__(self, mlp: Any, dtype: torch.dtype) -> None:
        self._up = linear_of([mlp.gate_proj, mlp.up_proj], dtype)
        self._down = linear_of([mlp.down_proj], dtype)
        self._own = None if _is_silu(mlp) else mlp
        self.group_size = 0 if self._own else self._up.group_size
        self.is_taken = not self._own and self._up.is_taken and self._down.is_taken

    def __call__(self, x: Rows) -> Tensor:
        if self._own:
            return self._own(x)
        gate, up = self._up(x).chunk(2, -1)
        if group_size := self._down.group_size:
            return self._down(_described.gated_activation_quant(gate, up, group_size=group_size))
        return self._down(_described.gated_activation(gate, up))


def _are_block_fp8(experts: Any) -> bool:
    return bool(
        type(experts).__name__ == "FP8Experts"
        and experts.down_proj.dtype == torch.float8_e4m3fn
        and are_block_scales(experts.down_proj_scale_inv)
        and experts.activation_scheme == "dynamic"
        and (experts.limit, experts.swiglu_alpha, experts.gate_softcap) == (None, None, None)
        and experts.block_size is not None
        and experts.intermediate_dim % experts.block_size[0] == 0
    )


class Sparse:
    group_size = 0

    def __init__(self, mlp: Any, dtype: torch.dtype) -> None:
        self._mlp, experts = mlp, mlp.experts
        is_fp8 = _are_block_fp8(experts)
        is_plain = type(experts).__name__ == "Qwen3MoeExperts" and experts.down_proj.dtype == dtype
        is_router_plain = type(mlp.gate).__name__ == "Qwen3MoeTopKRouter" and mlp.gate.weight.dtype == dtype
        self.is_taken = (is_plain or is_fp8) and is_router_plain and _is_silu(experts)
        self._scales: dict[str, Any] = {}
        if is_fp8:
            scales = {"w1_scale": experts.gate_up_proj_scale_inv, "w2_scale": experts.down_proj_scale_inv}
            widen(*scales.values())
            self._scales = scales | {"block_n": experts.block_size[0], "block_k": experts.block_size[1]}

    def __call__(self, x: Tensor) -> Tensor:
        router, experts = self._mlp.gate, self._mlp.experts
        if not self.is_taken:
            return self._mlp(x[None])[0]
        logits = kernels.router_gemm(x, router.weight, **CHAINED)
        routing = _described.route_experts(logits, top_k=router.top_k, renormalize=router.norm_topk_prob)
        return kernels.fused_moe(x, experts.gate_up_proj, experts.down_proj, *routing, **self._scales)

"""One decoder layer."""

from typing import Any

import torch
from torch import Tensor

from tilewright import torch as kernels
from tilewright.transformers._linear import Rows, linear_of
from tilewright.transformers._mlp import Dense, Sparse
from tilewright.transformers._step import Step

# Made from the library's descriptions when it is imported.
_described: Any = kernels


def normalised(norm: Any, x: Tensor, residual: Tensor | None, group_size: int = 0) -> tuple[Rows, Tensor]:
    """The norm of the sum, and the sum."""
    # A step's first norm waits for what wrote the tables, so later kernels may read them early.
    is_early = residual is not None
    options = {"residual": residual, "eps": norm.variance_epsilon, "constant_tables": is_early}
    if group_size == 0:
        out, total = _described.add_rms_norm(x, norm.weight, **options)
        return out, total
    q, scales, total = _described.add_rms_norm_quant(x, norm.weight, group_size=group_size, **options)
    return (q, scales), total


class Layer:
    def __init__(self, layer: Any, dtype: torch.dtype) -> None:
        self._layer = layer
        attention = layer.self_attn
        self._qkv = linear_of([attention.q_proj, attention.k_proj, attention.v_proj], dtype)
        self._o = linear_of([attention.o_proj], dtype)
        self._mlp = (Sparse if hasattr(layer.mlp, "experts") else Dense)(layer.mlp, dtype)
        self.is_taken = self._qkv.is_taken and self._o.is_taken and self._mlp.is_taken
        """Whether no module keeps its own `forward`, which a graph might not be able to capture."""
        self._norms = {}
        if hasattr(attention, "q_norm"):
            q, k = attention.q_norm, attention.k_norm
            self._norms = {"q_weight": q.weight, "k_weight": k.weight, "eps": q.variance_epsilon}

    def _attend(self, x: Rows, step: Step, pools: list[Tensor]) -> Tensor:
        attention = self._layer.self_attn
        heads, kv_heads = attention.config.num_attention_heads, attention.config.num_key_value_heads
        q, k, v = self._qkv(x).unflatten(1, (-1, attention.head_dim)).split([heads, kv_heads, kv_heads], 1)
        early: dict[str, Any] = {"constant_tables": True}
        q = _described.rope_cache(
            q, k, v, step.rows, step.slots, step.cos_sin, *pools, **early, **self._norms
        )
        table, scale = (step.kv_indptr, step.kv_indices), attention.scaling
        if len(q) != step.batch:
            return self._o(kernels.prefill_attention(q, *pools, step.qo_indptr, *table, scale).flatten(1))
        if self._o.group_size != attention.head_dim:
            return self._o(kernels.decode_attention(q, *pools, *table, scale, **early).flatten(1))
        out, scales = _described.decode_attention_quant(q, *pools, *table, scale=scale, **early)
        return self._o((out.flatten(1), scales))

    def __call__(
        self, x: Tensor, residual: Tensor | None, step: Step, pools: list[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """The next norm adds the two results."""
        rows, residual = normalised(self._layer.input_layernorm, x, residual, self._qkv.group_size)
        x = self._attend(rows, step, pools)
        rows, residual = normalised(self._layer.post_attention_layernorm, x, residual, self._mlp.group_size)
        return self._mlp(rows), residual

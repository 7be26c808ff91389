"""Decode attention, and the rotation that comes before it."""

import torch
from torch import Tensor

from tilewright.torch._operands import extent, native, product_like
from tilewright.torch._ops import op
from tilewright.torch._schema import Config


def _attention_like(q: Tensor, v: Tensor, **_: object) -> Tensor:
    return product_like(q, extent("v", v, 3, 2), q.dtype)


@op(_attention_like)
def decode_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    kv_indptr: Tensor,
    kv_indices: Tensor,
    scale: float | None = None,
    logit_cap: float = 0.0,
    *,
    config: Config = None,
) -> Tensor:
    """q[B, H, Dk] attends to each request's slots of k[S, Hkv, Dk] and v[S, Hkv, Dv]."""
    out = _attention_like(q, v)
    size = native.decode_attention_scratch_bytes(extent("q", q, 3, 1), v.shape[2])
    scratch = q.new_empty(size, dtype=torch.int8)
    native.decode_attention(
        q, k, v, kv_indptr, kv_indices, out, scratch, scale=scale, logit_cap=logit_cap, config=config
    )
    return out


def _joined_like(nope: Tensor | None, pe: Tensor) -> Tensor:
    width = extent("a positional part", pe, 3, 2)
    if nope is None:
        return pe.new_empty(pe.shape)
    return product_like(nope, extent("a part that is copied", nope, 3, 2) + width, pe.dtype)


@op(lambda q_nope, q_pe, k_nope, k_pe, **_: (_joined_like(q_nope, q_pe), _joined_like(k_nope, k_pe)))
def rope_concat(
    positions: Tensor,
    cos_sin: Tensor,
    q_nope: Tensor | None,
    q_pe: Tensor,
    k_nope: Tensor | None,
    k_pe: Tensor,
    interleaved: bool = False,
    *,
    config: Config = None,
) -> tuple[Tensor, Tensor]:
    """q and k: each is nope[T, H, D], if there is one, followed by pe[T, H or 1, R] rotated."""
    q, k = _joined_like(q_nope, q_pe), _joined_like(k_nope, k_pe)
    native.rope_concat(
        positions, cos_sin, q_nope, q_pe, k_nope, k_pe, q, k, interleaved=interleaved, config=config
    )
    return q, k

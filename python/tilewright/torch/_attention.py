"""Decode attention, and the rotation that comes before it."""

import torch
from torch import Tensor

from tilewright import _native
from tilewright.torch._ops import extent, product_like, register


def _attention_like(q: Tensor, v: Tensor) -> Tensor:
    return product_like(q, extent("v", v, 3, 2), q.dtype)


def _decode_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    kv_indptr: Tensor,
    kv_indices: Tensor,
    scale: float | None,
    logit_cap: float,
) -> Tensor:
    out = _attention_like(q, v)
    size = _native.decode_attention_scratch_bytes(extent("q", q, 3, 1), v.shape[2])
    scratch = q.new_empty(size, dtype=torch.int8)
    _native.decode_attention(q, k, v, kv_indptr, kv_indices, out, scratch, scale=scale, logit_cap=logit_cap)
    return out


register(
    "decode_attention",
    "(Tensor q, Tensor k, Tensor v, Tensor kv_indptr, Tensor kv_indices, float? scale, float logit_cap)"
    " -> Tensor",
    _decode_attention,
    lambda q, k, v, *rest: _attention_like(q, v),
)


def decode_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    kv_indptr: Tensor,
    kv_indices: Tensor,
    scale: float | None = None,
    logit_cap: float = 0.0,
) -> Tensor:
    """q[B, H, Dk] attends to each request's slots of k[S, Hkv, Dk] and v[S, Hkv, Dv]."""
    run = torch.ops.tilewright.decode_attention if torch.compiler.is_compiling() else _decode_attention
    return run(q, k, v, kv_indptr, kv_indices, scale, logit_cap)


def _joined_like(nope: Tensor | None, pe: Tensor) -> Tensor:
    width = extent("a positional part", pe, 3, 2)
    if nope is None:
        return pe.new_empty(pe.shape)
    return product_like(nope, extent("a part that is copied", nope, 3, 2) + width, pe.dtype)


def _rope_concat(
    positions: Tensor,
    cos_sin: Tensor,
    q_nope: Tensor | None,
    q_pe: Tensor,
    k_nope: Tensor | None,
    k_pe: Tensor,
    interleaved: bool,
) -> tuple[Tensor, Tensor]:
    q, k = _joined_like(q_nope, q_pe), _joined_like(k_nope, k_pe)
    _native.rope_concat(positions, cos_sin, q_nope, q_pe, k_nope, k_pe, q, k, interleaved=interleaved)
    return q, k


register(
    "rope_concat",
    "(Tensor positions, Tensor cos_sin, Tensor? q_nope, Tensor q_pe, Tensor? k_nope, Tensor k_pe,"
    " bool interleaved) -> (Tensor, Tensor)",
    _rope_concat,
    lambda positions, cos_sin, q_nope, q_pe, k_nope, k_pe, interleaved: (
        _joined_like(q_nope, q_pe),
        _joined_like(k_nope, k_pe),
    ),
)


def rope_concat(
    positions: Tensor,
    cos_sin: Tensor,
    q_nope: Tensor | None,
    q_pe: Tensor,
    k_nope: Tensor | None,
    k_pe: Tensor,
    interleaved: bool = False,
) -> tuple[Tensor, Tensor]:
    """q and k: each is nope[T, H, D], if there is one, followed by pe[T, H or 1, R] rotated."""
    run = torch.ops.tilewright.rope_concat if torch.compiler.is_compiling() else _rope_concat
    q, k = run(positions, cos_sin, q_nope, q_pe, k_nope, k_pe, interleaved)
    return q, k

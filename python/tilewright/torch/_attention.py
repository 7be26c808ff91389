"""Attention, and the rotation that comes before it."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tilewright.torch._operands import extent, native, product_like
from tilewright.torch._ops import op
from tilewright.torch._schema import Config


def _attention_like(q: Tensor, v: Tensor, **_: object) -> Tensor:
    return product_like(q, extent("v", v, 3, 2), q.dtype)


def _lse_like(q: Tensor) -> Tensor:
    return q.new_empty(q.shape[:-1], dtype=torch.float32)


def _ops_of(run: Callable[..., Tensor], name: str) -> tuple[Callable[..., Tensor], Callable[..., Any]]:
    """An op has a fixed number of results, so one that gives the log-sum-exp too is another."""

    def plain(*arguments: Any, **keywords: Any) -> Tensor:
        return run(None, *arguments, **keywords)

    def with_lse(q: Tensor, *arguments: Any, **keywords: Any) -> tuple[Tensor, Tensor]:
        lse = _lse_like(q)
        return run(lse, q, *arguments, **keywords), lse

    parameters = list(inspect.signature(run).parameters.values())[1:]
    for function, suffix, result in ((plain, "", Tensor), (with_lse, "_with_lse", tuple[Tensor, Tensor])):
        function.__name__ = function.__qualname__ = name + suffix
        function.__doc__ = run.__doc__
        vars(function)["__signature__"] = inspect.Signature(parameters, return_annotation=result)
    return op(_attention_like)(plain), op(lambda q, v, **_: (_attention_like(q, v), _lse_like(q)))(with_lse)


def _decode(
    lse: Tensor | None,
    /,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    kv_indptr: Tensor,
    kv_indices: Tensor,
    scale: float | None = None,
    logit_cap: float = 0.0,
    *,
    kv_lengths: Tensor | None = None,
    page_size: int = 1,
    queries: int = 1,
    window: int = 0,
    sinks: Tensor | None = None,
    k_scale: float = 1.0,
    v_scale: float | None = None,
    batch_invariant: bool = False,
    constant_tables: bool = False,
    config: Config = None,
) -> Tensor:
    """q[B * queries, H, Dk] attends to each request's pages of k[S, Hkv, Dk] and v[S, Hkv, Dv]."""
    out = _attention_like(q, v)
    size = native.decode_attention_scratch_bytes(extent("q", q, 3, 1), v.shape[2])
    native.decode_attention(
        q,
        k,
        v,
        kv_indptr,
        kv_indices,
        out,
        q.new_empty(size, dtype=torch.int8),
        kv_lengths=kv_lengths,
        sinks=sinks,
        lse=lse,
        scale=scale,
        logit_cap=logit_cap,
        page_size=page_size,
        queries=queries,
        window=window,
        k_scale=k_scale,
        v_scale=v_scale,
        batch_invariant=batch_invariant,
        constant_tables=constant_tables,
        config=config,
    )
    return out


def _prefill(
    lse: Tensor | None,
    /,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    qo_indptr: Tensor,
    kv_indptr: Tensor,
    kv_indices: Tensor | None = None,
    scale: float | None = None,
    logit_cap: float = 0.0,
    *,
    kv_lengths: Tensor | None = None,
    page_size: int = 1,
    causal: bool = True,
    window: int = 0,
    sinks: Tensor | None = None,
    k_scale: float = 1.0,
    v_scale: float | None = None,
    batch_invariant: bool = False,
    config: Config = None,
) -> Tensor:
    """Each request's rows of q[T, H, Dk] attend to its pages, or else its rows, of k and v."""
    out = _attention_like(q, v)
    native.prefill_attention(
        q,
        k,
        v,
        qo_indptr,
        kv_indptr,
        out,
        kv_indices=kv_indices,
        kv_lengths=kv_lengths,
        sinks=sinks,
        lse=lse,
        scale=scale,
        logit_cap=logit_cap,
        page_size=page_size,
        causal=causal,
        window=window,
        k_scale=k_scale,
        v_scale=v_scale,
        batch_invariant=batch_invariant,
        config=config,
    )
    return out


decode_attention, decode_attention_with_lse = _ops_of(_decode, "decode_attention")
prefill_attention, prefill_attention_with_lse = _ops_of(_prefill, "prefill_attention")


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

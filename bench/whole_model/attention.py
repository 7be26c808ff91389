"""The peer's attention."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

NAMES = {"flashinfer": "FlashInfer", "fa3": "FA3", "sdpa": "PyTorch's SDPA"}
_PAGE = 16
_WORKSPACE_BYTES = 2**28

Attention = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Of q[T, H, D], and k and v[B, context, Hkv, D]."""


def _sdpa(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    is_prefill = len(q) > len(k)
    operands = (each.transpose(1, 2) for each in (q.unflatten(0, (len(k), -1)), k, v))
    out = functional.scaled_dot_product_attention(*operands, is_causal=is_prefill, enable_gqa=True)
    return out.transpose(1, 2).flatten(0, 1)


def _fa3(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    import flash_attn_interface as fa3

    out = fa3.flash_attn_func(q.unflatten(0, (len(k), -1)), k, v, causal=True, num_splits=0)
    return out.flatten(0, 1)


def _flashinfer(heads: int, pool: Tensor) -> Attention:
    import flashinfer

    batch, context, kv_heads, size = pool.shape
    page = _PAGE if context % _PAGE == 0 else 1
    workspace = pool.new_zeros(_WORKSPACE_BYTES, dtype=torch.uint8)
    wrapper = flashinfer.BatchDecodeWithPagedKVCacheWrapper(workspace, use_tensor_cores=True, backend="fa2")
    pages = torch.arange(batch * context // page + 1, dtype=torch.int32, device=pool.device)
    table = pages[:: context // page].contiguous(), pages[:-1], pages.new_full((batch,), page)
    wrapper.plan(*table, heads, kv_heads, size, page, q_data_type=pool.dtype)
    return lambda q, k, v: wrapper.run(q, tuple(each.view(-1, page, kv_heads, size) for each in (k, v)))


def attention_of(name: str, heads: int, pool: Tensor) -> Attention:
    return _flashinfer(heads, pool) if name == "flashinfer" else {"sdpa": _sdpa, "fa3": _fa3}[name]

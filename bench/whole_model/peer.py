"""A dense model's layers on DeepGEMM or cuBLAS and FlashInfer, with `torch.compile` for all between them."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from whole_model.models import BLOCK

ATTENTIONS = {"flashinfer": "FlashInfer", "fa3": "FA3", "sdpa": "PyTorch's SDPA"}
_PAGE = 16
_FP8_MAX = 448
_WORKSPACE_BYTES = 2**28

Rows = tuple[Tensor, Tensor | None]
"""Activations, with their scales if they are FP8."""
Attention = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Of q[T, H, D], and k and v[B, context, Hkv, D]."""


def _quantised(x: Tensor, is_fp8: bool) -> Rows:
    """The scales are by column, and padded as DeepGEMM's TMA needs, so that it launches nothing more."""
    if not is_fp8:
        return x.bfloat16(), None
    groups = x.float().unflatten(1, (-1, BLOCK))
    scales = groups.abs().amax(2).clamp(min=1e-10) / _FP8_MAX
    padded = torch.empty_strided(scales.shape, (1, -(-len(x) // 4) * 4), device=x.device)
    return (groups / scales[..., None]).flatten(1).to(torch.float8_e4m3fn), padded.copy_(scales)


def _norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return functional.rms_norm(x.float(), x.shape[-1:], weight.float(), eps)


def _add_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float, is_fp8: bool) -> tuple[Rows, Tensor]:
    total = x.float() + residual
    return _quantised(_norm(total, weight, eps), is_fp8), total.bfloat16()


def _gated(x: Tensor, is_fp8: bool) -> Rows:
    gate, up = x.float().chunk(2, 1)
    return _quantised(functional.silu(gate) * up, is_fp8)


def _rotate(
    qkv: Tensor, norms: list[Tensor], eps: float, angles: list[Tensor], pools: list[Tensor]
) -> Tensor:
    """The new tokens go to the end of `pools`."""

    def turned(x: Tensor, weight: Tensor) -> Tensor:
        x = _norm(x, weight, eps)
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


def _product(rows: Rows, weight: Tensor, weight_scales: Tensor | None) -> Tensor:
    x, scales = rows
    if scales is None or weight_scales is None:
        return functional.linear(x, weight)
    if not x.is_cuda:  # A rehearsal.
        blocks = weight_scales.repeat_interleave(BLOCK, 0).repeat_interleave(BLOCK, 1)
        return (x.float() * scales.repeat_interleave(BLOCK, 1) @ (weight.float() * blocks).T).bfloat16()
    import deep_gemm

    out = x.new_empty(len(x), len(weight), dtype=torch.bfloat16)
    deep_gemm.fp8_gemm_nt((x, scales), (weight, weight_scales), out, compiled_dims="nk")
    return out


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


def _fused(*modules: Any) -> tuple[Tensor, Tensor | None]:
    weight = torch.cat([each.weight for each in modules])
    is_fp8 = hasattr(modules[0], "weight_scale_inv")
    return weight, torch.cat([each.weight_scale_inv for each in modules]) if is_fp8 else None


def peer_step(model: Any, x: Tensor, cache: Any, attention: str, is_dependent: bool) -> Callable[[], Tensor]:
    """The step of x[B, T, hidden] whose tokens are the last of `cache`, which it copies without them."""
    config, eps, context = model.config, model.config.rms_norm_eps, cache.get_seq_length()
    layers = []
    for layer, cached in zip(model.layers, cache.layers, strict=True):
        a, mlp = layer.self_attn, layer.mlp
        products = (a.q_proj, a.k_proj, a.v_proj), (a.o_proj,), (mlp.gate_proj, mlp.up_proj), (mlp.down_proj,)
        pools = [
            each.transpose(1, 2).clone(memory_format=torch.contiguous_format)
            for each in (cached.keys, cached.values)
        ]
        for pool in pools:
            pool[:, -x.shape[1] :] = 0
        layers.append((layer, [_fused(*each) for each in products], pools))
    is_fp8 = hasattr(a.q_proj, "weight_scale_inv")
    if is_fp8 and x.is_cuda:
        import deep_gemm

        deep_gemm.set_pdl(is_dependent)
    attend: Attention = _sdpa if attention == "sdpa" else _fa3
    if attention == "flashinfer":
        attend = _flashinfer(config.num_attention_heads, pools[0])
    positions = torch.arange(context - x.shape[1], context, device=x.device)
    angles = [each[:, :, None] for each in model.rotary_emb(x.float(), positions[None])]
    backend = "inductor" if x.is_cuda else "aot_eager"
    compiled = functools.partial(torch.compile, fullgraph=True, dynamic=False, backend=backend)
    add_norm, rotate, quantised, gated = map(compiled, (_add_norm, _rotate, _quantised, _gated))
    first = x.flatten(0, 1), torch.zeros_like(x).flatten(0, 1)

    def step() -> Tensor:
        hidden, residual = first
        for layer, (qkv, o, up, down), pools in layers:
            rows, residual = add_norm(hidden, residual, layer.input_layernorm.weight, eps, is_fp8)
            norms = [layer.self_attn.q_norm.weight, layer.self_attn.k_norm.weight]
            mixed = attend(rotate(_product(rows, *qkv), norms, eps, angles, pools), *pools).flatten(1)
            hidden = _product(quantised(mixed, True) if is_fp8 else (mixed, None), *o)
            rows, residual = add_norm(hidden, residual, layer.post_attention_layernorm.weight, eps, is_fp8)
            hidden = _product(gated(_product(rows, *up), is_fp8), *down)
        return add_norm(hidden, residual, model.norm.weight, eps, False)[0][0].view_as(x)

    return step

"""The kernels as PyTorch functions that allocate their results, and as the custom ops `torch.ops.tilewright`.

The functions go through the ops only under `torch.compile`, since the dispatcher costs more than a launch.
There are no gradients.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tilewright import _native
from tilewright._batch import LoraBatch

__all__ = [
    "block_fp8_linear",
    "block_fp8_matmul",
    "block_int8_matmul",
    "decode_attention",
    "fp8_format",
    "fused_moe",
    "group_quant",
    "int8_scaled_matmul",
    "lora_expand",
    "lora_shrink",
    "matmul",
    "rope_concat",
    "router_gemm",
    "token_logprobs",
    "token_quant",
]

_MOST_SEGMENTS = 2**31 - 1
_NO_LIMIT: dict[torch.device, Tensor] = {}
_LIBRARY = torch.library.Library("tilewright", "DEF")
_BATCH = "Tensor permutation, Tensor seg_indptr, Tensor weight_indices, Tensor lora_ranks, Tensor scalings"


def _register(name: str, schema: str, run: Callable[..., Any], allocate: Callable[..., Any]) -> None:
    _LIBRARY.define(name + schema)
    _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    torch.library.register_fake(f"tilewright::{name}", allocate, lib=_LIBRARY)


def fp8_format(device: torch.device) -> torch.dtype:
    """The FP8 with four exponent bits that suits the device."""
    if (
        torch.version.hip
        and device.type == "cuda"
        and "gfx94" in torch.cuda.get_device_properties(device).gcnArchName
    ):
        return torch.float8_e4m3fnuz
    return torch.float8_e4m3fn


def _product_like(a: Tensor, columns: int, dtype: torch.dtype) -> Tensor:
    return a.new_empty((*a.shape[:-1], columns), dtype=dtype)


def _extent(name: str, tensor: Tensor, rank: int, axis: int) -> int:
    if not isinstance(tensor, Tensor) or tensor.dim() != rank:
        raise _native.InputError(f"{name} must be a tensor with {rank} axes")
    extent: int = tensor.shape[axis]
    return extent


def _register_block_matmul(name: str) -> Callable[..., Tensor]:
    multiply = getattr(_native, name)

    def run(
        a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, block_n: int, block_k: int, dtype: torch.dtype
    ) -> Tensor:
        out = _product_like(a, _extent("b", b, 2, 0), dtype)
        multiply(a, b, a_scale, b_scale, out, block_n=block_n, block_k=block_k)
        return out

    _register(
        name,
        "(Tensor a, Tensor b, Tensor a_scale, Tensor b_scale, int block_n, int block_k, ScalarType out_dtype)"
        " -> Tensor",
        run,
        lambda a, b, a_scale, b_scale, block_n, block_k, out_dtype: _product_like(a, b.shape[0], out_dtype),
    )
    return run


_block_fp8_matmul = _register_block_matmul("block_fp8_matmul")
_block_int8_matmul = _register_block_matmul("block_int8_matmul")


def block_fp8_matmul(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    block_n: int = 128,
    block_k: int = 128,
    out_dtype: torch.dtype = torch.bfloat16,
) -> Tensor:
    """a[..., K] times b[N, K] transposed, each element multiplied by its block's scale."""
    run = torch.ops.tilewright.block_fp8_matmul if torch.compiler.is_compiling() else _block_fp8_matmul
    return run(a, b, a_scale, b_scale, block_n, block_k, out_dtype)


def block_int8_matmul(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    block_n: int = 128,
    block_k: int = 128,
    out_dtype: torch.dtype = torch.bfloat16,
) -> Tensor:
    """`block_fp8_matmul` for an `a` and a `b` of int8."""
    run = torch.ops.tilewright.block_int8_matmul if torch.compiler.is_compiling() else _block_int8_matmul
    return run(a, b, a_scale, b_scale, block_n, block_k, out_dtype)


def _int8_scaled_matmul(
    a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, bias: Tensor | None, out_dtype: torch.dtype
) -> Tensor:
    out = _product_like(a, _extent("b", b, 2, 0), out_dtype)
    _native.int8_scaled_matmul(a, b, a_scale, b_scale, out, bias=bias)
    return out


_register(
    "int8_scaled_matmul",
    "(Tensor a, Tensor b, Tensor a_scale, Tensor b_scale, Tensor? bias, ScalarType out_dtype) -> Tensor",
    _int8_scaled_matmul,
    lambda a, b, a_scale, b_scale, bias, out_dtype: _product_like(a, b.shape[0], out_dtype),
)


def int8_scaled_matmul(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    bias: Tensor | None = None,
    out_dtype: torch.dtype = torch.bfloat16,
) -> Tensor:
    """a[..., K] times b[N, K] transposed, times a scale for each row of both, plus a bias of `out_dtype`."""
    run = torch.ops.tilewright.int8_scaled_matmul if torch.compiler.is_compiling() else _int8_scaled_matmul
    return run(a, b, a_scale, b_scale, bias, out_dtype)


def _tokens_like(x: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape, dtype=dtype), _product_like(x, 1, torch.float32)


def _token_quant(x: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    q, scales = _tokens_like(x, dtype)
    _native.token_quant(x, q, scales)
    return q, scales


_register("token_quant", "(Tensor x, ScalarType dtype) -> (Tensor, Tensor)", _token_quant, _tokens_like)


def token_quant(x: Tensor, dtype: torch.dtype = torch.int8) -> tuple[Tensor, Tensor]:
    """The values of x[..., K], and their scales[..., 1]."""
    run = torch.ops.tilewright.token_quant if torch.compiler.is_compiling() else _token_quant
    q, scales = run(x, dtype)
    return q, scales


def _router_gemm(x: Tensor, weight: Tensor, out_dtype: torch.dtype, atomic: bool) -> Tensor:
    out = _product_like(x, _extent("weight", weight, 2, 0), out_dtype)
    _native.router_gemm(x, weight, out.zero_() if atomic else out, atomic=atomic)
    return out


_register(
    "router_gemm",
    "(Tensor x, Tensor weight, ScalarType out_dtype, bool atomic) -> Tensor",
    _router_gemm,
    lambda x, weight, out_dtype, atomic: _product_like(x, weight.shape[0], out_dtype),
)


def router_gemm(
    x: Tensor, weight: Tensor, out_dtype: torch.dtype = torch.float32, atomic: bool = False
) -> Tensor:
    """x[..., K] times weight[N, K] transposed. With `atomic`, the last bits differ between runs."""
    run = torch.ops.tilewright.router_gemm if torch.compiler.is_compiling() else _router_gemm
    return run(x, weight, out_dtype, atomic)


def _quantised_like(
    x: Tensor, group_size: int, dtype: torch.dtype, column_padding: int
) -> tuple[Tensor, Tensor]:
    if group_size < 1 or x.dim() < (2 if column_padding else 1):
        raise _native.InputError(f"x of shape {tuple(x.shape)} cannot be quantised in groups of {group_size}")
    q = x.new_empty(x.shape, dtype=dtype)
    groups = x.shape[-1] // group_size
    if not column_padding:
        return q, _product_like(x, groups, torch.float32)
    rows = x.shape[-2]
    padded = (rows + column_padding - 1) // column_padding * column_padding
    return q, x.new_empty((*x.shape[:-2], groups, padded), dtype=torch.float32).mT[..., :rows, :]


def _group_quant(
    x: Tensor, group_size: int, dtype: torch.dtype, column_padding: int
) -> tuple[Tensor, Tensor]:
    q, scales = _quantised_like(x, group_size, dtype, column_padding)
    if column_padding and x.dim() > 2:  # No one stride steps through the rows of all these scales.
        q, by_row = _group_quant(x, group_size, dtype, 0)
        return q, scales.copy_(by_row)
    _native.group_quant(x, q, scales, group_size=group_size)
    return q, scales


_register(
    "group_quant",
    "(Tensor x, int group_size, ScalarType dtype, int column_padding) -> (Tensor, Tensor)",
    _group_quant,
    _quantised_like,
)


def group_quant(
    x: Tensor, group_size: int = 128, dtype: torch.dtype = torch.float8_e4m3fn, column_padding: int = 0
) -> tuple[Tensor, Tensor]:
    """The values and the scales of x[..., K].

    With a `column_padding` the scales are column-major, and their columns start a multiple of it apart.
    """
    run = torch.ops.tilewright.group_quant if torch.compiler.is_compiling() else _group_quant
    q, scales = run(x, group_size, dtype, column_padding)
    return q, scales


def _block_fp8_linear(x: Tensor, b: Tensor, b_scale: Tensor, block_n: int, block_k: int) -> Tensor:
    out = _product_like(x, _extent("b", b, 2, 0), x.dtype)
    q, scales = _quantised_like(x, block_k, b.dtype, 0)
    _native.block_fp8_linear(x, b, b_scale, out, q, scales, block_n=block_n, block_k=block_k)
    return out


_register(
    "block_fp8_linear",
    "(Tensor x, Tensor b, Tensor b_scale, int block_n, int block_k) -> Tensor",
    _block_fp8_linear,
    lambda x, b, *rest: _product_like(x, b.shape[0], x.dtype),
)


def block_fp8_linear(x: Tensor, b: Tensor, b_scale: Tensor, block_n: int = 128, block_k: int = 128) -> Tensor:
    """`group_quant` of x[..., K] to the type of `b`, then `block_fp8_matmul`."""
    run = torch.ops.tilewright.block_fp8_linear if torch.compiler.is_compiling() else _block_fp8_linear
    return run(x, b, b_scale, block_n, block_k)


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    out = _product_like(a, _extent("b", b, 2, 1), a.dtype)
    _native.matmul(a, b, out)
    return out


_register(
    "matmul", "(Tensor a, Tensor b) -> Tensor", _matmul, lambda a, b: _product_like(a, b.shape[1], a.dtype)
)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """a[..., K] times b[K, N]."""
    return (torch.ops.tilewright.matmul if torch.compiler.is_compiling() else _matmul)(a, b)


def _attention_like(q: Tensor, v: Tensor) -> Tensor:
    return _product_like(q, _extent("v", v, 3, 2), q.dtype)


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
    size = _native.decode_attention_scratch_bytes(_extent("q", q, 3, 1), v.shape[2])
    scratch = q.new_empty(size, dtype=torch.int8)
    _native.decode_attention(q, k, v, kv_indptr, kv_indices, out, scratch, scale=scale, logit_cap=logit_cap)
    return out


_register(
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


def _fused_moe(
    x: Tensor,
    w1: Tensor,
    w2: Tensor,
    experts: Tensor,
    weights: Tensor,
    w1_scale: Tensor | None,
    w2_scale: Tensor | None,
    block_n: int,
    block_k: int,
    activation: str,
    routed_scaling: float,
) -> Tensor:
    scales: dict[str, Any] = {"w1_scale": w1_scale, "w2_scale": w2_scale, "block_n": block_n, "block_k": block_k}
    tokens, top_k = _extent("experts", experts, 2, 0), experts.shape[1]
    scratch = x.new_empty(_native.fused_moe_scratch_bytes(w1, w2, tokens, top_k, **scales), dtype=torch.int8)
    out = x.new_empty(x.shape)
    _native.fused_moe(
        x, w1, w2, experts, weights, out, scratch, activation=activation, routed_scaling=routed_scaling, **scales
    )
    return out


_register(
    "fused_moe",
    "(Tensor x, Tensor w1, Tensor w2, Tensor experts, Tensor weights, Tensor? w1_scale, Tensor? w2_scale, "
    "int block_n, int block_k, str activation, float routed_scaling) -> Tensor",
    _fused_moe,
    lambda x, *rest: x.new_empty(x.shape),
)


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
) -> Tensor:
    """x[T, H] through the gated MLPs that experts[T, k] names, summed with weights[T, k]."""
    run = torch.ops.tilewright.fused_moe if torch.compiler.is_compiling() else _fused_moe
    return run(x, w1, w2, experts, weights, w1_scale, w2_scale, block_n, block_k, activation, routed_scaling)


def _every_segment(x: Tensor) -> Tensor:
    """A segment count that leaves none out."""
    device = x.device
    if device not in _NO_LIMIT:
        if x.is_cuda and torch.cuda.is_current_stream_capturing():  # It has no value until a replay.
            return torch.full((1,), _MOST_SEGMENTS, dtype=torch.int32, device=device)
        # A copy from the host waits, so any stream may read it afterwards.
        _NO_LIMIT[device] = torch.tensor([_MOST_SEGMENTS], dtype=torch.int32, device=device)
    return _NO_LIMIT[device]


def _host_offsets(slice_offsets: Tensor) -> list[int]:
    if slice_offsets.is_cpu:
        return list(slice_offsets.tolist())
    if not hasattr(slice_offsets, "tilewright_values"):
        slice_offsets.tilewright_values = slice_offsets.tolist()
    return list(slice_offsets.tilewright_values)


def _lora_shrink(
    x: Tensor,
    weights: Tensor,
    permutation: Tensor,
    seg_indptr: Tensor,
    weight_indices: Tensor,
    lora_ranks: Tensor,
    scalings: Tensor,
    chunk_size: int,
    slices: int,
) -> Tensor:
    out = _product_like(x, _extent("weights", weights, 3, 1), x.dtype)
    batch = LoraBatch(
        permutation, seg_indptr, weight_indices, _every_segment(x), lora_ranks, scalings, chunk_size
    )
    _native.lora_shrink(x, weights, batch, slices, out)
    return out


_register(
    "lora_shrink",
    f"(Tensor x, Tensor weights, {_BATCH}, int chunk_size, int slices) -> Tensor",
    _lora_shrink,
    lambda x, weights, *rest: _product_like(x, weights.shape[1], x.dtype),
)


def lora_shrink(
    x: Tensor,
    weights: Tensor,
    permutation: Tensor,
    seg_indptr: Tensor,
    weight_indices: Tensor,
    lora_ranks: Tensor,
    scalings: Tensor,
    chunk_size: int,
    slices: int,
) -> Tensor:
    """x[T, K] times each row's matrix in weights[slots, S * R, K]. Columns past S times its rank are not set.

    Every segment is run, so spare ones must be empty.
    """
    run = torch.ops.tilewright.lora_shrink if torch.compiler.is_compiling() else _lora_shrink
    return run(x, weights, permutation, seg_indptr, weight_indices, lora_ranks, scalings, chunk_size, slices)


def _lora_expand(
    x: Tensor,
    weights: Tensor,
    permutation: Tensor,
    seg_indptr: Tensor,
    weight_indices: Tensor,
    lora_ranks: Tensor,
    scalings: Tensor,
    chunk_size: int,
    slice_offsets: Tensor,
    out: Tensor,
) -> None:
    batch = LoraBatch(
        permutation, seg_indptr, weight_indices, _every_segment(x), lora_ranks, scalings, chunk_size
    )
    _native.lora_expand(x, weights, batch, _host_offsets(slice_offsets), out)


_register(
    "lora_expand",
    f"(Tensor x, Tensor weights, {_BATCH}, int chunk_size, Tensor slice_offsets, Tensor(a!) out) -> ()",
    _lora_expand,
    lambda *operands: None,
)


def lora_expand(
    x: Tensor,
    weights: Tensor,
    permutation: Tensor,
    seg_indptr: Tensor,
    weight_indices: Tensor,
    lora_ranks: Tensor,
    scalings: Tensor,
    chunk_size: int,
    slice_offsets: Tensor,
    out: Tensor,
) -> None:
    """Adds x[T, S * R] times each row's matrix in weights[slots, N, R], scaled, to out[T, N].

    `slice_offsets` on a GPU are read once, which cannot be in a capture, and must not change afterwards.
    """
    run = torch.ops.tilewright.lora_expand if torch.compiler.is_compiling() else _lora_expand
    run(
        x,
        weights,
        permutation,
        seg_indptr,
        weight_indices,
        lora_ranks,
        scalings,
        chunk_size,
        slice_offsets,
        out,
    )


def _joined_like(nope: Tensor | None, pe: Tensor) -> Tensor:
    width = _extent("a positional part", pe, 3, 2)
    if nope is None:
        return pe.new_empty(pe.shape)
    return _product_like(nope, _extent("a part that is copied", nope, 3, 2) + width, pe.dtype)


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


_register(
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


def _logprobs_like(logits: Tensor, ids: Tensor, top_k: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    rows = _extent("logits", logits, 2, 0)
    if not 0 <= top_k <= logits.shape[1]:
        raise _native.InputError(f"top_k is {top_k}, and the vocabulary has {logits.shape[1]} tokens")
    return (
        logits.new_empty(_extent("ids", ids, 1, 0), dtype=torch.float32),
        _product_like(logits, top_k, torch.float32),
        _product_like(logits, top_k, torch.int32),
        logits.new_empty(rows, dtype=torch.int32),
    )


def _token_logprobs(
    logits: Tensor, temperatures: Tensor, indptr: Tensor, ids: Tensor, top_k: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    results = _logprobs_like(logits, ids, top_k)
    scratch = logits.new_empty(_native.token_logprobs_scratch_bytes(*logits.shape), dtype=torch.int8)
    _native.token_logprobs(logits, temperatures, indptr, ids, *results, scratch)
    return results


_register(
    "token_logprobs",
    "(Tensor logits, Tensor temperatures, Tensor indptr, Tensor ids, int top_k)"
    " -> (Tensor, Tensor, Tensor, Tensor)",
    _token_logprobs,
    lambda logits, temperatures, indptr, ids, top_k: _logprobs_like(logits, ids, top_k),
)


def token_logprobs(
    logits: Tensor, temperatures: Tensor, indptr: Tensor, ids: Tensor, top_k: int = 0
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The log-probabilities of `ids`; those of each row's top k, and their ids; and which rows had a NaN.

    Row m of logits[M, V] asks for `ids[indptr[m] : indptr[m + 1]]`. Both are int32, and both may be empty.
    """
    run = torch.ops.tilewright.token_logprobs if torch.compiler.is_compiling() else _token_logprobs
    requested, top_logprobs, top_ids, had_nan = run(logits, temperatures, indptr, ids, top_k)
    return requested, top_logprobs, top_ids, had_nan

"""The dense products."""

import torch
from torch import Tensor

from tilewright.torch._operands import as_rows, extent, native, product_like
from tilewright.torch._ops import op
from tilewright.torch._quant import quantised_like
from tilewright.torch._schema import Config


def _linear_like(a: Tensor, b: Tensor, out_dtype: torch.dtype, **_: object) -> Tensor:
    return product_like(a, b.shape[0], out_dtype)


@op(_linear_like)
def block_fp8_matmul(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    block_n: int = 128,
    block_k: int = 128,
    out_dtype: torch.dtype = torch.bfloat16,
    *,
    batch_invariant: bool = False,
    dependent_launch: bool = False,
    constant_weights: bool = False,
    config: Config = None,
) -> Tensor:
    """a[..., K] times b[N, K] transposed, each element multiplied by its block's scale."""
    out = product_like(a, extent("b", b, 2, 0), out_dtype)
    native.block_fp8_matmul(
        as_rows(a),
        b,
        as_rows(a_scale),
        b_scale,
        out,
        block_n=block_n,
        block_k=block_k,
        config=config,
        batch_invariant=batch_invariant,
        dependent_launch=dependent_launch,
        constant_weights=constant_weights,
    )
    return out


@op(_linear_like)
def block_int8_matmul(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    block_n: int = 128,
    block_k: int = 128,
    out_dtype: torch.dtype = torch.bfloat16,
    *,
    batch_invariant: bool = False,
    dependent_launch: bool = False,
    constant_weights: bool = False,
    config: Config = None,
) -> Tensor:
    """`block_fp8_matmul` for an `a` and a `b` of int8."""
    out = product_like(a, extent("b", b, 2, 0), out_dtype)
    native.block_int8_matmul(
        as_rows(a),
        b,
        as_rows(a_scale),
        b_scale,
        out,
        block_n=block_n,
        block_k=block_k,
        config=config,
        batch_invariant=batch_invariant,
        dependent_launch=dependent_launch,
        constant_weights=constant_weights,
    )
    return out


@op(_linear_like)
def int8_scaled_matmul(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    bias: Tensor | None = None,
    out_dtype: torch.dtype = torch.bfloat16,
    *,
    config: Config = None,
) -> Tensor:
    """a[..., K] times b[N, K] transposed, times a scale for each row of both, plus a bias of `out_dtype`."""
    out = product_like(a, extent("b", b, 2, 0), out_dtype)
    native.int8_scaled_matmul(as_rows(a), b, as_rows(a_scale), b_scale, out, bias=bias, config=config)
    return out


@op(_linear_like)
def fp8_scaled_matmul(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    bias: Tensor | None = None,
    out_dtype: torch.dtype = torch.bfloat16,
    *,
    config: Config = None,
) -> Tensor:
    """`int8_scaled_matmul` for FP8. Either scale may have one element, for the whole tensor."""
    out = product_like(a, extent("b", b, 2, 0), out_dtype)
    native.fp8_scaled_matmul(as_rows(a), b, as_rows(a_scale), b_scale, out, bias=bias, config=config)
    return out


@op(lambda x, b, **_: _linear_like(x, b, x.dtype))
def block_fp8_linear(
    x: Tensor,
    b: Tensor,
    b_scale: Tensor,
    block_n: int = 128,
    block_k: int = 128,
    *,
    batch_invariant: bool = False,
    dependent_launch: bool = False,
    constant_weights: bool = False,
    config: Config = None,
) -> Tensor:
    """`group_quant` of x[..., K] to the type of `b`, then `block_fp8_matmul`."""
    out = product_like(x, extent("b", b, 2, 0), x.dtype)
    q, scales = quantised_like(x, block_k, b.dtype, 0)
    native.block_fp8_linear(
        as_rows(x),
        b,
        b_scale,
        out,
        q,
        scales,
        block_n=block_n,
        block_k=block_k,
        config=config,
        batch_invariant=batch_invariant,
        dependent_launch=dependent_launch,
        constant_weights=constant_weights,
    )
    return out


@op(lambda a, b, **_: product_like(a, b.shape[1], a.dtype))
def matmul(
    a: Tensor,
    b: Tensor,
    *,
    config: Config = None,
    dependent_launch: bool = False,
    constant_weights: bool = False,
) -> Tensor:
    """a[..., K] times b[K, N]."""
    out = product_like(a, extent("b", b, 2, 1), a.dtype)
    native.matmul(
        as_rows(a),
        b,
        out,
        config=config,
        dependent_launch=dependent_launch,
        constant_weights=constant_weights,
    )
    return out


@op(lambda x, weight, out_dtype, **_: _linear_like(x, weight, out_dtype))
def router_gemm(
    x: Tensor,
    weight: Tensor,
    out_dtype: torch.dtype = torch.float32,
    atomic: bool = False,
    *,
    dependent_launch: bool = False,
    constant_weights: bool = False,
    config: Config = None,
) -> Tensor:
    """x[..., K] times weight[N, K] transposed.

    With `atomic` the last bits differ between runs, so `torch.use_deterministic_algorithms` turns it off.
    """
    atomic = atomic and not torch.are_deterministic_algorithms_enabled()
    out = product_like(x, extent("weight", weight, 2, 0), out_dtype)
    native.router_gemm(
        as_rows(x),
        weight,
        out.zero_() if atomic else out,
        atomic=atomic,
        config=config,
        dependent_launch=dependent_launch,
        constant_weights=constant_weights,
    )
    return out

"""The dense products."""

from collections.abc import Callable

import torch
from torch import Tensor

from tilewright import _native
from tilewright.torch._ops import extent, product_like, register
from tilewright.torch._quant import quantised_like


def _register_block_matmul(name: str) -> Callable[..., Tensor]:
    multiply = getattr(_native, name)

    def run(
        a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, block_n: int, block_k: int, dtype: torch.dtype
    ) -> Tensor:
        out = product_like(a, extent("b", b, 2, 0), dtype)
        multiply(a, b, a_scale, b_scale, out, block_n=block_n, block_k=block_k)
        return out

    register(
        name,
        "(Tensor a, Tensor b, Tensor a_scale, Tensor b_scale, int block_n, int block_k, ScalarType out_dtype)"
        " -> Tensor",
        run,
        lambda a, b, a_scale, b_scale, block_n, block_k, out_dtype: product_like(a, b.shape[0], out_dtype),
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
    out = product_like(a, extent("b", b, 2, 0), out_dtype)
    _native.int8_scaled_matmul(a, b, a_scale, b_scale, out, bias=bias)
    return out


register(
    "int8_scaled_matmul",
    "(Tensor a, Tensor b, Tensor a_scale, Tensor b_scale, Tensor? bias, ScalarType out_dtype) -> Tensor",
    _int8_scaled_matmul,
    lambda a, b, a_scale, b_scale, bias, out_dtype: product_like(a, b.shape[0], out_dtype),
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


def _block_fp8_linear(x: Tensor, b: Tensor, b_scale: Tensor, block_n: int, block_k: int) -> Tensor:
    out = product_like(x, extent("b", b, 2, 0), x.dtype)
    q, scales = quantised_like(x, block_k, b.dtype, 0)
    _native.block_fp8_linear(x, b, b_scale, out, q, scales, block_n=block_n, block_k=block_k)
    return out


register(
    "block_fp8_linear",
    "(Tensor x, Tensor b, Tensor b_scale, int block_n, int block_k) -> Tensor",
    _block_fp8_linear,
    lambda x, b, *rest: product_like(x, b.shape[0], x.dtype),
)


def block_fp8_linear(x: Tensor, b: Tensor, b_scale: Tensor, block_n: int = 128, block_k: int = 128) -> Tensor:
    """`group_quant` of x[..., K] to the type of `b`, then `block_fp8_matmul`."""
    run = torch.ops.tilewright.block_fp8_linear if torch.compiler.is_compiling() else _block_fp8_linear
    return run(x, b, b_scale, block_n, block_k)


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    out = product_like(a, extent("b", b, 2, 1), a.dtype)
    _native.matmul(a, b, out)
    return out


register(
    "matmul", "(Tensor a, Tensor b) -> Tensor", _matmul, lambda a, b: product_like(a, b.shape[1], a.dtype)
)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """a[..., K] times b[K, N]."""
    return (torch.ops.tilewright.matmul if torch.compiler.is_compiling() else _matmul)(a, b)


def _router_gemm(x: Tensor, weight: Tensor, out_dtype: torch.dtype, atomic: bool) -> Tensor:
    out = product_like(x, extent("weight", weight, 2, 0), out_dtype)
    _native.router_gemm(x, weight, out.zero_() if atomic else out, atomic=atomic)
    return out


register(
    "router_gemm",
    "(Tensor x, Tensor weight, ScalarType out_dtype, bool atomic) -> Tensor",
    _router_gemm,
    lambda x, weight, out_dtype, atomic: product_like(x, weight.shape[0], out_dtype),
)


def router_gemm(
    x: Tensor, weight: Tensor, out_dtype: torch.dtype = torch.float32, atomic: bool = False
) -> Tensor:
    """x[..., K] times weight[N, K] transposed. With `atomic`, the last bits differ between runs."""
    run = torch.ops.tilewright.router_gemm if torch.compiler.is_compiling() else _router_gemm
    return run(x, weight, out_dtype, atomic)

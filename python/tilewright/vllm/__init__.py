"""Drop-ins with vLLM's signatures, and `enable`, which gives vLLM our back ends."""

import importlib
import sys

import torch
from torch import Tensor

from tilewright import _engines, sglang
from tilewright import torch as kernels
from tilewright._native import InputError, variable

__all__ = ["enable", "per_token_group_quant_fp8", "w8a8_triton_block_scaled_mm"]


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_batch_invariant() -> bool:
    setting = getattr(sys.modules.get("vllm.envs"), "VLLM_BATCH_INVARIANT", None)
    return bool(int(variable("VLLM_BATCH_INVARIANT") or 0) if setting is None else setting)


def _as_f32(scales: Tensor) -> Tensor:
    """Checkpoints also keep them as E8M0, or in 16 bits."""
    dtype = scales.dtype
    return scales.float() if dtype.is_floating_point and dtype.itemsize < 4 else scales


def w8a8_triton_block_scaled_mm(
    A: Tensor,
    B: Tensor,
    As: Tensor,
    Bs: Tensor,
    block_size: list[int],
    output_dtype: torch.dtype = torch.float16,
) -> Tensor:
    block_n, block_k = _engines.block_sizes(block_size)
    As, Bs = _as_f32(As), _as_f32(Bs)
    if _is_batch_invariant():  # A keyword is slow to pass on, so the usual call has none.
        return kernels.block_fp8_matmul(A, B, As, Bs, block_n, block_k, output_dtype, batch_invariant=True)
    return kernels.block_fp8_matmul(A, B, As, Bs, block_n, block_k, output_dtype)


def per_token_group_quant_fp8(
    x: Tensor,
    group_size: int,
    eps: float = 1e-10,
    dtype: torch.dtype | None = None,
    column_major_scales: bool = False,
    tma_aligned_scales: bool = False,
    out_q: Tensor | None = None,
    use_ue8m0: bool | None = None,
) -> tuple[Tensor, Tensor]:
    _engines.require_quantising(eps, use_ue8m0=use_ue8m0)
    if out_q is not None and out_q.shape != x.shape:
        raise InputError(f"out_q is {tuple(out_q.shape)}, but x is {tuple(x.shape)}")
    dtype = dtype if out_q is None else out_q.dtype
    q, scales = sglang.per_token_group_quant_fp8(
        x,
        group_size,
        dtype=dtype,
        column_major_scales=column_major_scales,
        scale_tma_aligned=tma_aligned_scales,
    )
    return q if out_q is None else out_q.copy_(q), scales


def enable() -> None:
    """Does in this process what `TILEWRIGHT_IN_ENGINES=1` does in all. Call it before the model is built."""
    importlib.import_module("tilewright.vllm._plugin").register()

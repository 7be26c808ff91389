"""Drop-ins with vLLM's signatures, and `enable`, which switches vLLM to the matmul."""

import importlib

import torch
from torch import Tensor

from tilewright import _engines, sglang
from tilewright._native import InputError
from tilewright.sglang import w8a8_block_fp8_matmul_triton as w8a8_triton_block_scaled_mm

__all__ = ["enable", "per_token_group_quant_fp8", "w8a8_triton_block_scaled_mm"]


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
    """Makes vLLM's Triton block FP8 linear layer use our matmul, in this process."""
    module = importlib.import_module("vllm.model_executor.layers.quantization.utils.fp8_utils")
    _engines.require_names(module, "w8a8_triton_block_scaled_mm")
    vars(module)["w8a8_triton_block_scaled_mm"] = w8a8_triton_block_scaled_mm

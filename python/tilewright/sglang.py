"""Drop-ins with SGLang's signatures, and `enable`, which switches SGLang to them."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from tilewright import _engines
from tilewright import torch as kernels
from tilewright._native import InputError

__all__ = [
    "chunked_sgmv_lora_expand_forward",
    "chunked_sgmv_lora_shrink_forward",
    "enable",
    "per_token_group_quant_fp8",
    "w8a8_block_fp8_matmul_triton",
]


def w8a8_block_fp8_matmul_triton(
    A: Tensor,
    B: Tensor,
    As: Tensor,
    Bs: Tensor,
    block_size: list[int],
    output_dtype: torch.dtype = torch.float16,
) -> Tensor:
    block_n, block_k = _engines.block_sizes(block_size)
    return kernels.block_fp8_matmul(A, B, As, Bs, block_n, block_k, output_dtype)


def per_token_group_quant_fp8(
    x: Tensor,
    group_size: int,
    eps: float = 1e-10,
    dtype: torch.dtype | None = None,
    column_major_scales: bool = False,
    scale_tma_aligned: bool = False,
    scale_ue8m0: bool = False,
    fuse_silu_and_mul: bool = False,
    masked_m: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    _engines.require_quantising(
        eps, scale_ue8m0=scale_ue8m0, fuse_silu_and_mul=fuse_silu_and_mul, masked_m=masked_m
    )
    padding = (4 if scale_tma_aligned else 1) if column_major_scales else 0
    return kernels.group_quant(x, group_size, dtype or kernels.fp8_format(x.device), padding)


def _batch(info: Any) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, int]:
    if info.permutation is None or info.max_len is None:
        raise InputError("batch_info has no permutation or max_len, so it is not from the csgmv backend")
    seg_indptr, weight_indices = info.seg_indptr, info.weight_indices
    # A graph must run every segment, since a replay may have more than the capture had.
    if not info.use_cuda_graph and info.num_segments != weight_indices.shape[0]:
        seg_indptr, weight_indices = seg_indptr[: info.num_segments + 1], weight_indices[: info.num_segments]
    return info.permutation, seg_indptr, weight_indices, info.lora_ranks, info.scalings, info.max_len


def chunked_sgmv_lora_shrink_forward(
    x: Tensor, weights: Tensor, batch_info: Any, num_slices: int, split_k: int | None = None
) -> Tensor:
    """`split_k` is a hint for SGLang's own kernel."""
    return kernels.lora_shrink(x, weights, *_batch(batch_info), num_slices)


def chunked_sgmv_lora_expand_forward(
    x: Tensor,
    weights: Tensor,
    batch_info: Any,
    slice_offsets: Tensor,
    max_slice_size: int,
    base_output: Tensor | None,
    slice_offsets_cpu: Tensor | None = None,
) -> Tensor:
    out = x.new_zeros((x.shape[0], weights.shape[1])) if base_output is None else base_output
    offsets = slice_offsets if slice_offsets_cpu is None else slice_offsets_cpu
    kernels.lora_expand(x, weights, *_batch(batch_info), offsets, out)
    return out


def _quantise_or(original: Callable[..., Any], dtype: torch.dtype) -> Callable[..., Any]:
    """SGLang has several functions by this name. Their later parameters differ, so those go by keyword."""
    taken = ("group_size", "column_major_scales", "scale_tma_aligned")

    @functools.wraps(original)
    def quantise(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) in (1, 2) and all(name in taken for name in keywords):
            return per_token_group_quant_fp8(*arguments, **(keywords | {"dtype": dtype}))
        return original(*arguments, **keywords)

    return quantise


def _emptying_spare_segments(prepare: Callable[..., None]) -> Callable[..., None]:
    """Older releases leave an earlier batch's segments after this one's."""

    @functools.wraps(prepare)
    def prepare_lora_batch(self: Any, *arguments: Any, **keywords: Any) -> None:
        prepare(self, *arguments, **keywords)
        info = self.batch_info
        if info.use_cuda_graph:
            info.seg_indptr[info.num_segments + 1 :] = info.seg_indptr[info.num_segments]

    return prepare_lora_batch


def enable() -> None:
    """Makes SGLang's Triton FP8 linear layer and its csgmv LoRA backend use these, in this process."""
    linear: Any = importlib.import_module("sglang.srt.layers.quantization.fp8_utils")
    lora: Any = importlib.import_module("sglang.srt.lora.backend.chunked_backend")
    _engines.require_names(linear, "w8a8_block_fp8_matmul_triton", "per_token_group_quant_fp8", "fp8_dtype")
    _engines.require_names(
        lora, "chunked_sgmv_lora_shrink_forward", "chunked_sgmv_lora_expand_forward", "ChunkedSgmvLoRABackend"
    )
    if linear.w8a8_block_fp8_matmul_triton is w8a8_block_fp8_matmul_triton:
        return
    linear.w8a8_block_fp8_matmul_triton = w8a8_block_fp8_matmul_triton
    linear.per_token_group_quant_fp8 = _quantise_or(linear.per_token_group_quant_fp8, linear.fp8_dtype)
    lora.chunked_sgmv_lora_shrink_forward = chunked_sgmv_lora_shrink_forward
    lora.chunked_sgmv_lora_expand_forward = chunked_sgmv_lora_expand_forward
    backend = lora.ChunkedSgmvLoRABackend
    backend.prepare_lora_batch = _emptying_spare_segments(backend.prepare_lora_batch)

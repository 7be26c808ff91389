"""Drop-ins with SGLang's signatures, and `enable`, which gives SGLang our back ends."""

import importlib
import importlib.util
import sys
from typing import Any

import torch
from torch import Tensor

from tilewright import _engines
from tilewright import torch as kernels
from tilewright._native import InputError, variable

__all__ = [
    "chunked_sgmv_lora_expand_forward",
    "chunked_sgmv_lora_shrink_forward",
    "enable",
    "per_token_group_quant_fp8",
    "w8a8_block_fp8_matmul_triton",
]


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_deterministic() -> bool:
    """SGLang's kernels each go by one of three signs of `--enable-deterministic-inference`."""
    text = variable("SGLANG_ENABLE_DETERMINISTIC_INFERENCE")
    if text and text.lower() in ("1", "true", "yes", "y", "on"):
        return True
    mode: Any = sys.modules.get("sglang.srt.batch_invariant_ops")
    if mode is not None and mode.is_batch_invariant_mode_enabled():
        return True
    settings: Any = sys.modules.get("sglang.srt.runtime_context")
    if settings is None or not hasattr(settings, "get_exec"):
        return False
    context = settings.get_context()
    return bool(
        hasattr(context, "is_config_namespace_published")
        and context.is_config_namespace_published("exec")
        and settings.get_exec().deterministic.enable_deterministic_inference
    )


def w8a8_block_fp8_matmul_triton(
    A: Tensor,
    B: Tensor,
    As: Tensor,
    Bs: Tensor,
    block_size: list[int],
    output_dtype: torch.dtype = torch.float16,
) -> Tensor:
    block_n, block_k = _engines.block_sizes(block_size)
    if _is_deterministic():  # A keyword is slow to pass on, so the usual call has none.
        return kernels.block_fp8_matmul(A, B, As, Bs, block_n, block_k, output_dtype, batch_invariant=True)
    return kernels.block_fp8_matmul(A, B, As, Bs, block_n, block_k, output_dtype)


def _column_padding(column_major_scales: bool, scale_tma_aligned: bool) -> int:
    return (4 if scale_tma_aligned else 1) if column_major_scales else 0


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
    padding = _column_padding(column_major_scales, scale_tma_aligned)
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
    return kernels.lora_shrink(
        x, weights, *_batch(batch_info), num_slices, batch_invariant=_is_deterministic()
    )


def chunked_sgmv_lora_expand_forward(
    x: Tensor,
    weights: Tensor,
    batch_info: Any,
    slice_offsets: Tensor,
    max_slice_size: int,
    base_output: Tensor | None,
    slice_offsets_cpu: Tensor | None = None,
) -> Tensor:
    """`base_output` may be wider than the weights, as for a padded vocabulary."""
    out = x.new_zeros((x.shape[0], weights.shape[1])) if base_output is None else base_output
    offsets = slice_offsets if slice_offsets_cpu is None else slice_offsets_cpu
    covered = out if out.shape[-1] == weights.shape[1] else out[..., : weights.shape[1]]
    kernels.lora_expand(
        x, weights, *_batch(batch_info), offsets, covered, batch_invariant=_is_deterministic()
    )
    return out


def enable() -> None:
    """Does in this process what `TILEWRIGHT_IN_ENGINES=1` does in all. Call it before the model is built.

    A release with no plugins gets the drop-ins instead, in its Triton FP8 linear layer and its csgmv backend.
    """
    has_plugins = importlib.util.find_spec("sglang.srt.plugins") is not None
    importlib.import_module(f"tilewright.sglang.{'_plugin' if has_plugins else '_patches'}").enable()

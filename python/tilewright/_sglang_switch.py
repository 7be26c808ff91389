"""Puts the drop-ins into SGLang, each with SGLang's own function behind it.

A kernel refuses only when it is called. So under `torch.compile` the choice between the two is an op.
"""

import functools
import importlib
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from tilewright import _engines, sglang
from tilewright.torch._operands import product_like
from tilewright.torch._ops import op
from tilewright.torch._quant import quantised_like
from tilewright.torch._schema import AddedTo, BatchInt, HostIntegers

_TABLES = ("permutation", "seg_indptr", "weight_indices", "lora_ranks", "scalings")
# By SGLang's names: the drop-in, or else its own function.
_EITHER: dict[str, Callable[..., Any]] = {}


@op(lambda a, b, dtype, **_: product_like(a, b.shape[0], dtype))
def _sglang_matmul(
    a: Tensor, b: Tensor, a_scale: Tensor, b_scale: Tensor, block_size: Sequence[int], dtype: torch.dtype
) -> Tensor:
    return _EITHER["w8a8_block_fp8_matmul_triton"](a, b, a_scale, b_scale, block_size, dtype)


def _compiled_matmul(
    A: Tensor,
    B: Tensor,
    As: Tensor,
    Bs: Tensor,
    block_size: list[int],
    output_dtype: torch.dtype = torch.float16,
) -> Tensor:
    return _sglang_matmul(A, B, As, Bs, block_size, output_dtype)


@op(quantised_like)
def _sglang_quantise(
    x: Tensor, group_size: int, dtype: torch.dtype, column_padding: int
) -> tuple[Tensor, Tensor]:
    layout = {"column_major_scales": column_padding > 0, "scale_tma_aligned": column_padding > 1}
    q, scales = _EITHER["per_token_group_quant_fp8"](x, group_size, **layout)
    return q, scales


def _batch_info(tables: Sequence[Tensor], chunk_size: int) -> SimpleNamespace:
    info = SimpleNamespace(
        **dict(zip(_TABLES, tables, strict=True)), max_len=chunk_size, use_cuda_graph=False
    )
    info.num_segments = len(info.weight_indices)
    return info


@op(lambda x, weights, **_: product_like(x, weights.shape[1], x.dtype))
def _sglang_shrink(
    x: Tensor, weights: Tensor, tables: Sequence[Tensor], chunk_size: BatchInt, slices: int
) -> Tensor:
    return _EITHER["chunked_sgmv_lora_shrink_forward"](x, weights, _batch_info(tables, chunk_size), slices)


def _compiled_shrink(
    x: Tensor, weights: Tensor, batch_info: Any, num_slices: int, split_k: int | None = None
) -> Tensor:
    *tables, chunk_size = sglang._batch(batch_info)
    return _sglang_shrink(x, weights, tables, chunk_size, num_slices)


@op(lambda **_: None)
def _sglang_expand(
    x: Tensor,
    weights: Tensor,
    tables: Sequence[Tensor],
    chunk_size: BatchInt,
    offsets: Tensor,
    readable_offsets: HostIntegers,
    longest_slice: int,
    out: AddedTo,
) -> None:
    info = _batch_info(tables, chunk_size)
    # Only the releases that have offsets on the CPU have a parameter for them.
    on_cpu = [] if torch.as_tensor(readable_offsets).device == offsets.device else [readable_offsets]
    _EITHER["chunked_sgmv_lora_expand_forward"](x, weights, info, offsets, longest_slice, out, *on_cpu)


def _compiled_expand(
    x: Tensor,
    weights: Tensor,
    batch_info: Any,
    slice_offsets: Tensor,
    max_slice_size: int,
    base_output: Tensor | None,
    slice_offsets_cpu: Tensor | None = None,
) -> Tensor:
    out = x.new_zeros((x.shape[0], weights.shape[1])) if base_output is None else base_output
    *tables, chunk_size = sglang._batch(batch_info)
    readable = slice_offsets if slice_offsets_cpu is None else slice_offsets_cpu
    _sglang_expand(x, weights, tables, chunk_size, slice_offsets, readable, max_slice_size, out)
    return out


def _switch(module: Any, drop_in: Callable[..., Any], compiled: Callable[..., Any]) -> None:
    name = drop_in.__name__
    either = _EITHER[name] = functools.partial(_engines.ours_or_theirs, drop_in, getattr(module, name))

    @functools.wraps(drop_in)
    def switched(*arguments: Any, **keywords: Any) -> Any:
        return (compiled if torch.compiler.is_compiling() else either)(*arguments, **keywords)

    setattr(module, name, switched)


def _switch_quantiser(linear: Any) -> None:
    """SGLang has several functions by this name. Their later parameters differ, so those go by keyword."""
    theirs, dtype = linear.per_token_group_quant_fp8, linear.fp8_dtype
    ours = functools.partial(sglang.per_token_group_quant_fp8, dtype=dtype)
    either = _EITHER["per_token_group_quant_fp8"] = functools.partial(_engines.ours_or_theirs, ours, theirs)
    taken = ("group_size", "column_major_scales", "scale_tma_aligned")

    def compiled(
        x: Tensor, group_size: int, column_major_scales: bool = False, scale_tma_aligned: bool = False
    ) -> tuple[Tensor, Tensor]:
        return _sglang_quantise(
            x, group_size, dtype, sglang._column_padding(column_major_scales, scale_tma_aligned)
        )

    @functools.wraps(theirs)
    def switched(*arguments: Any, **keywords: Any) -> Any:
        if len(arguments) not in (1, 2) or not all(name in taken for name in keywords):
            return theirs(*arguments, **keywords)
        return (compiled if torch.compiler.is_compiling() else either)(*arguments, **keywords)

    linear.per_token_group_quant_fp8 = switched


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
    linear: Any = importlib.import_module("sglang.srt.layers.quantization.fp8_utils")
    lora: Any = importlib.import_module("sglang.srt.lora.backend.chunked_backend")
    _engines.require_names(linear, "w8a8_block_fp8_matmul_triton", "per_token_group_quant_fp8", "fp8_dtype")
    _engines.require_names(
        lora, "chunked_sgmv_lora_shrink_forward", "chunked_sgmv_lora_expand_forward", "ChunkedSgmvLoRABackend"
    )
    if linear.w8a8_block_fp8_matmul_triton.__module__ == sglang.__name__:
        return
    _switch(linear, sglang.w8a8_block_fp8_matmul_triton, _compiled_matmul)
    _switch_quantiser(linear)
    _switch(lora, sglang.chunked_sgmv_lora_shrink_forward, _compiled_shrink)
    _switch(lora, sglang.chunked_sgmv_lora_expand_forward, _compiled_expand)
    backend = lora.ChunkedSgmvLoRABackend
    backend.prepare_lora_batch = _emptying_spare_segments(backend.prepare_lora_batch)

"""LoRA shrink and expand."""

import torch
from torch import Tensor

from tilewright import _native
from tilewright._batch import LoraBatch
from tilewright.torch._ops import extent, product_like, register

_MOST_SEGMENTS = 2**31 - 1
_NO_LIMIT: dict[torch.device, Tensor] = {}
_BATCH = "Tensor permutation, Tensor seg_indptr, Tensor weight_indices, Tensor lora_ranks, Tensor scalings"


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
    out = product_like(x, extent("weights", weights, 3, 1), x.dtype)
    batch = LoraBatch(
        permutation, seg_indptr, weight_indices, _every_segment(x), lora_ranks, scalings, chunk_size
    )
    _native.lora_shrink(x, weights, batch, slices, out)
    return out


register(
    "lora_shrink",
    f"(Tensor x, Tensor weights, {_BATCH}, int chunk_size, int slices) -> Tensor",
    _lora_shrink,
    lambda x, weights, *rest: product_like(x, weights.shape[1], x.dtype),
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


register(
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

"""LoRA shrink and expand."""

import torch
from torch import Tensor

from tilewright._batch import LoraBatch
from tilewright.torch import _host_copy
from tilewright.torch._operands import as_rows, extent, native, product_like
from tilewright.torch._ops import op
from tilewright.torch._schema import AddedTo, BatchInt, Config, HostIntegers


def _shrunk_like(x: Tensor, weights: Tensor, **_: object) -> Tensor:
    return product_like(x, extent("weights", weights, 3, 1), x.dtype)


@op(_shrunk_like)
def lora_shrink(
    x: Tensor,
    weights: Tensor,
    permutation: Tensor,
    seg_indptr: Tensor,
    weight_indices: Tensor,
    lora_ranks: Tensor,
    scalings: Tensor,
    chunk_size: BatchInt,
    slices: int,
    *,
    segment_count: Tensor | None = None,
    batch_invariant: bool = False,
    config: Config = None,
) -> Tensor:
    """x[T, K] times each row's matrix in weights[slots, S * R, K]. Columns past S times its rank are not set.

    With no `segment_count` every segment is run, so spare ones must be empty.
    """
    out = _shrunk_like(x, weights)
    batch = LoraBatch(
        permutation, seg_indptr, weight_indices, segment_count, lora_ranks, scalings, chunk_size
    )
    native.lora_shrink(
        as_rows(x), weights, batch, slices, out, config=config, batch_invariant=batch_invariant
    )
    return out


@op(lambda **_: None)
def lora_expand(
    x: Tensor,
    weights: Tensor,
    permutation: Tensor,
    seg_indptr: Tensor,
    weight_indices: Tensor,
    lora_ranks: Tensor,
    scalings: Tensor,
    chunk_size: BatchInt,
    slice_offsets: HostIntegers,
    out: AddedTo,
    *,
    segment_count: Tensor | None = None,
    batch_invariant: bool = False,
    config: Config = None,
) -> None:
    """Adds x[T, S * R] times each row's matrix in weights[slots, N, R], scaled, to out[T, N].

    The host reads `slice_offsets`, so `torch.compile` puts this in a CUDA graph only if they are a list.
    """
    batch = LoraBatch(
        permutation, seg_indptr, weight_indices, segment_count, lora_ranks, scalings, chunk_size
    )
    offsets = _host_copy.read("slice_offsets", slice_offsets)
    native.lora_expand(
        as_rows(x), weights, batch, offsets, out, config=config, batch_invariant=batch_invariant
    )
    torch.autograd.graph.increment_version(out)

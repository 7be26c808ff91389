from typing import NamedTuple, Protocol


class Array(Protocol):
    """A tensor of PyTorch, NumPy, CuPy or any other library that speaks DLPack."""

    def __dlpack_device__(self) -> tuple[int, int]: ...


class LoraBatch(NamedTuple):
    """Segment s is the rows that `permutation` lists from `seg_indptr[s]` up to `seg_indptr[s + 1]`.

    They use the adapter in slot `weight_indices[s]`. Arrays are int32, but for the float32 `scalings`.
    """

    permutation: Array
    seg_indptr: Array
    weight_indices: Array
    segment_count: Array | None
    """How many segments are in use. With None, all are."""
    lora_ranks: Array
    scalings: Array
    chunk_size: int = 16
    """No segment is longer."""

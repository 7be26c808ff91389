from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from tilewright._batch import Array, LoraBatch

class Error(RuntimeError):
    """The base of Tilewright's exceptions."""

class InputError(Error, ValueError):
    """A wrong argument, config or file."""

class ResourceError(Error):
    """The config needs more shared memory, or another resource, than the device has."""

class PlatformError(Error):
    """A device, driver, tool or file system failed or is missing."""

class CacheMissError(PlatformError):
    """The kernel is in no cache, and TILEWRIGHT_ON_MISS forbids compiling it."""

def grouped_gemm(
    sizes: Array,
    addresses: Array,
    leading_dimensions: Array,
    dtype: str,
    *,
    typical_m: int = 128,
    typical_n: int = 1024,
    typical_k: int = 1024,
    b_is_k_by_n: bool = False,
    config: Mapping[str, int] | None = None,
    batch_invariant: bool = False,
    stream: int | None = None,
) -> None:
    """One matmul for each row of three [G, 3] tables: M, N and K; where a, b and c are; their strides."""

def pack_weights(
    method: str, tensors: Mapping[str, Array], dtype: str, group_size: int, block_n: int, /
) -> dict[str, Any]:
    """For `tilewright.torch.pack_weights`. Its arrays are DLPack capsules of the host's memory."""

def pack_experts(
    method: str,
    w1: Mapping[str, Array],
    w2: Mapping[str, Array],
    dtype: str,
    group_size: int,
    block_n: int,
    /,
) -> dict[str, Any]:
    """Likewise."""

def fused_moe_scratch_bytes(
    w1: Array,
    w2: Array,
    tokens: int,
    top_k: int,
    *,
    w1_scale: Array | None = None,
    w2_scale: Array | None = None,
    block_n: int = 128,
    block_k: int = 128,
) -> int:
    """The length of an int8 `scratch` for `fused_moe` with these weights and up to so many tokens."""

def lora_shrink(
    x: Array,
    weights: Array,
    batch: LoraBatch,
    slices: int,
    out: Array,
    *,
    config: Mapping[str, int] | None = None,
    batch_invariant: bool = False,
    stream: int | None = None,
) -> None:
    """out[T, S * R] = x[T, K] times each row's matrix in weights[slots, S * R, K], transposed."""

def lora_expand(
    x: Array,
    weights: Array,
    batch: LoraBatch,
    slice_offsets: Sequence[int],
    out: Array,
    *,
    config: Mapping[str, int] | None = None,
    batch_invariant: bool = False,
    stream: int | None = None,
) -> None:
    """Adds to each slice of out[T, N] its part of x[T, S * R] times weights[slots, N, R], scaled."""

def decode_attention_scratch_bytes(heads: int, value_size: int) -> int:
    """The length of an int8 scratch that serves any batch."""

def token_logprobs_scratch_bytes(rows: int, vocabulary: int) -> int:
    """The length of the int8 scratch of `token_logprobs`, for any call that is no larger."""

class Operation:
    """See docs/operations.md."""

    name: str
    batch: str
    operands: list[tuple[str, str, list[str], list[str], str, bool, bool, bool]]
    stubs: dict[str, str]
    def function(self) -> Callable[..., None]: ...
    def for_torch(self) -> Callable[..., None]: ...
    def scratch_function(self, place: int, /) -> Callable[..., int]: ...

library: list[Operation]
"""Those whose functions follow from their descriptions."""

for_torch: Any
"""The kernels' functions, without the checks that an op makes needless."""

def load_operations(file: str | PathLike[str], /) -> tuple[str, list[Operation]]:
    """A hash of the library, and what it exports."""

def cache_counters() -> dict[str, int]:
    """compiles, disk_hits, memory_hits and refused_misses, since the process started."""

def preload_kernels(device: str = "auto") -> int:
    """Loads every stored kernel that the device can run, and returns their number."""

def config_directories() -> list[Path]:
    """The folders searched for config files. The last is the package's own."""

def set_config_directories(directories: Sequence[str | PathLike[str]]) -> None:
    """Also forgets the files read so far. An empty list goes back to $TILEWRIGHT_CONFIG_DIR."""

def needs_dispatcher(arguments: tuple[object, ...], keywords: dict[str, object], /) -> bool:
    """Whether something in PyTorch follows a call with these, or one is more than its memory."""

def variable(name: str, /) -> str:
    """Of the environment, or empty. It takes a fraction of the time of `os.environ`."""

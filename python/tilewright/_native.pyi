from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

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

def block_fp8_matmul(
    a: Array,
    b: Array,
    a_scale: Array,
    b_scale: Array,
    out: Array,
    *,
    block_n: int = 128,
    block_k: int = 128,
    config: Mapping[str, int] | None = None,
    batch_invariant: bool = False,
    dependent_launch: bool = False,
    constant_weights: bool = False,
    stream: int | None = None,
) -> None:
    """out[M, N] = a[M, K] times b[N, K] transposed, each element multiplied by its block's scale."""

def block_fp8_linear(
    x: Array,
    b: Array,
    b_scale: Array,
    out: Array,
    q: Array,
    scales: Array,
    *,
    block_n: int = 128,
    block_k: int = 128,
    config: Mapping[str, int] | None = None,
    batch_invariant: bool = False,
    dependent_launch: bool = False,
    constant_weights: bool = False,
    stream: int | None = None,
) -> None:
    """`group_quant`, then `block_fp8_matmul`. `q` and `scales` are scratch."""

def block_int8_matmul(
    a: Array,
    b: Array,
    a_scale: Array,
    b_scale: Array,
    out: Array,
    *,
    block_n: int = 128,
    block_k: int = 128,
    config: Mapping[str, int] | None = None,
    batch_invariant: bool = False,
    dependent_launch: bool = False,
    constant_weights: bool = False,
    stream: int | None = None,
) -> None:
    """`block_fp8_matmul` for an `a` and a `b` of int8."""

def int8_scaled_matmul(
    a: Array,
    b: Array,
    a_scale: Array,
    b_scale: Array,
    out: Array,
    *,
    bias: Array | None = None,
    config: Mapping[str, int] | None = None,
    stream: int | None = None,
) -> None:
    """out[m, n] = (a[M, K] times b[N, K] transposed, summed in int32) * a_scale[m] * b_scale[n] + bias[n]."""

def token_quant(
    x: Array, q: Array, scales: Array, *, config: Mapping[str, int] | None = None, stream: int | None = None
) -> None:
    """Quantises each row of x[M, K] into q[M, K] (int8 or FP8) and scales[M, 1]."""

def router_gemm(
    x: Array,
    weight: Array,
    out: Array,
    *,
    atomic: bool = False,
    config: Mapping[str, int] | None = None,
    stream: int | None = None,
) -> None:
    """out[M, N] = x[M, K] times weight[N, K] transposed. With `atomic`, it is added to a zeroed `out`."""

def matmul(
    a: Array, b: Array, out: Array, *, config: Mapping[str, int] | None = None, stream: int | None = None
) -> None:
    """out[M, N] = a[M, K] times b[K, N], both float16 or both bfloat16."""

def group_quant(
    x: Array,
    q: Array,
    scales: Array,
    *,
    group_size: int = 128,
    config: Mapping[str, int] | None = None,
    stream: int | None = None,
) -> None:
    """Quantises x[M, K] into q[M, K] (FP8 or int8) and scales[M, K / group_size]."""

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

def fused_moe(
    x: Array,
    w1: Array,
    w2: Array,
    experts: Array,
    weights: Array,
    out: Array,
    scratch: Array,
    *,
    w1_scale: Array | None = None,
    w2_scale: Array | None = None,
    block_n: int = 128,
    block_k: int = 128,
    activation: str = "silu",
    routed_scaling: float = 1.0,
    config: Mapping[str, int] | None = None,
    stream: int | None = None,
) -> None:
    """out[T, H] = x[T, H] through the gated MLPs that experts[T, k] names, summed with weights[T, k]."""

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

def decode_attention(
    q: Array,
    k: Array,
    v: Array,
    kv_indptr: Array,
    kv_indices: Array,
    out: Array,
    scratch: Array,
    *,
    scale: float | None = None,
    logit_cap: float = 0.0,
    config: Mapping[str, int] | None = None,
    stream: int | None = None,
) -> None:
    """out[B, H, Dv] from q[B, H, Dk], and each request's slots of k[S, Hkv, Dk] and v[S, Hkv, Dv]."""

def decode_attention_scratch_bytes(heads: int, value_size: int) -> int:
    """The length of an int8 scratch that serves any batch."""

def rope_concat(
    positions: Array,
    cos_sin: Array,
    q_nope: Array | None,
    q_pe: Array,
    k_nope: Array | None,
    k_pe: Array,
    q_out: Array,
    k_out: Array,
    *,
    interleaved: bool = False,
    config: Mapping[str, int] | None = None,
    stream: int | None = None,
) -> None:
    """For q and k, out[T, H, D + R] = nope[T, H, D], then pe[T, H or 1, R] rotated by cos_sin[positions]."""

def token_logprobs_scratch_bytes(rows: int, vocabulary: int) -> int:
    """The length of the int8 scratch of `token_logprobs`, for any call that is no larger."""

def token_logprobs(
    logits: Array,
    temperatures: Array,
    indptr: Array,
    ids: Array,
    requested: Array,
    top_logprobs: Array,
    top_ids: Array,
    had_nan: Array,
    scratch: Array,
    *,
    config: Mapping[str, int] | None = None,
    stream: int | None = None,
) -> None:
    """The log-softmax of logits[M, V] / temperatures[M], at ids[indptr[m] : indptr[m + 1]] and the top k."""

class Operation:
    """A user's operation. See docs/operations.md."""

    @property
    def name(self) -> str: ...
    @property
    def summary(self) -> str: ...
    @property
    def options(self) -> dict[str, int | bool | float]:
        """With their usual values."""

    @property
    def _batch(self) -> str: ...
    @property
    def _operands(self) -> list[tuple[str, str, list[str], list[str], str]]: ...
    def __call__(
        self,
        *operands: Array,
        config: Mapping[str, int] | None = None,
        stream: int | None = None,
        **options: float,
    ) -> None:
        """Takes all the operands, in the order of its description."""

    _for_torch = __call__

    def scratch_bytes(self, *others: Array, **options: float) -> list[int]:
        """The size of each scratch operand, for a call with these others."""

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

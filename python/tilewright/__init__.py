"""Tilewright's kernels for any array that speaks DLPack, and its tuner. See docs/python.md."""

from typing import Any

from tilewright import _library
from tilewright._batch import LoraBatch
from tilewright._command import prebuild, tune
from tilewright._library import *  # noqa: F403
from tilewright._load import load
from tilewright._native import (
    CacheMissError,
    Error,
    InputError,
    PlatformError,
    ResourceError,
    cache_counters,
    config_directories,
    decode_attention_scratch_bytes,
    fused_moe_scratch_bytes,
    grouped_gemm,
    lora_expand,
    lora_shrink,
    preload_kernels,
    set_config_directories,
    token_logprobs_scratch_bytes,
)

__all__ = [
    "CacheMissError",
    "Error",
    "InputError",
    "LoraBatch",
    "PlatformError",
    "ResourceError",
    "cache_counters",
    "config_directories",
    "decode_attention_scratch_bytes",
    "fused_moe_scratch_bytes",
    "grouped_gemm",
    "load",
    "lora_expand",
    "lora_shrink",
    "prebuild",
    "preload_kernels",
    "set_config_directories",
    "token_logprobs_scratch_bytes",
    "tune",
]
__all__ += _library.__all__

_IN_CHECKOUT = False
if _IN_CHECKOUT:  # For mypy there, where `_library` has no stub yet.

    def __getattr__(name: str) -> Any: ...

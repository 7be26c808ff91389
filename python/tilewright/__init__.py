"""Tilewright's kernels for any array that speaks DLPack, and its tuner. See docs/python.md."""

from tilewright._batch import LoraBatch
from tilewright._command import prebuild, tune
from tilewright._native import (
    CacheMissError,
    Error,
    InputError,
    PlatformError,
    ResourceError,
    block_fp8_linear,
    block_fp8_matmul,
    cache_counters,
    config_directories,
    decode_attention,
    decode_attention_scratch_size,
    group_quant,
    grouped_gemm,
    lora_expand,
    lora_shrink,
    matmul,
    preload_kernels,
    set_config_directories,
)

__all__ = [
    "CacheMissError",
    "Error",
    "InputError",
    "LoraBatch",
    "PlatformError",
    "ResourceError",
    "block_fp8_linear",
    "block_fp8_matmul",
    "cache_counters",
    "config_directories",
    "decode_attention",
    "decode_attention_scratch_size",
    "group_quant",
    "grouped_gemm",
    "lora_expand",
    "lora_shrink",
    "matmul",
    "prebuild",
    "preload_kernels",
    "set_config_directories",
    "tune",
]

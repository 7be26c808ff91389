"""What the 8-bit matmuls share: operands with scales by blocks, and SGLang's Triton kernels for them."""

import functools
import itertools
import logging
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import torch

from harness.case import Operands, Setup, Size, Variants
from harness.checking import Expected, within
from tilewright_tuner.engine import LOCATIONS
from tilewright_tuner.engine_files import generation, load_module
from tilewright_tuner.subject import dequantised

BLOCK = 128
HOST_FUNCTIONS = {"fp8": "w8a8_block_fp8_matmul_triton", "int8": "w8a8_block_int8_matmul"}
TALL_TILES_AND_WARPS = ((64, 32, 4), (64, 64, 4), (64, 128, 4), (128, 64, 4), (128, 128, 8))
INT8_WEIGHTS = {
    "DeepSeek-V3 gate_up": (4608, 7168),
    "DeepSeek-V3 o_proj": (7168, 2048),
    "Llama-3-8B down": (4096, 14336),
}


def operands(setup: Setup, size: Size, dtype: torch.dtype) -> Operands:
    """out = (a * a_scale) @ (b * b_scale).T"""
    m, n, k, _ = size
    spread, low, high = (40, 0.001, 0.01) if dtype == torch.int8 else (1, 0.25, 1.0)
    return Operands(
        a=setup.normal(m, k, dtype=dtype, scale=spread),
        b=setup.normal(n, k, dtype=dtype, scale=spread),
        a_scale=setup.uniform(m, math.ceil(k / BLOCK), low=low, high=high),
        b_scale=setup.uniform(math.ceil(n / BLOCK), math.ceil(k / BLOCK), low=low, high=high),
        out=setup.empty(m, n),
    )


def reference(o: Operands) -> Expected:
    a, b = dequantised(o.a, o.a_scale, 1, BLOCK), dequantised(o.b, o.b_scale, BLOCK, BLOCK)
    # Rounding to bf16 costs up to 2^-8 of a value. FP8 tensor cores also drop low bits of their partial sums.
    return [within(a @ b.T, 2**-7)]


class Tile(NamedTuple):
    block_m: int
    block_n: int
    warps: int
    group_m: int
    stages: int
    swap_operands: bool = False
    split_k: int = 1

    def __str__(self) -> str:
        name = (
            f"{self.block_m}x{self.block_n}, group {self.group_m}, {self.warps} warps, {self.stages} stages"
        )
        return name + ", swapped" * self.swap_operands + f", split {self.split_k}" * (self.split_k > 1)

    def config(self) -> dict[str, int]:
        config = {"BLOCK_SIZE_M": self.block_m, "BLOCK_SIZE_N": self.block_n, "BLOCK_SIZE_K": BLOCK}
        config |= {"GROUP_SIZE_M": self.group_m, "num_warps": self.warps, "num_stages": self.stages}
        # The plain kernel rejects these keys, whatever their values.
        if self.swap_operands or self.split_k > 1:
            config |= {"SWAP_AB": self.swap_operands, "SPLIT_K": self.split_k}
        return config


@functools.cache
def _load(package: Path, kind: str) -> tuple[dict[str, Any], object]:
    """The file's globals, and its function that reads the shipped configs."""
    module = load_module(package, HOST_FUNCTIONS[kind], LOCATIONS["sglang"])
    # It warns of each shape for which it ships no config.
    logging.getLogger(module.__name__).setLevel(logging.ERROR)
    return vars(module), getattr(module, f"get_w8a8_block_{kind}_configs")


def run_sglang(package: Path, tile: Tile | None, o: Operands) -> torch.Tensor:
    """Its own host function. With no `tile`, it takes the one from its shipped file, or else its default."""
    kind = "int8" if o.a.dtype == torch.int8 else "fp8"
    module, shipped = _load(package, kind)
    has_second_kernel = "_w8a8_block_fp8_matmul_hopper" in module and generation() == 9
    if tile is not None and "SPLIT_K" in tile.config() and not has_second_kernel:
        raise ImportError("it needs a Hopper GPU, and a release with the second kernel")
    module[f"get_w8a8_block_{kind}_configs"] = shipped if tile is None else lambda *_: {1: tile.config()}
    return module[HOST_FUNCTIONS[kind]](o.a, o.b, o.a_scale, o.b_scale, [BLOCK] * 2, o.out.dtype)


def sglang_variants(package: Path, tiles: Iterable[Tile | None]) -> Variants:
    return {str(tile or "stock"): functools.partial(run_sglang, package, tile) for tile in tiles}


def short_heights(m: int) -> tuple[int, ...]:
    return (16, 64) if m <= 16 else (16, 32, 64)


def int8_sizes(setup: Setup) -> list[Size]:
    if setup.rehearsal:
        return [Size(24, 128, 256)]
    return [Size(m, n, k, layer) for layer, (n, k) in INT8_WEIGHTS.items() for m in (1, 32, 256, 4096)]


def int8_peers(setup: Setup, m: int) -> dict[str, Variants]:
    """The tiles that win in SGLang's Hopper files, with as many of the other knobs as compile quickly."""
    if m <= 64:
        short = itertools.product(short_heights(m), (32, 64, 128), (3, 5))
        tiles = [Tile(block_m, block_n, 4, 1, stages) for block_m, block_n, stages in short]
    else:
        tiles = [Tile(*tile, *rest) for tile in TALL_TILES_AND_WARPS for rest in ((32, 2), (32, 4), (1, 3))]
    return {name: sglang_variants(package, [None, *tiles]) for name, package in setup.sglang.items()}

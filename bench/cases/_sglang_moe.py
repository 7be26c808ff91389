"""SGLang's Triton MoE layer, put together from its files.

Its Triton quantisers are far slower than the CUDA ones that it serves with, so ours stand in for those.
"""

import functools
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
import triton
import triton.language as tl

import tilewright
from cases._sglang_alignment import align
from harness.case import Operands
from tilewright_tuner.engine_files import load_module

GROUP = 128


def is_by_blocks(o: Operands) -> bool:
    return o.w1_scale is not None and o.w1_scale.dim() == 3


@dataclass(frozen=True)
class Tile:
    columns: int
    stages: int
    warps: int = 4
    uses_tma: bool = False
    step: int = GROUP

    def __str__(self) -> str:
        return f"{self.columns}x{self.step}/{self.warps}w/{self.stages}s{'/TMA' if self.uses_tma else ''}"

    def config(self, rows: int) -> dict[str, int]:
        sizes = {"BLOCK_SIZE_M": rows, "BLOCK_SIZE_N": self.columns, "BLOCK_SIZE_K": self.step}
        return sizes | {"GROUP_SIZE_M": 1, "num_warps": self.warps, "num_stages": self.stages}


def tiles(tokens: int, top_k: int, experts: int, weight_bytes: int) -> list[tuple[int, Tile, Tile]]:
    """Every pair of a few tiles for each product. They include the entries of SGLang's H200 files."""
    step = GROUP // weight_bytes
    downs = [Tile(128, 2, uses_tma=True), Tile(128, 3, step=step), Tile(64, 2)]
    if tokens * top_k <= 16 * experts:
        ups = [Tile(64, 5), Tile(128, 4), Tile(32, 5) if tokens == 1 else Tile(64, 3)]
        heights = [32] if tokens * top_k == 16 * experts else []
        return [(16, up, down) for up in ups for down in downs] + [
            (rows, ups[1], down) for rows in heights for down in downs
        ]
    short = [Tile(128, 4, step=step), Tile(128, 3, uses_tma=True, step=step)]
    tall = [Tile(128, 4, 8, step=step), Tile(256, 4, 8, step=step)]
    return [(64, up, down) for up in short for down in [*downs, Tile(128, 3, uses_tma=True, step=step)]] + [
        (128, up, down) for up in tall for down in (Tile(128, 3, 8, step=step), Tile(128, 2, 8, True, step))
    ]


def _quantised(x: torch.Tensor, dtype: torch.dtype, group: int | None) -> tuple[torch.Tensor, torch.Tensor]:
    q = torch.empty_like(x, dtype=dtype)
    scales = x.new_empty((len(x), x.shape[1] // group if group else 1), dtype=torch.float32)
    if group:
        tilewright.group_quant(x, q, scales, group_size=group)
    else:
        tilewright.token_quant(x, q, scales)
    return q, scales


def _never_reached(x: Any) -> Any:
    return x


@functools.cache
def _kernels(package: Path) -> ModuleType:
    on_gpu = torch.cuda.is_available()
    # Triton looks at every function that a kernel names, even in a branch that is not compiled.
    unused = triton.jit(_never_reached)
    provided = {
        "is_arch_support_pdl": lambda: on_gpu,
        "is_sm90_supported": lambda: on_gpu,
        "get_moe_padding_size": lambda uses_aiter: 0,
        "envs": SimpleNamespace(SGLANG_USE_AITER=SimpleNamespace(get=lambda: False)),
        "silu_approx_f32": unused,
        "ue8m0_to_fp32": unused,
        "sglang_per_token_group_quant_fp8": lambda x, group: _quantised(x, torch.float8_e4m3fn, group),
        "sglang_per_token_group_quant_int8": lambda x, group: _quantised(x, torch.int8, group),
        "per_token_quant_int8": lambda x: _quantised(x, torch.int8, None),
    }
    return load_module(
        package, "act_and_mul_triton", ["kernels/ops/moe/fused_moe_triton_kernels.py"], provided
    )


def run_layer(package: Path, rows: int, up: Tile, down: Tile, o: Operands) -> None:
    kernels, x, experts = _kernels(package), o.x, o.experts
    (tokens, top_k), (count, hidden, n) = experts.shape, o.w2.shape
    alignment = align(package, experts, rows, count)
    total = tokens * top_k + (min(tokens * top_k, count + 1) * (rows - 1) if down.uses_tma else 0)
    gate_up, activated = x.new_empty(total, 2 * n), x.new_empty(total, n)
    products = x.new_empty(tokens, top_k, hidden)

    def multiply(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, is_down: bool, **tma: bool) -> None:
        scale = o.w2_scale if is_down else o.w1_scale
        kernels.invoke_fused_moe_kernel(
            *(a, b, None, c, None, scale, None, o.weights, experts, *alignment),
            mul_routed_weight=is_down,
            top_k=1 if is_down else top_k,
            config=(down if is_down else up).config(rows),
            compute_type=tl.bfloat16 if x.dtype == torch.bfloat16 else tl.float16,
            use_fp8_w8a8=b.dtype == torch.float8_e4m3fn,
            use_int8_w8a8=b.dtype == torch.int8,
            use_int8_w8a16=False,
            use_int4_w4a16=False,
            per_channel_quant=scale is not None and not is_by_blocks(o),
            block_shape=[GROUP, GROUP] if is_by_blocks(o) else None,
            filter_expert=False,
            **tma,
        )

    multiply(x, o.w1, gate_up, False, c_sorted=down.uses_tma, b_use_tma=up.uses_tma)
    kernels.act_and_mul_triton(gate_up, activated, up.config(rows))
    multiply(activated, o.w2, products, True, a_use_tma=down.uses_tma, b_use_tma=down.uses_tma)
    kernels.moe_sum_reduce_triton(products, o.out, 1.0)

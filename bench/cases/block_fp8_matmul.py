"""The block FP8 matmul, beside SGLang's Triton kernels, cuBLAS and DeepGEMM."""

import functools
import itertools
import math
from collections.abc import Sequence

import torch

import tilewright
from cases import _block_matmul as block
from cases._block_matmul import Tile
from harness.case import Benchmark, Case, Comparison, Launcher, Operands, Setup, Size, Variants, calling

# (N, K) of DeepSeek-V3's weights under tensor parallelism.
TUNED = (
    (7168, 256),
    (7168, 2048),
    (7168, 2304),
    (4608, 7168),
    (1536, 7168),
    (576, 7168),
    (3072, 1536),
    (4096, 512),
)
# Of Qwen3 and Llama layers, whole or split, for which no config file is shipped.
UNTUNED = ((6144, 4096), (4096, 14336), (1280, 8192), (12800, 5120), (5120, 2048))
COMPARISONS = (
    Comparison("vs tuned Triton", ["SGLang * stock", "SGLang * tuned"]),
    Comparison("vs Triton with split-K", ["SGLang * stock", "SGLang * tuned", "SGLang * split-K"]),
    Comparison("vs DeepGEMM", ["DeepGEMM"]),
    Comparison("vs the better of DeepGEMM and cuBLAS", ["DeepGEMM", "cuBLAS"]),
    Comparison("vs our column-major", ["Ours column-major"]),
    Comparison("vs DeepGEMM, both dependent", ["DeepGEMM dependent"], subject="Ours dependent"),
)


def _pad_rows_to_16_bytes(scales: torch.Tensor) -> torch.Tensor:
    rows, columns = scales.shape
    padded = scales.new_zeros(rows, 4 * math.ceil(columns / 4))
    padded[:, :columns] = scales
    return padded


def _operands(setup: Setup, size: Size) -> Operands:
    """With the same scales in each layout that a contender needs."""
    o = block.operands(setup, size, torch.float8_e4m3fn)
    o.a_scale_for_tma = _pad_rows_to_16_bytes(o.a_scale.T).T[: size.m]
    # The only strides that PyTorch passes on to cuBLAS.
    o.a_scale_for_cublas = o.a_scale.new_empty(o.a_scale.T.shape).T.copy_(o.a_scale)
    o.b_scale_for_cublas = _pad_rows_to_16_bytes(o.b_scale).T
    return o


def _cublas(o: Operands) -> None:
    scaling = torch.nn.functional.ScalingType
    # The operator behind `functional.scaled_mm`, which has no `out`.
    torch.ops.aten._scaled_mm_v2.out(
        o.a,
        o.b.T,
        scale_a=[o.a_scale_for_cublas],
        recipe_a=[scaling.BlockWise1x128.value],
        swizzle_a=[],
        scale_b=[o.b_scale_for_cublas],
        recipe_b=[scaling.BlockWise128x128.value],
        swizzle_b=[],
        bias=None,
        out_dtype=o.out.dtype,
        out=o.out,
    )


def _deepgemm(o: Operands, dependent: bool = False) -> None:
    import deep_gemm

    # Releases without the switch have no dependent launch.
    if dependent or hasattr(deep_gemm, "set_pdl"):
        deep_gemm.set_pdl(dependent)
    # Constant N and K are DeepGEMM's default, but not that of SGLang's build of it.
    deep_gemm.fp8_gemm_nt((o.a, o.a_scale_for_tma), (o.b, o.b_scale), o.out, compiled_dims="nk")


EXTRAS: dict[str, Launcher] = {
    "Ours column-major": lambda o: tilewright.block_fp8_matmul(o.a, o.b, o.a_scale_for_tma, o.b_scale, o.out),
    "Ours dependent": calling(tilewright.block_fp8_matmul, dependent_launch=True, constant_weights=True),
    "DeepGEMM dependent": functools.partial(_deepgemm, dependent=True),
}


def _likely_tiles(m: int) -> list[Tile]:
    """The part of SGLang's own search space where its shipped Hopper files have most of their winners."""
    if m > 64:
        tall = itertools.product(block.TALL_TILES_AND_WARPS, (1, 16, 64), (2, 3, 4, 5))
        return [Tile(*tile, group_m, stages) for tile, group_m, stages in tall]
    # With so few row tiles the group size hardly matters.
    short = itertools.product(block.short_heights(m), (32, 64, 128), (4, 8), (1,), (2, 3, 4, 5))
    return [tile for tile in itertools.starmap(Tile, short) if tile.warps == 4 or tile.block_n >= 64]


def _split_k_tiles(size: Size) -> list[Tile]:
    """For SGLang's second Hopper kernel, which can swap the operands and split K."""
    if size.m > 256:  # There are enough output tiles to fill the GPU.
        return []
    height = 16 if size.m <= 16 else 64
    tiles = ((height, 64, True), (height, 128, True), (64, 32, False), (64, 64, False))
    return [
        Tile(block_m, block_n, 4, 1, stages, swapped, parts)
        for (block_m, block_n, swapped), parts, stages in itertools.product(tiles, (1, 2, 4, 8, 16), (3, 5))
        if (swapped or parts > 1) and parts <= math.ceil(size.k / block.BLOCK)
    ]


def _case(setup: Setup, size: Size, groups: Sequence[str] = (), with_sglang: bool = True) -> Case:
    peers: dict[str, Launcher | Variants] = {"cuBLAS": _cublas, "DeepGEMM": _deepgemm}
    for name, package in setup.sglang.items() if with_sglang else ():
        peers[f"{name} stock"] = functools.partial(block.run_sglang, package, None)
        peers[f"{name} tuned"] = block.sglang_variants(package, _likely_tiles(size.m))
        peers[f"{name} split-K"] = block.sglang_variants(package, _split_k_tiles(size))
    return Case(
        title=str(size),
        work=size.work(1),
        size=size,
        groups=groups,
        make_operands=lambda: _operands(setup, size),
        reference=block.reference,
        ours=tilewright.block_fp8_matmul,
        peers=peers,
        extras=EXTRAS,
    )


def benchmark(setup: Setup) -> Benchmark:
    if setup.sizes or setup.rehearsal:
        return Benchmark(
            [_case(setup, size) for size in setup.sizes or [Size(3, 192, 256)]], None, COMPARISONS
        )
    cases = []
    for (n, k), m in itertools.product(TUNED, (1, 16, 64, 256, 1024, 4096)):
        batch = ["Tuned, M <= 16"] if m <= 16 else ["Tuned, M >= 256"] if m >= 256 else []
        cases.append(_case(setup, Size(m, n, k, "tuned"), ["Tuned", *batch, f"N={n}, K={k}"]))
    for (n, k), m in itertools.product(UNTUNED, (3, 100, 777, 8192)):
        cases.append(_case(setup, Size(m, n, k, "untuned"), ["No config file"], with_sglang=False))
    return Benchmark(cases, None, COMPARISONS)

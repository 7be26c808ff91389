"""What the two INT8 matmuls' sections share: sizes, operands, and SGLang's Triton kernel."""

import functools
import itertools
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import TypeVar

import torch

from fp8.cases import SCALE_BLOCK
from fp8.triton_configs import Config
from harness import floor, sglang_files
from harness.checking import Expected, within
from serve.section import Case, Launcher, Outputs, Setup

HOST_FUNCTION = "w8a8_block_int8_matmul"
LOCATIONS = (
    "kernels/ops/gemm/int8_kernel.py",
    "kernels/ops/quantization/int8_kernel.py",
    "srt/layers/quantization/int8_kernel.py",
)
WEIGHTS = {
    "DeepSeek-V3 gate_up": (4608, 7168),
    "DeepSeek-V3 o_proj": (7168, 2048),
    "Llama-3-8B down": (4096, 14336),
}
BATCH_SIZES = (1, 32, 256, 4096)


@dataclass(frozen=True)
class Operands:
    a: torch.Tensor
    b: torch.Tensor
    a_scale: torch.Tensor
    b_scale: torch.Tensor
    out: torch.Tensor


AnyOperands = TypeVar("AnyOperands", bound=Operands)


@dataclass(frozen=True)
class Size:
    layer: str
    m: int
    n: int
    k: int

    def operands(self, setup: Setup) -> Operands:
        groups = self.k // SCALE_BLOCK
        return Operands(
            setup.normal(self.m, self.k, dtype=torch.int8, scale=40),
            setup.normal(self.n, self.k, dtype=torch.int8, scale=40),
            setup.empty(self.m, groups, dtype=torch.float32).uniform_(0.001, 0.01),
            setup.empty(self.n // SCALE_BLOCK, groups, dtype=torch.float32).uniform_(0.001, 0.01),
            setup.empty(self.m, self.n),
        )


def sizes(setup: Setup) -> list[Size]:
    if setup.rehearsal:
        return [Size("tiny", 24, 128, 256)]
    return [Size(layer, m, n, k) for layer, (n, k) in WEIGHTS.items() for m in BATCH_SIZES]


def reference(o: Operands) -> Expected:
    left = o.a * o.a_scale.repeat_interleave(SCALE_BLOCK, 1)
    right = o.b * o.b_scale.repeat_interleave(SCALE_BLOCK, 0).repeat_interleave(SCALE_BLOCK, 1)
    return [within(left @ right.T, 2**-7)]


def _likely_configs(m: int) -> list[Config]:
    """The tiles that win in SGLang's Hopper files, with as many of the other knobs as compile quickly."""
    if m <= 64:
        short = itertools.product((16, 64) if m <= 16 else (16, 32, 64), (32, 64, 128), (3, 5))
        return [Config(block_m, block_n, 1, 4, stages) for block_m, block_n, stages in short]
    tiles = ((64, 32, 4), (64, 64, 4), (64, 128, 4), (128, 64, 4), (128, 128, 8))
    tall = itertools.product(tiles, ((32, 2), (32, 4), (1, 3)))
    return [
        Config(block_m, block_n, group, warps, stages) for (block_m, block_n, warps), (group, stages) in tall
    ]


@functools.cache
def _load(setup: Setup, config: Config | None) -> ModuleType:
    """With no `config`, SGLang takes the one from its shipped file, or else its default."""
    device = {"get_device_name": lambda: "CPU"} if setup.rehearsal else None
    module = sglang_files.load_module(
        sglang_files.find_package(setup.sglang[0]), HOST_FUNCTION, LOCATIONS, device
    )
    logging.getLogger(module.__name__).setLevel(logging.ERROR)
    if config is not None:
        vars(module)["get_w8a8_block_int8_configs"] = lambda *_: {1: config.to_sglang()}
    return module


def _launch(setup: Setup, config: Config | None, o: Operands) -> Outputs:
    multiply = getattr(_load(setup, config), HOST_FUNCTION)
    return [multiply(o.a, o.b, o.a_scale, o.b_scale, [SCALE_BLOCK] * 2, o.out.dtype)]


def triton_variants(setup: Setup, m: int) -> dict[str, Launcher[Operands]]:
    configs: dict[str, Config | None] = {"stock": None}
    for c in _likely_configs(m):
        configs[f"{c.block_m}x{c.block_n}, group {c.group_m}, {c.warps} warps, {c.stages} stages"] = c
    return {name: functools.partial(_launch, setup, config) for name, config in configs.items()}


def case(
    size: Size,
    make_operands: Callable[[], AnyOperands],
    ours: Callable[[AnyOperands, Mapping[str, int] | None], None],
    peers: Mapping[str, Mapping[str, Launcher[AnyOperands]]],
) -> Case[AnyOperands]:
    m, n, k = size.m, size.n, size.k
    return Case(
        title=f"{size.layer}, {m} x {n} x {k}",
        make_operands=make_operands,
        outputs=lambda o: [o.out],
        reference=reference,
        ours=ours,
        peers=peers,
        bytes_moved=(m + n) * k + 2 * m * n,
        operations=2 * m * n * k,
        operations_per_microsecond=floor.OPERATIONS_PER_MICROSECOND_8_BIT,
    )

"""DeepSeek-V3's router, beside torch.compile, which calls cuBLAS and writes only bf16."""

from dataclasses import dataclass

import torch

import tilewright
from harness.checking import within
from serve.section import AGAINST_TORCH_COMPILE, Case, Section, Setup


@dataclass(frozen=True)
class Operands:
    x: torch.Tensor
    weight: torch.Tensor
    out: torch.Tensor


def _logits(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return x @ weight.T


def _case(setup: Setup, m: int, n: int, k: int) -> Case[Operands]:
    return Case(
        title=f"DeepSeek-V3, {m} x {n} x {k}",
        make_operands=lambda: Operands(
            setup.normal(m, k), setup.normal(n, k), setup.empty(m, n, dtype=torch.float32)
        ),
        outputs=lambda o: [o.out],
        reference=lambda o: [within(_logits(o.x.float(), o.weight.float()), 2**-6)],
        ours=lambda o, config: tilewright.router_gemm(o.x, o.weight, o.out, config=config),
        configs=[{"BLOCK_SIZE_N": 32, "num_warps": 4}, {"BLOCK_SIZE_N": 64, "num_warps": 4}, {"split_k": 7}],
        peers={"torch.compile": {"": lambda o: [setup.compiled(_logits)(o.x, o.weight)]}},
        bytes_moved=2 * (m + n) * k + 4 * m * n,
        operations=2 * m * n * k,
    )


def section(setup: Setup) -> Section:
    sizes = [(3, 16, 256)] if setup.rehearsal else [(m, 256, 7168) for m in (1, 16, 64, 128, 256)]
    return Section([_case(setup, *size) for size in sizes], AGAINST_TORCH_COMPILE)

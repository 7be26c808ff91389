"""DeepSeek-V3's router, beside torch.compile, which calls cuBLAS and writes only bf16."""

import torch

import tilewright
from harness.case import AGAINST_TORCH_COMPILE, Benchmark, Case, Operands, Setup, Size
from harness.checking import within


def _logits(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return x @ weight.T


def _case(setup: Setup, m: int, n: int, k: int) -> Case:
    size = Size(m, n, k, "DeepSeek-V3")
    return Case(
        title=str(size),
        work=size.work(2, out_bytes=4),
        size=size,
        make_operands=lambda: Operands(
            x=setup.normal(m, k), weight=setup.normal(n, k), out=setup.empty(m, n, dtype=torch.float32)
        ),
        reference=lambda o: [within(_logits(o.x.float(), o.weight.float()), 2**-6)],
        ours=tilewright.router_gemm,
        peers={"torch.compile": lambda o: setup.compiled(_logits)(o.x, o.weight)},
        configs=[{"BLOCK_SIZE_N": 32, "num_warps": 4}, {"BLOCK_SIZE_N": 64, "num_warps": 4}, {"split_k": 7}],
    )


def benchmark(setup: Setup) -> Benchmark:
    sizes = [(3, 16, 256)] if setup.rehearsal else [(m, 256, 7168) for m in (1, 16, 64, 128, 256)]
    return Benchmark([_case(setup, *size) for size in sizes], AGAINST_TORCH_COMPILE)

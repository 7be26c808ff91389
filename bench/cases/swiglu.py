"""Lesson 7's dual GEMM with SwiGLU, beside one cuBLAS product and a compiled activation."""

import torch

from cases import _lessons
from harness.case import AGAINST_TORCH_COMPILE, Benchmark, Case, Operands, Setup, Size, Work
from harness.checking import within


def _activate(gate_up: torch.Tensor) -> torch.Tensor:
    gate, up = gate_up.chunk(2, 1)
    return torch.nn.functional.silu(gate) * up


def _case(setup: Setup, m: int, n: int, k: int) -> Case:
    size = Size(m, n, k)
    return Case(
        title=str(size),
        work=Work(2 * (m * k + 2 * n * k + m * n), 4 * m * n * k),
        size=size,
        make_operands=lambda: Operands(
            x=setup.normal(m, k), w=setup.normal(2, n, k, scale=k**-0.5), out=setup.empty(m, n)
        ),
        # The peer rounds both products to bf16 before it multiplies them.
        reference=lambda o: [within(_activate(o.x.float() @ o.w.flatten(0, 1).float().T), 2**-5)],
        ours=_lessons.load("examples/07_swiglu.cpp").swiglu,
        peers={"cuBLAS and torch.compile": lambda o: setup.compiled(_activate)(o.x @ o.w.flatten(0, 1).T)},
    )


def benchmark(setup: Setup) -> Benchmark:
    sizes = [(3, 128, 256)] if setup.rehearsal else [(m, 14336, 4096) for m in (16, 4096)]
    return Benchmark([_case(setup, *size) for size in sizes], AGAINST_TORCH_COMPILE)

"""Lesson 1's vector add, beside a copy."""

import torch

from cases import _lessons
from cases._copy import TARGET, against_a_copy
from harness.case import Benchmark, Case, Operands, Setup, Work, calling
from harness.checking import rounded

F32 = torch.float32
BLOCKS_AND_WARPS = ((512, 4), (2048, 4), (4096, 4), (1024, 8), (2048, 8), (4096, 8), (4096, 16))


def benchmark(setup: Setup) -> Benchmark:
    lessons, n = _lessons.load(), 3000 if setup.rehearsal else 2**26
    case = Case(
        title=f"f32, {n}",
        work=Work(12 * n),
        make_operands=lambda: Operands(
            x=setup.normal(n, dtype=F32), y=setup.normal(n, dtype=F32), out=setup.empty(n, dtype=F32)
        ),
        reference=lambda o: [rounded(o.x + o.y, F32)],
        ours=lessons.add,
        configs=[{"block": block, "num_warps": warps} for block, warps in BLOCKS_AND_WARPS],
        extras={"Ours with pointers": calling(lessons.add_with_pointers)},
    )
    return Benchmark([against_a_copy(setup, case)], TARGET)

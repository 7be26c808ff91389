"""Lesson 2's softmax, beside a copy."""

import torch

from cases import _lessons
from cases._copy import TARGET, against_a_copy
from harness.case import Benchmark, Case, Operands, Setup, Work
from harness.checking import rounded


def _case(setup: Setup, name: str, dtype: torch.dtype, m: int) -> Case:
    m, n = (3, 1000) if setup.rehearsal else (m, 4096)
    return Case(
        title=f"{name}, {m} x {n}",
        work=Work(2 * m * n * dtype.itemsize),
        make_operands=lambda: Operands(x=setup.normal(m, n, dtype=dtype), out=setup.empty(m, n, dtype=dtype)),
        reference=lambda o: [rounded(o.x.float().softmax(1), dtype)],
        ours=_lessons.load().softmax,
        configs=_lessons.row_configs(n),
    )


def benchmark(setup: Setup) -> Benchmark:
    cases = [_case(setup, "f32", torch.float32, 16384), _case(setup, "bf16", torch.bfloat16, 32768)]
    return Benchmark([against_a_copy(setup, case) for case in cases], TARGET)

"""Lesson 3's RMSNorm, beside a copy."""

import functools

from cases import _lessons
from cases._copy import TARGET, against_a_copy
from harness.case import Benchmark, Case, Operands, Setup, Work
from harness.checking import Expected, rounded

EPSILON = 1e-6


def _reference(o: Operands) -> Expected:
    x = o.x.float()
    return [rounded(x * (x.square().mean(1, keepdim=True) + EPSILON).rsqrt() * o.weight.float(), o.out.dtype)]


def _case(setup: Setup, m: int, n: int) -> Case:
    return Case(
        title=f"bf16, {m} x {n}",
        work=Work(2 * (2 * m + 1) * n),
        make_operands=lambda: Operands(x=setup.normal(m, n), weight=setup.normal(n), out=setup.empty(m, n)),
        reference=_reference,
        ours=functools.partial(_lessons.load().rms_norm, epsilon=EPSILON),
        configs=_lessons.row_configs(n),
    )


def benchmark(setup: Setup) -> Benchmark:
    sizes = [(3, 1024)] if setup.rehearsal else [(32768, 4096), (16384, 7168)]
    return Benchmark([against_a_copy(setup, _case(setup, *size)) for size in sizes], TARGET)

"""Quantisation to FP8 in groups, beside a copy."""

import torch

import tilewright
from cases._copy import against_a_copy
from harness.case import Benchmark, Case, Operands, Setup, Target, Work
from harness.checking import Expected, rounded

GROUP = 128
ROWS_AND_WARPS = ((8, 4), (16, 4), (64, 4), (8, 2), (16, 2), (32, 8), (64, 8))


def _reference(o: Operands) -> Expected:
    groups = o.x.float().unflatten(1, (-1, GROUP))
    scales = groups.abs().amax(2) / 448
    q = (groups / scales.unsqueeze(2)).flatten(1)
    # Half a step of e4m3fn, whose subnormals are 2^-9 apart.
    return [(q, (q.abs() * 2**-4).clamp_(min=2**-10) * 1.001), rounded(scales, torch.float32)]


def benchmark(setup: Setup) -> Benchmark:
    m, k = (3, 256) if setup.rehearsal else (4096, 7168)
    case = Case(
        title=f"bf16 to FP8, {m} x {k}",
        work=Work(3 * m * k + 4 * m * k // GROUP),
        make_operands=lambda: Operands(
            x=setup.normal(m, k),
            q=setup.empty(m, k, dtype=torch.float8_e4m3fn),
            scales=setup.empty(m, k // GROUP, dtype=torch.float32),
        ),
        outputs=lambda o: [o.q, o.scales],
        reference=_reference,
        ours=tilewright.group_quant,
        configs=[{"BLOCK_SIZE_M": rows, "num_warps": warps} for rows, warps in ROWS_AND_WARPS],
    )
    return Benchmark([against_a_copy(setup, case)], Target(0.85, 0.85))

"""FP8 with a scale for each tensor, or for each token and channel, beside `torch._scaled_mm`."""

import torch

import tilewright
from harness.case import Benchmark, Case, Operands, Setup, Size, Target
from harness.checking import within


def _case(setup: Setup, size: Size, scales: str) -> Case:
    m, n, k, _ = size
    return Case(
        title=f"by {scales}, {size}",
        work=size.work(1),
        size=size,
        groups=[f"by {scales}"],
        make_operands=lambda: Operands(
            a=setup.normal(m, k, dtype=torch.float8_e4m3fn),
            b=setup.normal(n, k, dtype=torch.float8_e4m3fn),
            a_scale=setup.uniform(m if scales == "channel" else 1, 1, low=0.5, high=1),
            b_scale=setup.uniform(n if scales == "channel" else 1, 1, low=0.5, high=1),
            out=setup.empty(m, n),
        ),
        reference=lambda o: [within((o.a.float() * o.a_scale) @ (o.b.float() * o.b_scale).T, 2**-6)],
        ours=tilewright.fp8_scaled_matmul,
        peers={
            "PyTorch": lambda o: torch._scaled_mm(o.a, o.b.T, o.a_scale, o.b_scale.T, out_dtype=o.out.dtype)
        },
    )


def benchmark(setup: Setup) -> Benchmark:
    usual = [Size(m, n, k) for n, k in ((4096, 14336), (6144, 4096)) for m in (1, 64, 4096)]
    sizes = setup.sizes or ([Size(3, 64, 256)] if setup.rehearsal else usual)
    kinds = ["tensor"] if setup.rehearsal else ["tensor", "channel"]  # PyTorch has no other on the CPU.
    cases = [_case(setup, size, scales) for scales in kinds for size in sizes]
    return Benchmark(cases, Target(1.0, 0))

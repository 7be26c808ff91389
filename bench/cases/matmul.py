"""The library's bf16 matmul beside cuBLAS, and lesson 4's two kernels."""

import torch

import tilewright
from cases import _lessons
from harness.case import Benchmark, Case, Launcher, Operands, Setup, Size, Target
from harness.checking import Expected, within

LESSONS: dict[str, Launcher] = {
    "Ours, the lesson": lambda o: _lessons.load().lesson_matmul(o.a, o.b, o.out),
    "Ours, the lesson with pointers": lambda o: _lessons.load().matmul_with_pointers(o.a, o.b, o.out),
}


def _reference(o: Operands) -> Expected:
    expected = o.a.float() @ o.b.float()
    if len({*o.a.shape, *o.b.shape}) > 1:  # Off the cubes cuBLAS may split K, and round each part to bf16.
        return [within(expected, 2**-6)]
    # Rounding to bf16, and the error of the sums, which is relative to the typical output.
    return [(expected, 2**-8 * expected.abs() + 2**-10 * expected.square().mean().sqrt())]


def _case(setup: Setup, size: Size, layout: str) -> Case:
    m, n, k, _ = size
    return Case(
        title=f"{size}, weights {layout}",
        work=size.work(2),
        size=size,
        make_operands=lambda: Operands(
            a=setup.normal(m, k),
            b=setup.normal(n, k).T if layout == "N x K" else setup.normal(k, n),
            out=setup.empty(m, n),
        ),
        reference=_reference,
        ours=tilewright.matmul,
        peers={"cuBLAS": lambda o: torch.mm(o.a, o.b, out=o.out)},
        # At 8192 cubed the GPU is held to its power limit, and a contender that draws less would lend speed
        # to whichever came next.
        extras=LESSONS if m * n * k <= 4096**3 else {},
    )


def benchmark(setup: Setup) -> Benchmark:
    cubes = [Size(each, each, each) for each in ((96,) if setup.rehearsal else (4096, 8192))]
    layouts = ["N x K"] if setup.sizes else ["N x K", "K x N"]  # The engines store the first.
    cases = [_case(setup, size, layout) for size in setup.sizes or cubes for layout in layouts]
    return Benchmark(cases, Target(0.97, 0.97))

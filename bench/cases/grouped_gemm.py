"""The grouped GEMM beside PyTorch's, which is CUTLASS's, on the products of Llama-3-8B's LoRA layers."""

import functools
import itertools

import torch

import tilewright
from harness.case import Benchmark, Case, Operands, Setup, Size, Work
from harness.checking import Expected, within

SHARES = (1, 3, 2, 2, 1, 3, 2, 2)  # Groups have 1/2, 1 or 3/2 of the mean number of rows.
GROUPS = len(SHARES)
TOKENS = (32, 256, 4096)


def _case(setup: Setup, size: Size) -> Case:
    tokens, n, k, kind = size
    edges = [0, *(tokens * share // sum(SHARES) for share in itertools.accumulate(SHARES))]
    rows = list(itertools.pairwise(edges))

    def make_operands() -> Operands:
        a, b, out = setup.normal(tokens, k), setup.normal(GROUPS, n, k, scale=k**-0.5), setup.empty(tokens, n)
        matrices = [(a[begin:], b[group], out[begin:]) for group, (begin, _) in enumerate(rows)]
        o = Operands(
            sizes=setup.integers([(end - begin, n, k) for begin, end in rows]),
            addresses=setup.integers([[each.data_ptr() for each in row] for row in matrices], torch.int64),
            leading_dimensions=setup.integers([(k, k, n)] * GROUPS, torch.int64),
            dtype="bf16",
        )
        o.a, o.b, o.out, o.ends = a, b, out, setup.integers(edges[1:])
        return o

    def reference(o: Operands) -> Expected:
        products = [o.a[begin:end].float() @ b.float().T for b, (begin, end) in zip(o.b, rows, strict=True)]
        return [within(torch.cat(products), 2**-7)]

    return Case(
        title=str(size),
        work=Work(2 * (tokens * (n + k) + GROUPS * n * k), 2 * tokens * n * k),
        size=size,
        groups=[kind],
        make_operands=make_operands,
        reference=reference,
        ours=functools.partial(tilewright.grouped_gemm, typical_m=tokens // GROUPS, typical_n=n, typical_k=k),
        peers={"PyTorch": lambda o: torch._grouped_mm(o.a, o.b.mT, o.ends)},
    )


def benchmark(setup: Setup) -> Benchmark:
    layers = list(itertools.product((4096, 14336), (16, 64), TOKENS))
    sizes = [Size(tokens, rank, width, "in") for width, rank, tokens in layers]
    sizes += [Size(tokens, width, rank, "out") for width, rank, tokens in layers]
    sizes += [Size(tokens, 4096, 4096, "square") for tokens in TOKENS]
    return Benchmark(
        [_case(setup, size) for size in ([Size(32, 16, 64, "in")] if setup.rehearsal else sizes)]
    )

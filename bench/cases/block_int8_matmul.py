"""The block INT8 matmul, beside SGLang's Triton kernel."""

import torch

import tilewright
from cases import _block_matmul as block
from harness.case import AGAINST_SGLANG, Benchmark, Case, Setup, Size


def _case(setup: Setup, size: Size) -> Case:
    return Case(
        title=str(size),
        work=size.work(1),
        size=size,
        make_operands=lambda: block.operands(setup, size, torch.int8),
        reference=block.reference,
        ours=tilewright.block_int8_matmul,
        peers=block.int8_peers(setup, size.m),
    )


def benchmark(setup: Setup) -> Benchmark:
    return Benchmark([_case(setup, size) for size in block.int8_sizes(setup)], AGAINST_SGLANG)

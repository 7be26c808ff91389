"""The per-channel INT8 matmul, beside SGLang's block kernel and cuBLAS with a compiled epilogue."""

import torch

import tilewright
from cases import _block_matmul as block
from harness.case import AGAINST_SGLANG, Benchmark, Case, Launcher, Operands, Setup, Size, Variants

FEWEST_CUBLAS_ROWS = 17


def _operands(setup: Setup, size: Size) -> Operands:
    """The scales can be written in both ways, so that the block kernel computes the same product."""
    o = block.operands(setup, size, torch.int8)
    o.rows, block_scale = o.a_scale[:, :1].clone(), o.b_scale[:, :1].clone()
    o.columns = block_scale.repeat_interleave(block.BLOCK)
    o.a_scale.copy_(o.rows)
    o.b_scale.copy_(block_scale)
    o.arguments.update(a_scale=o.rows, b_scale=o.columns)
    return o


def _product(a: torch.Tensor, b: torch.Tensor, rows: torch.Tensor, columns: torch.Tensor) -> torch.Tensor:
    return (torch._int_mm(a, b.T) * rows * columns).bfloat16()


def _case(setup: Setup, size: Size) -> Case:
    peers: dict[str, Launcher | Variants] = {**block.int8_peers(setup, size.m)}
    if size.m >= FEWEST_CUBLAS_ROWS:
        peers["torch.compile"] = lambda o: setup.compiled(_product)(o.a, o.b, o.rows, o.columns)
    return Case(
        title=str(size),
        work=size.work(1),
        size=size,
        make_operands=lambda: _operands(setup, size),
        reference=block.reference,
        ours=tilewright.int8_scaled_matmul,
        peers=peers,
    )


def benchmark(setup: Setup) -> Benchmark:
    return Benchmark([_case(setup, size) for size in block.int8_sizes(setup)], AGAINST_SGLANG)

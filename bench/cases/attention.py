"""Lesson 5's causal attention, beside the same algorithm in Triton, and PyTorch's own."""

import functools
import math

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from cases import _lessons
from cases._triton_attention import causal_attention
from harness.case import Benchmark, Case, Config, Operands, Setup, Target, Work, spell
from harness.checking import Expected

OUR_CONFIGS: list[Config] = [
    {"persistent": 1},
    {"group_heads": 1},
    {"group_heads": 4},
    {"num_stages": 3},
    *({"block_n": 64, "num_stages": stages} for stages in (2, 3, 4)),
    {"block_m": 64, "num_warps": 4},
    {"block_m": 64, "block_n": 64, "num_warps": 4},
]
TRITON_CONFIGS: list[Config] = [
    {"block_m": block_m, "block_n": block_n, "num_warps": warps, "num_stages": stages, "tma": tma}
    for block_m, block_n, warps in ((128, 128, 8), (128, 64, 8), (128, 64, 4), (64, 128, 4), (64, 64, 4))
    for stages in (2, 3, 4)
    for tma in (0, 1)
    # Four stages of the larger key tile exceed an H100's shared memory.
    if block_n * stages < 512
]
BACKENDS = {"flash": SDPBackend.FLASH_ATTENTION, "cuDNN": SDPBackend.CUDNN_ATTENTION}


def _reference(o: Operands) -> Expected:
    q, k, v = (tensor.flatten(0, 1).float() for tensor in (o.q, o.k, o.v))
    heads, tokens, size = q.shape
    future = torch.ones(tokens, tokens, dtype=torch.bool, device=q.device).triu_(1)
    expected, tolerance = torch.empty_like(q), torch.empty_like(q)
    for head in range(heads):
        weights = (q[head] @ k[head].T / math.sqrt(size)).masked_fill_(future, -math.inf).softmax(1)
        expected[head] = weights @ v[head]
        # Each weight is rounded to bf16, and so is the result.
        tolerance[head] = 2**-8 * (weights @ v[head].abs() + expected[head].abs())
    return [(expected.view_as(o.q), tolerance.view_as(o.q))]


def _triton(config: Config, o: Operands) -> None:
    causal_attention(o.q, o.k, o.v, o.out, **config)


def _pytorch(backend: SDPBackend, o: Operands) -> torch.Tensor:
    with sdpa_kernel(backend):
        return torch.nn.functional.scaled_dot_product_attention(o.q, o.k, o.v, is_causal=True)


def benchmark(setup: Setup) -> Benchmark:
    batch, heads, tokens, size = shape = (1, 2, 256, 32) if setup.rehearsal else (4, 16, 4096, 128)
    case = Case(
        title=f"causal, {batch} x {heads} heads x {tokens} x {size}",
        # Two products, each over half of the square.
        work=Work(8 * math.prod(shape), 2 * math.prod(shape) * tokens),
        make_operands=lambda: Operands(
            **{name: setup.normal(*shape, dtype=setup.half) for name in ("q", "k", "v", "out")}
        ),
        reference=_reference,
        ours=_lessons.load().attention,
        peers={"Triton": {spell(config): functools.partial(_triton, config) for config in TRITON_CONFIGS}},
        configs=OUR_CONFIGS,
        extras={f"PyTorch {name}": functools.partial(_pytorch, each) for name, each in BACKENDS.items()},
    )
    return Benchmark([case], Target(1, 1))

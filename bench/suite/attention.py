"""The lesson's causal attention against the same algorithm in Triton, with PyTorch's own beside them."""

import functools
import math

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from suite.case import Case, Knobs, Operands, Ours, empty, name_of, normal

SHAPE = (4, 16, 4096, 128)  # Batch, heads, tokens, head size.

OUR_CHOICES: list[Knobs] = [
    {"persistent": 1},
    {"group_heads": 1},
    {"group_heads": 4},
    {"num_stages": 3},
    *({"block_n": 64, "num_stages": stages} for stages in (2, 3, 4)),
    {"block_m": 64, "num_warps": 4},
    {"block_m": 64, "block_n": 64, "num_warps": 4},
]
TRITON_CHOICES: list[Knobs] = [
    {"block_m": block_m, "block_n": block_n, "num_warps": warps, "num_stages": stages, "tma": tma}
    for block_m, block_n, warps in ((128, 128, 8), (128, 64, 8), (128, 64, 4), (64, 128, 4), (64, 64, 4))
    for stages in (2, 3, 4)
    for tma in (0, 1)
    # Four stages of the larger key tile exceed an H100's shared memory.
    if block_n * stages < 512
]


def _reference(operands: Operands) -> list[tuple[torch.Tensor, torch.Tensor]]:
    q, k, v = (tensor.flatten(0, 1).float() for tensor in operands[:3])
    heads, tokens, size = q.shape
    future = torch.ones(tokens, tokens, dtype=torch.bool, device=q.device).triu_(1)
    expected, tolerance = torch.empty_like(q), torch.empty_like(q)
    for head in range(heads):
        weights = (q[head] @ k[head].T / math.sqrt(size)).masked_fill_(future, -math.inf).softmax(1)
        expected[head] = weights @ v[head]
        # Each weight is rounded to bf16, and so is the result.
        tolerance[head] = 2**-8 * (weights @ v[head].abs() + expected[head].abs())
    return [(expected.view_as(operands[0]), tolerance.view_as(operands[0]))]


def _triton(knobs: Knobs, operands: Operands) -> None:
    # Imported here, so that the other sections run without Triton.
    from suite.triton_attention import causal_attention

    causal_attention(*operands, **knobs)


def _pytorch(backend: SDPBackend, operands: Operands) -> None:
    with sdpa_kernel(backend):
        operands[3].copy_(torch.nn.functional.scaled_dot_product_attention(*operands[:3], is_causal=True))


def attention_cases(ours: Ours) -> list[Case]:
    batch, heads, tokens, size = SHAPE
    dtype = torch.bfloat16
    backends = {"flash": SDPBackend.FLASH_ATTENTION, "cuDNN": SDPBackend.CUDNN_ATTENTION}
    return [
        Case(
            f"causal attention, bf16, {batch} x {heads} heads x {tokens} x {size}",
            lambda: (*(normal(*SHAPE, dtype=dtype) for _ in range(3)), empty(*SHAPE, dtype=dtype)),
            _reference,
            ours.sweep("causal_attention", OUR_CHOICES),
            target=1,
            rivals={name_of("Triton", knobs): functools.partial(_triton, knobs) for knobs in TRITON_CHOICES},
            others={
                f"PyTorch SDPA ({name}) and a copy of its result": functools.partial(_pytorch, backend)
                for name, backend in backends.items()
            },
            # Two products, each over half of the square.
            operations=2 * batch * heads * tokens**2 * size,
        )
    ]

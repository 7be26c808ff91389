"""The algorithm of examples/05_attention.h in Triton, with the same order of tiles.

The operands are contiguous and the tokens are a whole number of tiles, so that it needs no masks on memory.
"""
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

import math

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

GROUP_HEADS = 8


@triton.jit
def _tile(base, row, rows: tl.constexpr, size: tl.constexpr):
    return base + row * size + (tl.arange(0, rows)[:, None] * size + tl.arange(0, size))


@triton.jit
def _load(source, row, rows: tl.constexpr, size: tl.constexpr, tma: tl.constexpr):
    return source.load([row, 0]) if tma else tl.load(_tile(source, row, rows, size))


@triton.jit
def _attend(
    state,
    queries,
    k,
    v,
    first_row,
    m,
    start,
    stop,
    scale: tl.constexpr,
    block_n: tl.constexpr,
    tma: tl.constexpr,
    masked: tl.constexpr,
):
    acc, largest, total = state
    block_m: tl.constexpr = queries.shape[0]
    size: tl.constexpr = queries.shape[1]
    for n in range(start, stop, block_n):
        scores = tl.dot(queries, _load(k, first_row + n, block_n, size, tma).T)
        if masked:
            visible = n + tl.arange(0, block_n) <= m + tl.arange(0, block_m)[:, None]
            scores = tl.where(visible, scores, -float("inf"))
        new_largest = tl.maximum(largest, tl.max(scores, 1) * scale)
        weights = tl.exp2(scores * scale - new_largest[:, None])
        correction = tl.exp2(largest - new_largest)
        largest = new_largest
        total = total * correction + tl.sum(weights, 1)
        values = _load(v, first_row + n, block_n, size, tma)
        acc = tl.dot(weights.to(values.dtype), values, acc * correction[:, None])
    return acc, largest, total


@triton.jit
def _kernel(
    q,
    k,
    v,
    out,
    tokens: tl.constexpr,
    size: tl.constexpr,
    scale: tl.constexpr,
    block_m: tl.constexpr,
    block_n: tl.constexpr,
    tma: tl.constexpr,
):
    first_row = (tl.program_id(2) * tl.num_programs(0) + tl.program_id(0)) * tokens
    m = tokens - (tl.program_id(1) + 1) * block_m
    queries = _load(q, first_row + m, block_m, size, tma)
    state = (
        tl.zeros((block_m, size), tl.float32),
        tl.full((block_m,), -float("inf"), tl.float32),
        tl.zeros((block_m,), tl.float32),
    )
    diagonal = m // block_n * block_n
    state = _attend(state, queries, k, v, first_row, m, 0, diagonal, scale, block_n, tma, False)
    state = _attend(state, queries, k, v, first_row, m, diagonal, m + block_m, scale, block_n, tma, True)
    result = (state[0] * (1 / state[2])[:, None]).to(queries.dtype)
    if tma:
        out.store([first_row + m, 0], result)
    else:
        tl.store(_tile(out, first_row + m, block_m, size), result)


def causal_attention(*operands: torch.Tensor, block_m: int, block_n: int, tma: int, **options: int) -> None:
    """The operands are q, k, v and the output."""
    batch, heads, tokens, size = operands[0].shape
    if tma:
        operands = tuple(
            TensorDescriptor.from_tensor(tensor.view(-1, size), [rows, size])
            for tensor, rows in zip(operands, (block_m, block_n, block_n, block_m), strict=True)
        )
    group = math.gcd(batch * heads, GROUP_HEADS)
    grid = (group, tokens // block_m, batch * heads // group)
    scale = math.log2(math.e) / math.sqrt(size)
    _kernel[grid](*operands, tokens, size, scale, block_m, block_n, bool(tma), **options)

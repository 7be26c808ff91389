"""The twins of ports/rows.cpp."""
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

import triton
import triton.language as tl


@triton.jit
def layer_norm(x, weight, bias, out, stride, columns, block: tl.constexpr):
    row = x + tl.program_id(0) * stride
    sums, squares = tl.zeros((block,), tl.float32), tl.zeros((block,), tl.float32)
    for first in range(0, columns, block):
        at = first + tl.arange(0, block)
        sums += tl.load(row + at, at < columns, 0.0).to(tl.float32)
    mean = tl.sum(sums) / columns
    for first in range(0, columns, block):
        at = first + tl.arange(0, block)
        centred = tl.where(at < columns, tl.load(row + at, at < columns).to(tl.float32) - mean, 0.0)
        squares += centred * centred
    scale = tl.rsqrt(tl.sum(squares) / columns + 1e-5)
    for first in range(0, columns, block):
        at = first + tl.arange(0, block)
        inside = at < columns
        normal = (tl.load(row + at, inside).to(tl.float32) - mean) * scale
        result = normal * tl.load(weight + at, inside).to(tl.float32) + tl.load(bias + at, inside).to(
            tl.float32
        )
        tl.store(out + tl.program_id(0) * stride + at, result, inside)


@triton.jit
def softmax(x, out, stride, columns, block: tl.constexpr):
    at = tl.arange(0, block)
    offsets = tl.program_id(0) * stride + at
    values = tl.load(x + offsets, at < columns, float("-inf")).to(tl.float32)
    weights = tl.exp(values - tl.max(values))
    tl.store(out + offsets, weights / tl.sum(weights), at < columns)


@triton.jit
def dropout(x, out, count, rate, seed, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    values = tl.load(x + at, at < count).to(tl.float32)
    tl.store(out + at, tl.where(tl.rand(seed, at) > rate, values / (1 - rate), 0.0), at < count)


@triton.jit
def routing(
    logits,
    weights,
    ids,
    tokens,
    experts: tl.constexpr,
    slots: tl.constexpr,
    rows: tl.constexpr,
):
    token, expert = tl.program_id(0) * rows + tl.arange(0, rows), tl.arange(0, experts)[None, :]
    values = tl.load(logits + token[:, None] * experts + expert, token[:, None] < tokens, 0.0)
    shares = tl.exp(values - tl.max(values, 1)[:, None])
    shares = shares * (1 / tl.sum(shares, 1))[:, None]
    for slot in tl.static_range(slots):
        best = tl.argmax(shares, 1)
        tl.store(weights + token * slots + slot, tl.max(shares, 1), token < tokens)
        tl.store(ids + token * slots + slot, best, token < tokens)
        shares = tl.where(expert == best[:, None], -1.0, shares)


@triton.jit
def sampling(logits, out, stride, columns, seed, block: tl.constexpr):
    row = tl.program_id(0)
    top, places = tl.full((block,), float("-inf"), tl.float32), tl.zeros((block,), tl.int32)
    for first in range(0, columns, block):
        at = first + tl.arange(0, block)
        values = tl.load(logits + row * stride + at, at < columns, float("-inf")).to(tl.float32)
        noisy = values - tl.log(-tl.log(tl.rand(seed + row, at)))
        places = tl.where(noisy > top, at, places)
        top = tl.maximum(top, noisy)
    tl.store(out + row, tl.max(tl.where(top == tl.max(top), places, 0)))

"""The twins of ports/dots.cpp."""
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-calls, allow-untyped-decorators

import triton
import triton.language as tl

GROUP, HEAD, PAGE, CHUNK = map(tl.constexpr, (128, 128, 16, 64))


@triton.jit
def pointer_matmul(
    a,
    b,
    out,
    rows,
    columns,
    depth,
    a_m,
    a_k,
    b_k,
    b_n,
    out_m,
    out_n,
    bm: tl.constexpr,
    bn: tl.constexpr,
    bk: tl.constexpr,
):
    m, n = tl.program_id(0) * bm + tl.arange(0, bm), tl.program_id(1) * bn + tl.arange(0, bn)
    k = tl.arange(0, bk)
    left = a + (m % rows)[:, None] * a_m + k[None, :] * a_k
    right = b + k[:, None] * b_k + (n % columns)[None, :] * b_n
    acc = tl.zeros((bm, bn), tl.float32)
    for first in range(0, depth, bk):
        inside = first + k < depth
        acc = tl.dot(tl.load(left, inside[None, :], 0.0), tl.load(right, inside[:, None], 0.0), acc)
        left += bk * a_k
        right += bk * b_k
    tl.store(out + m[:, None] * out_m + n[None, :] * out_n, acc, (m[:, None] < rows) & (n[None, :] < columns))


@triton.jit
def persistent_matmul(
    a,
    b,
    out,
    rows,
    columns,
    depth,
    bm: tl.constexpr,
    bn: tl.constexpr,
    bk: tl.constexpr,
):
    """The three are tensor descriptors."""
    down, across = tl.cdiv(rows, bm), tl.cdiv(columns, bn)
    for tile in tl.range(tl.program_id(0), down * across, tl.num_programs(0), flatten=True):
        i, j = tl.swizzle2d(tile // across, tile % across, down, across, 8)
        acc = tl.zeros((bm, bn), tl.float32)
        for k in range(0, depth, bk):
            acc = tl.dot(a.load([i * bm, k]), b.load([j * bn, k]).T, acc)
        out.store([i * bm, j * bn], acc.to(out.dtype))


@triton.jit
def grouped_matmul(
    x,
    w,
    order,
    experts,
    out,
    columns,
    depth,
    bm: tl.constexpr,
    bn: tl.constexpr,
    bk: tl.constexpr,
):
    first_row = tl.program_id(0) * bm
    rows, expert = tl.load(order + first_row + tl.arange(0, bm))[:, None], tl.load(experts + first_row // 128)
    n, k = (tl.program_id(1) * bn + tl.arange(0, bn))[None, :], tl.arange(0, bk)
    left = x + rows * depth + k[None, :]
    right = w + (expert * columns + n) * depth + k[:, None]
    acc = tl.zeros((bm, bn), tl.float32)
    for first in range(0, depth, bk):
        inside = first + k < depth
        acc = tl.dot(tl.load(left, inside[None, :], 0.0), tl.load(right, inside[:, None], 0.0), acc)
        left += bk
        right += bk
    tl.store(out + rows * columns + n, acc, n < columns)


@triton.jit
def weight_only_matmul(
    x,
    packed,
    scales,
    out,
    rows,
    columns,
    depth,
    bm: tl.constexpr,
    bn: tl.constexpr,
    bk: tl.constexpr,
):
    m = (tl.program_id(0) * bm + tl.arange(0, bm))[:, None]
    n = (tl.program_id(1) * bn + tl.arange(0, bn))[None, :]
    shifts = (tl.arange(0, 8) * 4)[None, :, None]
    acc = tl.zeros((bm, bn), tl.float32)
    for k in range(0, depth, bk):
        words = tl.load(packed + (k // 8 + tl.arange(0, bk // 8))[:, None] * columns + n)
        codes = ((words[:, None, :] >> shifts) & 15).reshape(bk, bn)
        weights = (codes - 8).to(x.dtype.element_ty) * tl.load(scales + k // GROUP * columns + n)
        acc = tl.dot(tl.load(x + m * depth + k + tl.arange(0, bk)[None, :], m < rows, 0.0), weights, acc)
    tl.store(out + m * columns + n, acc, m < rows)


@triton.jit
def paged_attention(
    q,
    k,
    v,
    pages,
    lengths,
    out,
    kv_heads,
    sharers,
    most_pages,
    block: tl.constexpr,
):
    request, kv_head = tl.program_id(0), tl.program_id(1)
    length = tl.load(lengths + request)
    h, d = tl.arange(0, 16)[:, None], tl.arange(0, HEAD)[None, :]
    own = ((request * kv_heads + kv_head) * sharers + h) * HEAD + d
    queries = tl.load(q + own, h < sharers, 0.0)
    top, total = tl.full((16,), float("-inf"), tl.float32), tl.zeros((16,), tl.float32)
    acc = tl.zeros((16, HEAD), tl.float32)
    for first in range(0, length, block):
        t = first + tl.arange(0, block)
        inside = t < length
        slots = tl.load(pages + request * most_pages + t // PAGE, inside, 0) * PAGE + t % PAGE
        at = (slots[:, None] * kv_heads + kv_head) * HEAD + d
        products = tl.dot(queries, tl.load(k + at, inside[:, None], 0.0).T)
        scores = tl.where(inside[None, :], products * HEAD**-0.5, float("-inf"))
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, kept = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        total = total * kept + tl.sum(weights, 1)
        acc = tl.dot(weights.to(queries.dtype), tl.load(v + at, inside[:, None], 0.0), acc * kept[:, None])
        top = new_top
    tl.store(out + own, acc / total[:, None], h < sharers)


@triton.jit
def gated_delta_rule(k, w, u, gates, out, tokens, block: tl.constexpr):
    n, d = (tl.program_id(0) * block + tl.arange(0, block))[None, :], tl.arange(0, HEAD)[None, :]
    state = tl.zeros((HEAD, block), tl.float32)
    for t in range(0, tokens, CHUNK):
        first = tl.program_id(1) * tokens + t
        rows = (first + tl.arange(0, CHUNK))[:, None]
        recalled = tl.dot(tl.load(w + rows * HEAD + d), state.to(w.dtype.element_ty))
        values = tl.load(u + rows * HEAD + n).to(tl.float32) - recalled
        tl.store(out + rows * HEAD + n, values)
        last = tl.load(gates + first + (CHUNK - 1))
        decayed = (values * tl.exp(last - tl.load(gates + rows))).to(k.dtype.element_ty)
        state = tl.dot(tl.load(k + rows * HEAD + d).T, decayed, state * tl.exp(last))

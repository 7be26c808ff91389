"""The cases of ports/dots.cpp."""

import torch
from triton import cdiv
from triton.tools.tensor_descriptor import TensorDescriptor

from cases import _triton_dots as twin
from cases._ports import grid, twins
from harness.case import Case, Config, Operands, Setup, Size, Work
from harness.checking import Expected, within

GROUP, HEAD, PAGE, CHUNK = (each.value for each in (twin.GROUP, twin.HEAD, twin.PAGE, twin.CHUNK))
TILES = [
    *grid(bm=(128,), bn=(128,), bk=(64,), num_warps=(4, 8), num_stages=(3,)),
    *grid(bm=(128,), bn=(256,), bk=(64,), num_warps=(8,), num_stages=(3, 4)),
    *grid(bm=(256,), bn=(128,), bk=(64,), num_warps=(8,), num_stages=(4,)),
]
SHORT_TILES = grid(bm=(16,), bn=(32, 64), bk=(128,), num_warps=(2, 4), num_stages=(4, 8))


def _tiles(size: Size, c: Config) -> tuple[int, int]:
    return cdiv(size.m, c["bm"]), cdiv(size.n, c["bn"])


def pointer_matmul(setup: Setup, size: Size, layout: str) -> Case:
    m, n, k, _ = size

    def make_operands() -> Operands:
        b = setup.normal(n, k, dtype=setup.half).T
        return Operands(
            a=setup.normal(m, k, dtype=setup.half),
            b=b if layout == "N x K" else b.contiguous(),
            out=setup.empty(m, n, dtype=setup.half),
        )

    return twins(
        setup,
        "dots.pointer_matmul",
        f"{size}, weights {layout}",
        TILES,
        lambda c, o: twin.pointer_matmul[_tiles(size, c)](
            o.a, o.b, o.out, m, n, k, *o.a.stride(), *o.b.stride(), *o.out.stride(), **c
        ),
        work=size.work(2),
        make_operands=make_operands,
        reference=lambda o: [within(o.a.float() @ o.b.float(), 2**-7)],
    )


def persistent_matmul(setup: Setup, size: Size) -> Case:
    m, n, k, _ = size

    def launch(c: Config, o: Operands) -> None:
        boxes = ((o.a, "bm", "bk"), (o.b, "bn", "bk"), (o.out, "bm", "bn"))
        maps = [TensorDescriptor.from_tensor(each, [c[rows], c[columns]]) for each, rows, columns in boxes]
        processors = 1 if setup.rehearsal else torch.cuda.get_device_properties().multi_processor_count
        twin.persistent_matmul[processors,](*maps, m, n, k, **c)

    return twins(
        setup,
        "dots.persistent_matmul",
        str(size),
        TILES,
        launch,
        work=size.work(2),
        make_operands=lambda: Operands(
            a=setup.normal(m, k, dtype=setup.half),
            b=setup.normal(n, k, dtype=setup.half),
            out=setup.empty(m, n, dtype=setup.half),
        ),
        reference=lambda o: [within(o.a.float() @ o.b.float().T, 2**-7)],
    )


def grouped_matmul(setup: Setup, size: Size, experts: int) -> Case:
    m, n, k, _ = size

    def make_operands() -> Operands:
        return Operands(
            x=setup.normal(m, k, dtype=setup.half),
            w=setup.normal(experts, n, k, dtype=setup.half),
            order=setup.integers(torch.randperm(m).tolist()),
            experts=setup.integers([first * experts // m for first in range(0, m, 128)]),
            out=setup.empty(m, n, dtype=setup.half),
        )

    def reference(o: Operands) -> Expected:
        products = o.x[o.order].view(experts, -1, k).float() @ o.w.float().mT
        return [within(products.view(m, n)[o.order.argsort()], 2**-7)]

    return twins(
        setup,
        "dots.grouped_matmul",
        f"{size}, {experts} experts",
        [each for each in TILES if each["bm"] <= 128],
        lambda c, o: twin.grouped_matmul[_tiles(size, c)](o.x, o.w, o.order, o.experts, o.out, n, k, **c),
        work=Work(2 * (m * (n + k) + experts * n * k), 2 * m * n * k),
        make_operands=make_operands,
        reference=reference,
    )


def weight_only_matmul(setup: Setup, size: Size) -> Case:
    m, n, k, _ = size

    def make_operands() -> Operands:
        return Operands(
            x=setup.normal(m, k, dtype=setup.half),
            packed=setup.empty(k // 8, n, dtype=torch.int32).random_(-(2**31), 2**31),
            scales=setup.normal(k // GROUP, n, dtype=setup.half),
            out=setup.empty(m, n, dtype=setup.half),
        )

    def reference(o: Operands) -> Expected:
        codes = torch.stack([(o.packed >> shift) & 15 for shift in range(0, 32, 4)], 1).flatten(0, 1)
        return [within(o.x.float() @ ((codes - 8) * o.scales.repeat_interleave(GROUP, 0)).float(), 2**-7)]

    return twins(
        setup,
        "dots.weight_only_matmul",
        str(size),
        SHORT_TILES if m <= 16 else TILES,
        lambda c, o: twin.weight_only_matmul[_tiles(size, c)](o.x, o.packed, o.scales, o.out, m, n, k, **c),
        work=Work(2 * m * (n + k) + n * k // 2, 2 * m * n * k),
        make_operands=make_operands,
        reference=reference,
    )


def paged_attention(setup: Setup, requests: int, length: int, heads: int = 32, kv_heads: int = 8) -> Case:
    pages = cdiv(length, PAGE)

    def make_operands() -> Operands:
        k, v = (setup.normal(requests * pages * PAGE, kv_heads, HEAD, dtype=setup.half) for _ in "kv")
        return Operands(
            q=setup.normal(requests, heads, HEAD, dtype=setup.half),
            k=k,
            v=v,
            pages=setup.integers(torch.randperm(requests * pages).view(requests, pages).tolist()),
            lengths=setup.integers([length] * requests),
            out=setup.empty(requests, heads, HEAD, dtype=setup.half),
        )

    def reference(o: Operands) -> Expected:
        k, v = (
            pool.unflatten(0, (-1, PAGE))[o.pages].flatten(1, 2)[:, :length].transpose(1, 2).float()
            for pool in (o.k, o.v)
        )
        scores = o.q.unflatten(1, (kv_heads, -1)).float() @ k.mT * HEAD**-0.5
        return [within((scores.softmax(-1) @ v).flatten(1, 2), 2**-5)]

    return twins(
        setup,
        "dots.paged_attention",
        f"{requests} requests of {length}",
        grid(block=(64, 128), num_warps=(2, 4), num_stages=(2, 3)),
        lambda c, o: twin.paged_attention[requests, kv_heads](
            o.q, o.k, o.v, o.pages, o.lengths, o.out, kv_heads, heads // kv_heads, pages, **c
        ),
        work=Work(4 * requests * length * kv_heads * HEAD),
        make_operands=make_operands,
        reference=reference,
    )


def gated_delta_rule(setup: Setup, heads: int, tokens: int) -> Case:
    def make_operands() -> Operands:
        k, w, u = (
            setup.normal(heads, tokens, HEAD, dtype=setup.half, scale=each) for each in (0.05, 0.05, 1)
        )
        gates = setup.uniform(heads, tokens // CHUNK, CHUNK, low=-0.02, high=0).cumsum(2).flatten(1)
        return Operands(k=k, w=w, u=u, gates=gates, out=torch.empty_like(u))

    def reference(o: Operands) -> Expected:
        state, results = o.gates.new_zeros(heads, HEAD, HEAD), []
        for k, w, u, gates in zip(
            *(each.float().split(CHUNK, 1) for each in (o.k, o.w, o.u, o.gates[..., None])), strict=True
        ):
            results.append(u - w @ state)
            state = state * gates[:, -1:].exp() + k.mT @ (results[-1] * (gates[:, -1:] - gates).exp())
        return [within(torch.cat(results, 1), 2**-6)]

    return twins(
        setup,
        "dots.gated_delta_rule",
        f"{heads} heads of {tokens}",
        grid(block=(32, 64), num_warps=(4, 8), num_stages=(2, 4)),
        lambda c, o: twin.gated_delta_rule[HEAD // c["block"], heads](
            o.k, o.w, o.u, o.gates, o.out, tokens, **c
        ),
        work=Work(8 * heads * tokens * HEAD, 4 * heads * tokens * HEAD * HEAD),
        make_operands=make_operands,
        reference=reference,
    )

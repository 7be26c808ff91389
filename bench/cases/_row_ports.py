"""The cases of ports/rows.cpp."""

import torch
from triton import cdiv, next_power_of_2

from cases import _triton_rows as twin
from cases._ports import grid, twins
from harness.case import Case, Operands, Setup, Work
from harness.checking import Expected, within

SEED, RATE = 7, 0.25
BLOCKS = grid(block=(1024, 4096), num_warps=(4, 8))


def _uniform(seeds: torch.Tensor, counters: torch.Tensor) -> torch.Tensor:
    """Philox 4x32 with 10 rounds, as a number from 0 to 1."""
    mask = 2**32 - 1
    a, b, c, d = counters, *[torch.zeros_like(counters)] * 3
    for turn in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b = ((second >> 32) ^ b ^ (seeds + turn * 0x9E3779B9)) & mask, second & mask
        c, d = ((first >> 32) ^ d ^ (turn * 0xBB67AE85)) & mask, first & mask
    return torch.minimum(a, mask - a).float() * float.fromhex("0x1.fffffep-32")


def layer_norm(setup: Setup, m: int, n: int) -> Case:
    return twins(
        setup,
        "rows.layer_norm",
        f"{m} x {n}",
        BLOCKS,
        lambda c, o: twin.layer_norm[m,](o.x, o.weight, o.bias, o.out, n, n, **c),
        work=Work(4 * m * n),
        make_operands=lambda: Operands(
            x=setup.normal(m, n), weight=setup.normal(n), bias=setup.normal(n), out=setup.empty(m, n)
        ),
        reference=lambda o: [
            within(torch.layer_norm(o.x.float(), (n,), o.weight.float(), o.bias.float()), 2**-7)
        ],
    )


def softmax(setup: Setup, m: int, n: int) -> Case:
    return twins(
        setup,
        "rows.softmax",
        f"{m} x {n}",
        grid(num_warps=(4, 8, 16)),
        lambda c, o: twin.softmax[m,](o.x, o.out, n, n, next_power_of_2(n), **c),
        work=Work(4 * m * n),
        make_operands=lambda: Operands(x=setup.normal(m, n), out=setup.empty(m, n)),
        reference=lambda o: [within(o.x.float().softmax(1), 2**-7)],
    )


def dropout(setup: Setup, count: int) -> Case:
    def reference(o: Operands) -> Expected:
        kept = _uniform(torch.tensor(SEED), torch.arange(count, device=setup.device)) > RATE
        return [within(o.x.float() * kept / (1 - RATE), 2**-7)]

    return twins(
        setup,
        "rows.dropout",
        str(count),
        BLOCKS,
        lambda c, o: twin.dropout[cdiv(count, c["block"]),](o.x, o.out, count, RATE, SEED, **c),
        work=Work(4 * count),
        make_operands=lambda: Operands(x=setup.normal(count), out=setup.empty(count), rate=RATE, seed=SEED),
        reference=reference,
    )


def routing(setup: Setup, m: int, experts: int, slots: int = 8) -> Case:
    def make_operands() -> Operands:
        logits = setup.uniform(m, experts, low=0, high=1).argsort(1) * (4 / experts)  # No two are close.
        return Operands(
            logits=logits,
            weights=setup.empty(m, slots, dtype=torch.float32),
            ids=setup.empty(m, slots, dtype=torch.int32),
        )

    def reference(o: Operands) -> Expected:
        weights, ids = o.logits.softmax(1).topk(slots)
        return [within(weights, 2**-14), (ids, 0)]

    return twins(
        setup,
        "rows.routing",
        f"{m} x {experts}",
        grid(rows=(4, 16), num_warps=(1, 4)),
        lambda c, o: twin.routing[cdiv(m, c["rows"]),](o.logits, o.weights, o.ids, m, experts, slots, **c),
        work=Work(4 * m * (experts + 2 * slots)),
        make_operands=make_operands,
        outputs=lambda o: [o.weights, o.ids],
        reference=reference,
    )


def sampling(setup: Setup, m: int, n: int) -> Case:
    def noisy(o: Operands) -> torch.Tensor:
        seeds, counters = (
            SEED + torch.arange(m, device=setup.device)[:, None],
            torch.arange(n, device=setup.device),
        )
        scores: torch.Tensor = o.logits - (-_uniform(seeds, counters).log()).log()
        return scores

    return twins(
        setup,
        "rows.sampling",
        f"{m} x {n}",
        grid(block=(1024, 4096), num_warps=(8, 16)),
        lambda c, o: twin.sampling[m,](o.logits, o.out, n, n, SEED, **c),
        work=Work(2 * m * n),
        make_operands=lambda: Operands(
            logits=setup.normal(m, n), out=setup.empty(m, dtype=torch.int32), seed=SEED
        ),
        reference=lambda o: [(noisy(o).amax(1), 0.01)],
        judged=lambda o, outputs: [noisy(o).gather(1, outputs[0].long()[:, None] % n)[:, 0]],
    )

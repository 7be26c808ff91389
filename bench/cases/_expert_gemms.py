"""A block FP8 MoE layer's two GEMMs, by DeepGEMM and by Humming.

Only the GEMMs are timed. The rest of the layer is done once, in PyTorch, so that their result can be checked.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from cases import _humming
from cases._sorting import places
from harness.case import Launcher, Operands, Outputs

GROUP = 128
JUDGED_TOKENS = 4
Quantised = tuple[torch.Tensor, torch.Tensor]


class Prepared(NamedTuple):
    run: Callable[[], object]
    products: torch.Tensor
    rows: torch.Tensor  # Of `products`, for each token and each of its experts.


def _quantised(values: torch.Tensor) -> Quantised:
    groups = values.float().nan_to_num().unflatten(-1, (-1, GROUP))
    scales = groups.abs().amax(-1).clamp(min=1e-10) / 448
    return (groups / scales[..., None]).to(torch.float8_e4m3fn).flatten(-2), scales


def _activated(gate_up: torch.Tensor) -> Quantised:
    gate, up = gate_up.float().chunk(2, -1)
    return _quantised(torch.nn.functional.silu(gate) * up)


def _deepgemm(o: Operands, alignment: int | None) -> Prepared:
    """In its contiguous layout, or with no `alignment` in its masked one."""
    import deep_gemm

    experts, width, hidden = o.w1.shape
    counts = o.experts.flatten().bincount(minlength=experts).int()
    most = -(-int(counts.max()) // GROUP) * GROUP
    rows, padded = places(
        o.experts, experts, lambda n: -(-n // alignment) * alignment if alignment else n * 0 + most
    )
    shape = (int(padded.sum()),) if alignment else (experts, most)
    owners = counts.new_full(shape, -1)
    owners.view(-1)[rows] = o.experts.flatten()
    x = o.x.new_zeros(*shape, hidden)
    x.view(-1, hidden)[rows] = o.x.repeat_interleave(o.experts.shape[1], 0)

    def multiply(a: Quantised, b: Quantised, out: torch.Tensor) -> None:
        if alignment:
            deep_gemm.set_mk_alignment_for_contiguous_layout(alignment)
            deep_gemm.m_grouped_fp8_gemm_nt_contiguous(a, b, out, owners)
        else:
            deep_gemm.fp8_m_grouped_gemm_nt_masked(a, b, out, counts, -(-o.experts.numel() // experts))

    def by_columns(a: Quantised) -> Quantised:
        return a[0], a[1].mT.contiguous().mT

    gate_up, products = x.new_zeros(*shape, width), x
    first = functools.partial(multiply, by_columns(_quantised(x)), (o.w1, o.w1_scale), gate_up)
    first()
    second = functools.partial(multiply, by_columns(_activated(gate_up)), (o.w2, o.w2_scale), products)
    return Prepared(lambda: [each() for each in (first, second)], products.view(-1, hidden), rows)


_humming_layer = functools.lru_cache(maxsize=2)(_humming.block_fp8_experts)


def _humming_gemms(o: Operands) -> Prepared:
    def product(a: Quantised, layer: Any, out: torch.Tensor) -> Callable[[], object]:
        return _humming.indexed_product(o.experts, layer, a[0], out, input_scale=a[1])

    pairs = o.experts.numel()
    gate_up, products = o.x.new_empty(pairs, o.w1.shape[1]), o.x.new_empty(pairs, o.x.shape[1])
    first = product(_quantised(o.x), _humming_layer(o.w1, o.w1_scale), gate_up)
    first()
    second = product(_activated(gate_up), _humming_layer(o.w2, o.w2_scale), products)
    return Prepared(lambda: [each() for each in (first, second)], products, torch.arange(pairs))


def launcher(prepare: Callable[[Operands], Prepared]) -> Launcher:
    def launch(o: Operands) -> torch.Tensor:
        prepared: dict[object, Prepared] = vars(o).setdefault("prepared", {})
        if prepare not in prepared:
            prepared[prepare] = prepare(o)
        prepared[prepare].run()
        return prepared[prepare].products

    return launch


def peers(tokens: int) -> dict[str, dict[str, Launcher]]:
    layouts: dict[str, int | None] = {"contiguous by 128": 128}
    if tokens <= 512:
        layouts |= {"contiguous by 64": 64, "masked": None}
    return {
        "DeepGEMM": {
            name: launcher(functools.partial(_deepgemm, alignment=each)) for name, each in layouts.items()
        },
        "Humming": {"indexed": launcher(_humming_gemms)},
    }


@functools.cache
def routes(experts: int, top_k: int, tokens: int) -> torch.Tensor:
    scores = torch.rand(tokens, experts, generator=torch.Generator().manual_seed(tokens))
    return scores.topk(top_k).indices


def judged_rows(o: Operands) -> list[int]:
    return sorted({(len(o.x) - 1) * i // (JUDGED_TOKENS - 1) for i in range(JUDGED_TOKENS)})


def finished(o: Operands, outputs: Outputs) -> Outputs:
    """The judged rows of the layer's result, from ours or from a peer's products."""
    tokens = judged_rows(o)
    for _, products, rows in vars(o).get("prepared", {}).values():
        if products is outputs[0]:
            return [(products[rows.view(len(o.x), -1)[tokens]] * o.weights[tokens, :, None]).sum(1)]
    return [outputs[0][tokens]]

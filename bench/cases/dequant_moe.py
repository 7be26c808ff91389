"""gpt-oss-20b's MoE layer in MXFP4, beside Humming's two GEMMs."""

import functools
from typing import Any

import torch

import tilewright
import tilewright.torch
from cases import _expert_gemms, _humming
from cases.dequant_matmul import mxfp4_values, nibbles
from harness.case import Benchmark, Case, Operands, Setup, Target, Work
from harness.checking import Expected, within

TOKENS = (1, 8, 64, 512, 4096)
GROUP = 32
TOP_K = 4
Tensors = dict[str, torch.Tensor]


@functools.lru_cache(maxsize=1)
def _weights(setup: Setup, experts: int, width: int) -> tuple[Tensors, Tensors, dict[str, Any]]:
    """As the checkpoint has them, and packed. The experts are as wide as the model."""

    def stack(rows: int) -> Tensors:
        shape = (experts, rows, width // GROUP)
        return {
            "blocks": setup.empty(*shape, GROUP // 2, dtype=torch.uint8).random_(),
            "scales": setup.empty(*shape, dtype=torch.uint8).random_(119, 121),
            "bias": setup.normal(experts, rows, scale=0.1),
        }

    w1, w2 = stack(2 * width), stack(width)
    return w1, w2, tilewright.torch.pack_experts("mxfp4", w1, w2)


def _operands(setup: Setup, experts: int, width: int, tokens: int) -> Operands:
    w1, w2, packed = _weights(setup, experts, width)
    routes = torch.randperm(experts)[_expert_gemms.routes(experts, TOP_K, tokens)]
    given = {
        "x": setup.normal(tokens, width),
        "experts": routes.int().to(setup.device),
        "weights": setup.uniform(tokens, TOP_K, low=0.1, high=0.4),
        **packed,
        "out": setup.empty(tokens, width),
        "activation": "clamped_swiglu",
    }
    o = Operands(
        **given, scratch=setup.empty(tilewright.dequant_moe_scratch_bytes(**given), dtype=torch.int8)
    )
    o.stored = w1, w2
    return o


def _activated(gate_up: torch.Tensor) -> torch.Tensor:
    gate, up = gate_up[..., ::2].float().clamp(max=7), gate_up[..., 1::2].float().clamp(-7, 7)
    return (gate * torch.sigmoid(1.702 * gate) * (up + 1)).bfloat16()


def _product(stored: Tensors, expert: int, x: torch.Tensor) -> torch.Tensor:
    values = mxfp4_values(nibbles(stored["blocks"][expert]), stored["scales"][expert])
    return values.flatten(1) @ x.float() + stored["bias"][expert]


def _reference(o: Operands) -> Expected:
    w1, w2 = o.stored
    rows = [
        sum(
            share * _product(w2, expert, _activated(_product(w1, expert, o.x[token])))
            for expert, share in zip(o.experts[token].tolist(), o.weights[token], strict=True)
        )
        for token in _expert_gemms.judged_rows(o)
    ]
    return [within(torch.stack(rows), 0.03)]


@functools.lru_cache(maxsize=2)
def _humming_layer(blocks: torch.Tensor, scales: torch.Tensor, bias: torch.Tensor) -> Any:
    from humming.layer import HummingLayer

    experts, n, groups = scales.shape
    schema = {"dtype": "float4e2m1", "scale_dtype": "float8e8m0", "group_size": GROUP}
    with blocks.device:
        layer = HummingLayer(
            n, groups * GROUP, schema, None, 256, 128, experts, has_bias=True, torch_dtype=torch.bfloat16
        )
    words = blocks.flatten(2).view(torch.int32)
    layer.load_from_tensors(
        {"weight": words, "weight_scale": scales.view(torch.float8_e8m0fnu), "bias": bias}
    )
    layer.transform()
    return layer


def _humming_gemms(o: Operands) -> _expert_gemms.Prepared:
    up, down = (_humming_layer(**each) for each in o.stored)
    pairs, width = o.experts.numel(), o.x.shape[1]
    gate_up, products = o.x.new_empty(pairs, 2 * width), o.x.new_empty(pairs, width)
    first = _humming.indexed_product(o.experts, up, o.x, gate_up)
    first()
    second = _humming.indexed_product(o.experts, down, _activated(gate_up), products)
    return _expert_gemms.Prepared(lambda: [each() for each in (first, second)], products, torch.arange(pairs))


def _case(setup: Setup, experts: int, width: int, tokens: int) -> Case:
    elements = 3 * width * width
    used = len(_expert_gemms.routes(experts, TOP_K, tokens).unique())
    return Case(
        title=f"{experts} experts of {width}, {tokens} tokens",
        work=Work(
            used * (elements // 2 + elements // GROUP) + 4 * tokens * width, 2 * tokens * TOP_K * elements
        ),
        make_operands=lambda: _operands(setup, experts, width, tokens),
        reference=_reference,
        judged=_expert_gemms.finished,
        ours=tilewright.dequant_moe,
        peers={} if setup.rehearsal else {"Humming": _expert_gemms.launcher(_humming_gemms)},
    )


def benchmark(setup: Setup) -> Benchmark:
    if setup.rehearsal:
        return Benchmark([_case(setup, 8, 128, 3)])
    return Benchmark([_case(setup, 32, 2880, tokens) for tokens in TOKENS], Target(1, 1))

"""DeepSeek-V3's MoE layer as one of eight GPUs holds it, beside SGLang, DeepGEMM and Humming."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import torch

import tilewright
from cases import _expert_gemms
from cases._models import LARGEST_M
from cases._sglang_moe import GROUP, is_by_blocks, run_layer, tiles
from harness.case import AGAINST_SGLANG, Benchmark, Case, Comparison, Launcher, Operands, Setup, Work
from harness.checking import Expected, within
from tilewright_tuner.subject import dequantised

KINDS = {
    "block FP8": torch.float8_e4m3fn,
    "bf16": torch.bfloat16,
    "block INT8": torch.int8,
    "channel INT8": torch.int8,
}
TOKENS = (1, 8, 64, 512, 4096)
MOST_DRAWN_TOKENS = 512


@dataclass(frozen=True)
class Layer:
    kind: str
    experts: int = 256
    n: int = 256
    hidden: int = 7168
    top_k: int = 8


BY_EXPERTS = Layer("block FP8", 32, 2048)  # With expert parallelism, where the others split each expert.


@functools.lru_cache(maxsize=1)
def _weights(setup: Setup, layer: Layer) -> dict[str, Any]:
    """Shared by the operand sets, which differ in their experts."""
    dtype = setup.half if layer.kind == "bf16" else KINDS[layer.kind]

    def stack(rows: int, depth: int) -> tuple[torch.Tensor, torch.Tensor | None]:
        if dtype.itemsize > 1:
            return setup.normal(layer.experts, rows, depth, dtype=dtype, scale=depth**-0.5), None
        shape = (rows // GROUP, depth // GROUP) if "block" in layer.kind else (rows,)
        scales = setup.uniform(layer.experts, *shape, low=0.5, high=1.5) / 32 / depth**0.5
        return setup.normal(layer.experts, rows, depth, dtype=dtype, scale=32), scales

    (w1, w1_scale), (w2, w2_scale) = stack(2 * layer.n, layer.hidden), stack(layer.hidden, layer.n)
    return {"w1": w1, "w2": w2, "w1_scale": w1_scale, "w2_scale": w2_scale}


def _operands(setup: Setup, layer: Layer, tokens: int) -> Operands:
    weights = _weights(setup, layer)
    routes = torch.randperm(layer.experts)[_expert_gemms.routes(layer.experts, layer.top_k, tokens)]
    size = tilewright.fused_moe_scratch_bytes(**weights, tokens=tokens, top_k=layer.top_k)
    return Operands(
        x=setup.normal(tokens, layer.hidden, dtype=setup.half),
        **weights,
        experts=routes.int().to(setup.device),
        weights=setup.uniform(tokens, layer.top_k, low=0.05, high=0.2),
        out=setup.empty(tokens, layer.hidden, dtype=setup.half),
        scratch=setup.empty(size, dtype=torch.int8),
    )


def _as_quantised(row: torch.Tensor, o: Operands) -> torch.Tensor:
    dtype = o.w1.dtype
    if o.w1_scale is None:
        return row
    groups = row.view(-1, GROUP if is_by_blocks(o) else len(row))
    scales = groups.abs().amax(1, keepdim=True) / (127 if dtype == torch.int8 else 448)
    ratios = groups / scales if is_by_blocks(o) else (groups / scales).round()
    return (ratios.to(dtype).float() * scales).flatten()


def _dequantised(values: torch.Tensor, scales: torch.Tensor | None, expert: int) -> torch.Tensor:
    if scales is None:
        return values[expert].float()
    if scales.dim() == 2:
        return values[expert].float() * scales[expert, :, None]
    return dequantised(values[expert], scales[expert], GROUP, GROUP)


def _reference(o: Operands) -> Expected:
    rows = []
    for token in _expert_gemms.judged_rows(o):
        x = _as_quantised(o.x[token].float(), o)
        rows.append(torch.zeros_like(x))
        for expert, share in zip(o.experts[token].tolist(), o.weights[token].tolist(), strict=True):
            gate, up = (_dequantised(o.w1, o.w1_scale, expert) @ x).chunk(2)
            hidden = _as_quantised(torch.nn.functional.silu(gate) * up, o)
            rows[-1] += share * _dequantised(o.w2, o.w2_scale, expert) @ hidden
    # SGLang rounds to 16 bits before it quantises again, which moves some values by a whole step.
    return [within(torch.stack(rows), 0.03 if o.w1_scale is None else 0.15)]


def _case(setup: Setup, layer: Layer, tokens: int) -> Case:
    size = KINDS[layer.kind].itemsize
    expert_elements = 3 * layer.n * layer.hidden
    used = len(_expert_gemms.routes(layer.experts, layer.top_k, tokens).unique())
    bytes_moved = used * expert_elements * size + 4 * tokens * layer.hidden
    peers: dict[str, dict[str, Launcher]] = {
        name: {
            f"{rows} rows, {up} then {down}": functools.partial(run_layer, package, rows, up, down)
            for rows, up, down in tiles(tokens, layer.top_k, layer.experts, size)
        }
        for name, package in setup.sglang.items()
    }
    if layer.kind == "block FP8" and not setup.rehearsal:
        peers |= _expert_gemms.peers(tokens)
    return Case(
        title=f"{layer.kind}, {layer.experts} experts of {layer.n}, {tokens} tokens",
        make_operands=lambda: _operands(setup, layer, tokens),
        reference=_reference,
        judged=_expert_gemms.finished,
        ours=tilewright.fused_moe,
        peers=peers,
        work=Work(bytes_moved, 2 * tokens * layer.top_k * expert_elements, size),
    )


def benchmark(setup: Setup) -> Benchmark:
    if setup.rehearsal:
        cases = [_case(setup, Layer(kind, 4, 128, 256, 2), 3) for kind in KINDS]
    elif setup.sizes:  # A drawn M, scaled to be log-uniform over the sizes of a decode step.
        drawn = [round(MOST_DRAWN_TOKENS ** math.log(size.m, LARGEST_M)) for size in setup.sizes]
        layers = (Layer("block FP8"), BY_EXPERTS)
        cases = [_case(setup, layer, tokens) for layer in layers for tokens in sorted(set(drawn))]
    else:
        cases = [_case(setup, Layer(kind), tokens) for kind in KINDS for tokens in TOKENS]
        cases += [_case(setup, BY_EXPERTS, tokens) for tokens in TOKENS]
    comparisons = [Comparison(f"vs {peer}", [f"{peer}*"]) for peer in ("SGLang", "DeepGEMM", "Humming")]
    return Benchmark(cases, AGAINST_SGLANG._replace(comparison=comparisons[0]), comparisons)

"""The peer's block FP8 MoE layers: cuBLAS and SGLang's top-k to route, then SGLang's experts or Humming's."""

import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from cases import _humming, _sglang_moe
from cases._sglang_alignment import align, jit_names
from harness.case import Operands
from tilewright_tuner.engine_files import generation, load_module
from tilewright_tuner.timing import time_once
from whole_model import glue
from whole_model.linears import Product

NAMES = {"sglang": "SGLang's experts", "humming": "Humming's experts"}
# Together their experts outgrow the L2 cache, even for one token.
_SCREENED_ROUTINGS = 6
_BARRED = -1000


@functools.cache
def _top_k(package: Path) -> Any:
    """What the engine's `fused_topk` calls: a CUDA kernel where that covers the case, and else Triton's."""
    arch = SimpleNamespace(cuda=None, is_sm_at_least=lambda least: generation() >= least)
    provided = jit_names(package) | {"current_arch": lambda: arch, "debug_kernel_api": lambda each: each}
    for name in ("moe_route_warp", "moe_fused_gate"):
        provided[name] = module = load_module(package, name, [f"kernels/ops/moe/{name}.py"], provided)
    return module.moe_fused_gate


class Router:
    def __init__(self, package: Path, gate: Any) -> None:
        self._gate, self._top_k = gate, _top_k(package)
        self.allowed: Tensor | None = None
        """For a check: the only experts that each token may choose."""

    def __call__(self, x: Tensor) -> Any:
        """Each token's weights, and its experts."""
        gate, logits = self._gate, functional.linear(x, self._gate.weight)
        if self.allowed is not None:
            logits += torch.full_like(logits, _BARRED).scatter_(1, self.allowed.long(), 0)
        return self._top_k(logits, None, gate.top_k, scoring_func="softmax", renormalize=gate.norm_topk_prob)


def _sglang(package: Path, mlp: Any, router: Router, tiles: tuple[Any, ...]) -> Product:
    stacks = {"w1": mlp.experts.gate_up_proj, "w1_scale": mlp.experts.gate_up_proj_scale_inv}
    stacks |= {"w2": mlp.experts.down_proj, "w2_scale": mlp.experts.down_proj_scale_inv}

    def product(rows: glue.Rows, is_dependent: bool) -> Tensor:
        """Its kernels choose their kind of launch themselves."""
        weights, experts = router(rows[0])
        x = rows[0] if rows[0].is_cuda else rows[0].half()  # Triton's interpreter cannot compute in bf16.
        operands = Operands(x=x, **stacks, experts=experts, weights=weights, out=torch.empty_like(x))
        _sglang_moe.run_layer(package, tiles[0], tiles[1], tiles[2], operands)
        return operands.out.bfloat16()

    return product


def _best_tiles(package: Path, mlp: Any, router: Router, like: Tensor) -> tuple[Any, ...]:
    inputs = [(torch.randn_like(like), None) for _ in range(_SCREENED_ROUTINGS)]

    def time(tiles: tuple[Any, ...]) -> float:
        launches = [functools.partial(_sglang(package, mlp, router, tiles), rows, False) for rows in inputs]
        launches[0]()
        return time_once(launches)

    candidates = _sglang_moe.tiles(len(like), mlp.gate.top_k, len(mlp.gate.weight), 1)
    return min(candidates, key=time) if like.is_cuda else candidates[0]


def _humming_experts(
    package: Path, mlp: Any, router: Router, like: Tensor, compiled: Sequence[Callable[..., Any]]
) -> Product:
    stacks, pairs = mlp.experts, len(like) * mlp.gate.top_k
    up = _humming.block_fp8_experts(stacks.gate_up_proj.data, stacks.gate_up_proj_scale_inv.data)
    down = _humming.block_fp8_experts(stacks.down_proj.data, stacks.down_proj_scale_inv.data)
    up_config, down_config = (_humming.config_for(each, pairs, "indexed") for each in (up, down))
    heights = {each["block_shape"][0] for each in (up_config, down_config)}
    quantised, gated, weighted_sum = compiled

    def product(rows: glue.Rows, is_dependent: bool) -> Tensor:
        x = rows[0]
        weights, experts = router(x)
        alignments = {height: align(package, experts, height, up.num_experts) for height in heights}

        def multiply(layer: Any, config: dict[str, Any], a: glue.Rows) -> Tensor:
            sorted_ids, expert_ids, padded = alignments[config["block_shape"][0]]
            return layer(
                a[0],
                x.new_empty(pairs, layer.shape_n),
                input_scale=a[1],
                sorted_ids=sorted_ids,
                expert_ids=expert_ids,
                num_tokens_padded=padded,
                top_k=pairs // len(a[0]),
                compute_config=json.dumps({"gemm_type": "indexed"}),
                tuning_config=json.dumps(config | {"use_pdl": is_dependent}),
            )

        gate_up = multiply(up, up_config, quantised(x, "by row"))
        return weighted_sum(multiply(down, down_config, gated(gate_up, "by row")), weights)

    return product


def layers_of(
    name: str, package: Path, mlps: Sequence[Any], like: Tensor
) -> tuple[list[Product], list[Router]]:
    """They take bf16 rows with the shape of `like`."""
    routers = [Router(package, mlp.gate) for mlp in mlps]
    layers = list(zip(mlps, routers, strict=True))
    if name == "humming":
        compiled = [
            glue.compiled(each, like.device) for each in (glue.quantised, glue.gated, glue.weighted_sum)
        ]
        return [_humming_experts(package, *layer, like, compiled) for layer in layers], routers
    tiles = _best_tiles(package, *layers[0], like)
    return [_sglang(package, *layer, tiles) for layer in layers], routers

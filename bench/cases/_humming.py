"""Calls of Humming's layers, with the configs of its own heuristics."""

import functools
import json
from collections.abc import Callable
from typing import Any

import torch

from cases._sorting import places


def config_for(layer: Any, rows: int, gemm_type: str = "dense") -> dict[str, Any]:
    """Left to choose at launch, it would first compile the kernels of every other size, for minutes."""
    from humming.tune import get_heuristics_config

    configs = get_heuristics_config(layer.humming_config, gemm_type=gemm_type)
    return dict(next(config for low, high, config in configs if low < rows <= high))


def indexed_product(
    experts: torch.Tensor, layer: Any, a: torch.Tensor, out: torch.Tensor, **options: Any
) -> Callable[[], object]:
    """Of an MoE layer, in the form that gathers the tokens itself. The call does no sorting."""
    pairs = experts.numel()
    config = config_for(layer, pairs, "indexed")
    height = config["block_shape"][0]
    rows, padded = places(experts, layer.num_experts, lambda n: -(-n // height) * height)
    listed = experts.new_full((int(padded.sum()),), pairs)
    listed[rows] = torch.arange(pairs).to(listed)
    return functools.partial(
        layer,
        a,
        out,
        sorted_ids=listed,
        expert_ids=torch.repeat_interleave(padded // height).int(),
        num_tokens_padded=padded.sum().int(),
        top_k=pairs // len(a),
        compute_config=json.dumps({"gemm_type": "indexed"}),
        tuning_config=json.dumps(config),
        **options,
    )

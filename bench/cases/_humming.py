"""Calls of Humming's layers, with the configs of its own heuristics."""

import functools
import json
from collections.abc import Callable
from typing import Any

import torch

from cases._sorting import places


def _loaded(weight: torch.Tensor, scales: torch.Tensor, *arguments: Any, **options: Any) -> Any:
    from humming.layer import HummingLayer

    with weight.device:
        layer = HummingLayer(*arguments, **options, torch_dtype=torch.bfloat16)
    layer.load_from_tensors({"weight": weight, "weight_scale": scales})
    layer.transform()
    return layer


def four_bit_layer(words: torch.Tensor, scales: torch.Tensor) -> Any:
    """INT4 if the scales are bf16, and MXFP4 if they are bytes."""
    n, k, is_int = len(words), 8 * words.shape[1], scales.dtype == torch.bfloat16
    schema = {
        "dtype": "uint4" if is_int else "float4e2m1",
        "scale_dtype": "bfloat16" if is_int else "float8e8m0",
        "group_size": k // scales.shape[1],
    }
    return _loaded(words, scales if is_int else scales.view(torch.float8_e8m0fnu), n, k, schema)


def block_fp8_experts(values: torch.Tensor, scales: torch.Tensor) -> Any:
    from humming.schema.fp8 import Fp8WeightSchema

    experts, n, k = values.shape
    block = k // scales.shape[2]
    weights = Fp8WeightSchema(weight_block_size=(block, block)).to_humming_schema(torch.bfloat16)
    inputs = {"dtype": "float8e4m3", "group_size": block}
    return _loaded(values.view(torch.int32), scales, n, k, weights, inputs, num_experts=experts)


def config_for(layer: Any, rows: int, gemm_type: str = "dense") -> dict[str, Any]:
    """Left to choose at launch, it would first compile the kernels of every other size, for minutes."""
    from humming.tune import get_heuristics_config

    return dict(get_heuristics_config(layer.humming_config, shape_m=rows, gemm_type=gemm_type))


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

"""The peer's linear layers. Those that share an input are one product, as in the engines."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from cases import _humming
from cases.dequant_matmul import nibbles
from tilewright_tuner.subject import dequantised
from whole_model.glue import Rows
from whole_model.models import BLOCK

LIBRARIES = {"bf16": "cuBLAS", "fp8": "DeepGEMM", "int4": "Humming"}

Product = Callable[[Rows, bool], Tensor]
"""Of the input, and whether its launch is a programmatic dependent one."""


def _joined(modules: Sequence[Any], name: str) -> Tensor:
    """With no copy if they lie end to end in one tensor, as a switched model's do."""
    parts = [getattr(each, name).data for each in modules]
    first = parts[0]
    end = first.data_ptr()
    for part in parts:
        is_shared = part.untyped_storage().data_ptr() == first.untyped_storage().data_ptr()
        if not (is_shared and part.is_contiguous() and part.data_ptr() == end):
            return torch.cat(parts)
        end += part.nbytes
    return first.as_strided((sum(map(len, parts)), first.shape[1]), (first.shape[1], 1))


def _deepgemm(weight: Tensor, scales: Tensor) -> Product:
    import deep_gemm

    def product(rows: Rows, is_dependent: bool) -> Tensor:
        out = weight.new_empty(len(rows[0]), len(weight), dtype=torch.bfloat16)
        deep_gemm.set_pdl(is_dependent)
        deep_gemm.fp8_gemm_nt(rows, (weight, scales), out, compiled_dims="nk")
        return out

    return product


def _humming_int4(words: Tensor, scales: Tensor, tokens: int) -> Product:
    layer = _humming.four_bit_layer(words, scales)
    config = _humming.config_for(layer, tokens)

    def product(rows: Rows, is_dependent: bool) -> Tensor:
        # The call's own `use_pdl` is only for the kernel that quantises an input.
        tuning = json.dumps(config | {"use_pdl": is_dependent})
        return layer(rows[0], rows[0].new_empty(tokens, layer.shape_n), tuning_config=tuning)

    return product


def _rehearsed(values: Tensor, scales: Tensor) -> Product:
    weight = dequantised(values, scales, len(values) // len(scales), BLOCK)

    def product(rows: Rows, is_dependent: bool) -> Tensor:
        x = rows[0].float() if rows[1] is None else dequantised(rows[0], rows[1], 1, BLOCK)
        return functional.linear(x, weight).bfloat16()

    return product


def product_of(modules: Sequence[Any], tokens: int) -> Product:
    if hasattr(modules[0], "weight_packed"):
        words, scales = _joined(modules, "weight_packed"), _joined(modules, "weight_scale")
        if words.is_cuda:
            return _humming_int4(words, scales, tokens)
        return _rehearsed(nibbles(words.view(torch.uint8)) - 8, scales)
    weight = _joined(modules, "weight")
    if hasattr(modules[0], "weight_scale_inv"):
        return (_deepgemm if weight.is_cuda else _rehearsed)(weight, _joined(modules, "weight_scale_inv"))
    return lambda rows, is_dependent: functional.linear(rows[0], weight)

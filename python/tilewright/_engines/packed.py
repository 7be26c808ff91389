"""Linear layers with only their weights quantised, which are packed for `dequant_matmul` once loaded."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from tilewright import torch as kernels

# Made from the library's descriptions when it is imported.
_described: Any = kernels
_UNTIMED = "the format has not been timed"
SLOWER = {"INT4": "", "MXFP4": "", "INT8": _UNTIMED, "FP8": _UNTIMED, "NVFP4": _UNTIMED}


def layers_of(weight_format: str) -> str:
    return f"linear layers with {weight_format} weights and 16-bit activations"


def integer_tensors(codes: Tensor, scales: Tensor, columns: int, **others: Tensor | None) -> dict[str, Any]:
    """As compressed-tensors names them. Each has a row for a channel, or for a word of channels."""
    shape = torch.tensor([len(codes), columns], device="cpu")
    return {"weight_packed": codes, "weight_scale": scales, "weight_shape": shape, **others}


def install(
    layer: Any,
    packed: Mapping[str, Any],
    names: tuple[str, str],
    replace: Callable[[Any, str, Tensor], None],
) -> None:
    """The result takes the place of the layer's weight and scale, which `names` gives."""
    scales = "channel_scales" if packed.get("group_scales") is None else "group_scales"
    places = {"codes": names[0], scales: names[1]}
    tensors = {operand: each for operand, each in packed.items() if isinstance(each, Tensor)}
    layer.tilewright_operands = {operand: places.get(operand, f"tilewright_{operand}") for operand in tensors}
    layer.tilewright_options = {name: each for name, each in packed.items() if name not in tensors}
    for operand, name in layer.tilewright_operands.items():
        replace(layer, name, tensors[operand])


def is_installed(layer: Any) -> bool:
    return hasattr(layer, "tilewright_operands")


def linear(layer: Any, x: Tensor, bias: Tensor | None) -> Tensor:
    operands = {operand: getattr(layer, name).data for operand, name in layer.tilewright_operands.items()}
    return _described.dequant_matmul(x, bias=bias, **operands, **layer.tilewright_options)

"""SGLang's linear layers with only their weights quantised, which it would pack for Marlin."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tilewright import torch as kernels
from tilewright._engines import packed
from tilewright._engines.choice import HALVES, NOT_HALVES, NOT_INVARIANT, report, takes
from tilewright._native import InputError
from tilewright.sglang import _is_deterministic
from tilewright.sglang._plugin import around


class _Checkpoint(NamedTuple):
    """A loaded layer, as `pack_weights` takes it."""

    weight_format: str
    tensors: dict[str, Any]
    names: tuple[str, str] = ("weight_packed", "weight_scale")
    method: str = "compressed-tensors"
    group_size: int = 0


def _gptq(scheme: Any, layer: Any) -> _Checkpoint:
    """Marlin takes only symmetric checkpoints, so SGLang never reads their zero points."""
    config = scheme.quant_config
    columns = len(layer.qweight) * config.pack_factor
    order = layer.g_idx.data if config.desc_act else None
    tensors = packed.integer_tensors(layer.qweight.data.T, layer.scales.data.T, columns, weight_g_idx=order)
    name = f"INT{32 // config.pack_factor}"
    return _Checkpoint(name, tensors, ("qweight", "scales"), group_size=config.group_size)


def _awq(scheme: Any, layer: Any) -> _Checkpoint:
    config = scheme.quant_config
    tensors = {name: getattr(layer, name).data for name in ("qweight", "qzeros", "scales")}
    name = f"INT{32 // config.pack_factor}"
    return _Checkpoint(name, tensors, ("qweight", "scales"), "awq", config.group_size)


def _integers(scheme: Any, layer: Any) -> _Checkpoint:
    config = scheme.kernel_config
    tensors = packed.integer_tensors(
        layer.weight_packed.data,
        layer.weight_scale.data,
        config.partition_weight_shape[0],
        weight_zero_point=layer.weight_zero_point.data if config.zero_points else None,
        weight_g_idx=layer.weight_g_idx.data if config.has_g_idx else None,
    )
    return _Checkpoint(f"INT{32 // scheme.pack_factor}", tensors, group_size=config.group_size)


def _fp4(scheme: Any, layer: Any) -> _Checkpoint:
    tensors = {"weight_packed": layer.weight_packed.data, "weight_scale": layer.weight_scale.data}
    if not hasattr(layer, "weight_global_scale"):
        return _Checkpoint("MXFP4", tensors)
    # A fused layer has one for each part. Packing refuses it unless they are the same.
    return _Checkpoint("NVFP4", {**tensors, "weight_global_scale": layer.weight_global_scale.data.unique()})


def _fp8(scheme: Any, layer: Any) -> _Checkpoint:
    scales = layer.weight_scale.data.flatten()
    if len(scales) != len(layer.weight):
        scales = scales.repeat_interleave(torch.tensor(layer.logical_widths, device=scales.device))
    return _Checkpoint(
        "FP8", {"weight": layer.weight.data, "weight_scale": scales}, ("weight", "weight_scale")
    )


def _replace(layer: Any, name: str, tensor: Tensor) -> None:
    setattr(layer, name, torch.nn.Parameter(tensor, requires_grad=False))


def _pack(
    read: Callable[[Any, Any], _Checkpoint], theirs: Callable[..., None], scheme: Any, layer: Any
) -> None:
    if packed.is_installed(layer):  # SGLang prepares every layer again after it updates any.
        return
    weight_format, tensors, names, method, group_size = read(scheme, layer)
    what = packed.layers_of(weight_format)
    dtype = getattr(layer, "params_dtype", getattr(layer, names[1]).dtype)  # An output layer has none.
    objections = {NOT_HALVES: dtype not in HALVES, NOT_INVARIANT: _is_deterministic()}
    if takes(what, getattr(layer, names[0]).device.type, objections, packed.SLOWER[weight_format]):
        try:
            result = kernels.pack_weights(method, tensors, dtype, group_size=group_size)
        except InputError as refusal:
            report(f"some {what}", str(refusal))
        else:
            packed.install(layer, result, names, _replace)
            layer.wna16_repacked = True  # Or SGLang would read our codes as the checkpoint's.
            return
    theirs(scheme, layer)


def _apply(
    theirs: Callable[..., Tensor], scheme: Any, layer: Any, x: Tensor, bias: Tensor | None = None
) -> Tensor:
    return packed.linear(layer, x, bias) if packed.is_installed(layer) else theirs(scheme, layer, x, bias)


def register() -> None:
    compressed = "compressed_tensors.schemes.compressed_tensors"
    for scheme, read in (
        ("gptq.schemes.gptq_marlin.GPTQMarlinLinearScheme", _gptq),
        ("awq.schemes.awq_marlin.AWQMarlinLinearScheme", _awq),
        (f"{compressed}_wNa16.CompressedTensorsWNA16", _integers),
        (f"{compressed}_w4a16_mxfp4.CompressedTensorsW4A16Mxfp4", _fp4),
        (f"{compressed}_w4a16_nvfp4.CompressedTensorsW4A16Fp4", _fp4),
        (f"{compressed}_w8a16_fp8.CompressedTensorsW8A16Fp8", _fp8),
    ):
        around(f"layers.quantization.{scheme}.process_weights_after_loading", functools.partial(_pack, read))
        around(f"layers.quantization.{scheme}.apply_weights", _apply)

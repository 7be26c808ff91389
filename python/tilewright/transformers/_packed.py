"""Linear layers of compressed-tensors with integer weights, which transformers would widen to 16 bits."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tilewright import torch as kernels

_BY_CHANNEL = ("weight_packed", "weight_scale", "weight_zero_point", "bias")
_ZEROS_IN_A_WORD, _LEAST_GROUP = 8, 16


def _group_size(module: Any) -> int:
    """0 for a whole channel."""
    return max(int(module.quantization_scheme.weights.group_size or 0), 0)


def is_packed(module: Any) -> bool:
    if type(module) is not torch.nn.Linear or not hasattr(module, "weight_packed"):
        return False
    scheme = module.quantization_scheme
    return bool(
        scheme.weights.type == "int"
        and scheme.weights.num_bits in (4, 8)
        and scheme.weights.strategy in ("group", "channel")
        and _group_size(module) % _LEAST_GROUP == 0
        and module.out_features % _ZEROS_IN_A_WORD == 0
        and scheme.input_activations is None
        and scheme.output_activations is None
        # A rotation of the input, for one, would be in a module within it.
        and module.state_dict().keys() <= {*_BY_CHANNEL, "weight_shape"}
        and not any(True for _ in module.children())
    )


def are_alike(modules: Sequence[Any]) -> bool:
    forms = (each.quantization_scheme.weights for each in modules)
    return len({(each.num_bits, each.group_size, each.symmetric) for each in forms}) == 1


def pack(modules: Sequence[Any], dtype: torch.dtype) -> dict[str, Any]:
    """The arguments of one `dequant_matmul` for them all."""
    tensors = {
        name: torch.cat([getattr(each, name).data for each in modules])
        for name in _BY_CHANNEL
        if getattr(modules[0], name, None) is not None
    }
    shape = [sum(each.out_features for each in modules), modules[0].in_features]
    tensors["weight_shape"] = torch.tensor(shape, device="cpu")
    return kernels.pack_weights("compressed-tensors", tensors, dtype, group_size=_group_size(modules[0]))


def _widening(module: Any, x: Tensor) -> Tensor:
    """For the calls that go back to transformers."""
    from compressed_tensors.compressors import PackedQuantizationCompressor  # type: ignore[import-not-found]

    tensors = module.state_dict()
    if "weight" not in tensors:
        tensors = PackedQuantizationCompressor.decompress(tensors, module.quantization_scheme)
    return torch.nn.functional.linear(x, tensors["weight"].to(x.dtype), module.bias)


def keep_packed(model: Any, layers: Any) -> None:
    """Removes the hook that widens the whole model at its first call, unless some module needs that."""
    quantised = {each for each in model.modules() if hasattr(each, "quantization_scheme")}
    if hasattr(model, "ct_decompress_hook") and quantised <= set(filter(is_packed, layers.modules())):
        model.ct_decompress_hook.remove()
        del model.ct_decompress_hook
        for module in quantised:
            module.forward = functools.partial(_widening, module)

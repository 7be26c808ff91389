"""vLLM's linear kernels for quantised weights and 16-bit activations."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

from typing import Any

import torch
from torch import Tensor
from vllm import envs
from vllm.model_executor.kernels import linear
from vllm.model_executor.utils import replace_parameter
from vllm.scalar_type import scalar_types

from tilewright import torch as kernels
from tilewright._engines import packed
from tilewright._engines.choice import HALVES, NOT_HALVES, NOT_INVARIANT, Objections
from tilewright.vllm._kernel import Answer, OnAnyDevice, answer, model_dtype

_LEAST_GROUP = 16
# By whether there are zero points.
_INTEGERS = {
    False: (scalar_types.uint4b8, scalar_types.uint8b128),
    True: (scalar_types.uint4, scalar_types.uint8),
}


def _answer(weight_format: str, dtype: torch.dtype, objections: Objections) -> Answer:
    shared = {NOT_HALVES: dtype not in HALVES, NOT_INVARIANT: envs.VLLM_BATCH_INVARIANT}
    slower = packed.SLOWER.get(weight_format, "")
    return answer(packed.layers_of(weight_format), {**objections, **shared}, slower)


class _WeightOnly(OnAnyDevice):
    @classmethod
    def executed_activation_key(cls, activation_quant_key: Any) -> None:
        return None

    def _pack(
        self,
        layer: Any,
        method: str,
        tensors: dict[str, Any],
        names: tuple[str, str] = ("weight", "weight_scale"),
        **sizes: int,
    ) -> None:
        result = kernels.pack_weights(method, tensors, layer.params_dtype, **sizes)
        packed.install(layer, result, names, replace_parameter)

    def apply_weights(self, layer: Any, x: Tensor, bias: Tensor | None = None) -> Tensor:
        return packed.linear(layer, x, bias)


class TilewrightWNA16LinearKernel(_WeightOnly, linear.MPLinearKernel):
    """GPTQ, AWQ and compressed-tensors."""

    @classmethod
    def get_min_capability(cls) -> int:
        return 0

    @classmethod
    def can_implement(cls, config: Any) -> Answer:
        columns, group = config.partition_weight_shape[0], config.group_size
        is_integer = config.weight_type in _INTEGERS[config.zero_points]
        objections = {
            "the codes are not integers of 4 or 8 bits": not is_integer,
            f"the groups are not whole multiples of {_LEAST_GROUP}": 0 < group < config.full_weight_shape[0]
            and (group % _LEAST_GROUP or columns % group),
            "the result has a type of its own": config.out_type not in (None, config.act_type),
        }
        name = f"INT{config.weight_type.size_bits}" if is_integer else str(config.weight_type)
        return _answer(name, config.act_type, objections)

    def process_weights_after_loading(self, layer: Any) -> None:
        def by_channel(parameter: Any) -> Tensor:
            return parameter.data if parameter.output_dim == 0 else parameter.data.T

        codes, scales, zeros = self._get_weight_params(layer)
        tensors = packed.integer_tensors(
            by_channel(codes),
            by_channel(scales),
            self.config.partition_weight_shape[0],
            weight_zero_point=by_channel(zeros) if self.config.zero_points else None,
        )
        result = kernels.pack_weights(
            "compressed-tensors", tensors, self.config.act_type, group_size=self.config.group_size
        )
        packed.install(layer, result, (self.w_q_name, self.w_s_name), replace_parameter)


class TilewrightW8A16Fp8LinearKernel(_WeightOnly, linear.Fp8LinearKernel):
    @classmethod
    def can_implement(cls, config: Any) -> Answer:
        block = config.weight_quant_key.scale.group_shape
        is_odd = block.col > 1 and (block.col % _LEAST_GROUP or (block.row > 1 and block.row % _LEAST_GROUP))
        return _answer("FP8", config.input_dtype, {f"a block is no multiple of {_LEAST_GROUP}": is_odd})

    def process_weights_after_loading(self, layer: Any) -> None:
        block = self.config.weight_quant_key.scale.group_shape
        name = "weight_scale" if getattr(layer, "weight_scale_inv", None) is None else "weight_scale_inv"
        scale = getattr(layer, name).data
        if block.col > 1:
            tensors = {"weight": layer.weight.data, "weight_scale": scale}
            self._pack(layer, "fp8", tensors, ("weight", name), group_size=block.col, block_n=block.row)
        else:  # vLLM has transposed these.
            self._pack(layer, "fp8", {"weight": layer.weight.data.T, "weight_scale": scale.flatten()})

    def apply_scaled_mm(self, **_: Any) -> Tensor:
        raise TypeError("the activations of a weight-only layer are not quantised")


class TilewrightMxFp4LinearKernel(_WeightOnly, linear.MxFp4LinearKernel):
    @classmethod
    def can_implement(cls, config: Any) -> Answer:
        return _answer("MXFP4", model_dtype(), {})

    def process_weights_after_loading(self, layer: Any) -> None:
        tensors = {"weight_packed": layer.weight.data, "weight_scale": layer.weight_scale.data}
        self._pack(layer, "compressed-tensors", tensors)


class TilewrightNvFp4LinearKernel(_WeightOnly, linear.NvFp4LinearKernel):
    """vLLM asks it only about checkpoints that quantise activations too."""

    @classmethod
    def can_implement(cls, config: Any) -> Answer:
        return _answer("NVFP4", config.act_dtype or model_dtype(), {})

    def process_weights_after_loading(self, layer: Any) -> None:
        tensors = {"weight": layer.weight.data, "weight_scale": layer.weight_scale.data}
        self._pack(layer, "modelopt", {**tensors, "weight_scale_2": layer.weight_global_scale.data})

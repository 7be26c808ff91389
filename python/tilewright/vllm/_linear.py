"""vLLM's linear kernels for quantised activations, and the place of all ours in its tables.

vLLM quantises FP8 activations itself, because its compiler fuses that with the norm or activation before.
"""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

from typing import Any

import torch
from torch import Tensor
from vllm import envs
from vllm.config import get_current_vllm_config, set_current_vllm_config
from vllm.model_executor.kernels import linear
from vllm.model_executor.layers.fusion.quant_activation import as_quantized_activation
from vllm.model_executor.layers.quantization.utils import quant_utils as keys
from vllm.model_executor.layers.quantization.utils.w8a8_utils import prepare_int8_scaled_mm_weights
from vllm.platforms import current_platform

from tilewright import torch as kernels
from tilewright._engines.choice import HALVES, NOT_HALVES, NOT_INVARIANT, report
from tilewright.vllm import _weight_only, w8a8_triton_block_scaled_mm
from tilewright.vllm._kernel import Answer, OnAnyDevice, answer, model_dtype

_BLOCK_FP8 = "block FP8 linear layers"


class TilewrightFp8BlockLinearKernel(OnAnyDevice, linear.Fp8BlockLinearKernel):
    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self._vllm_config = get_current_vllm_config()

    @classmethod
    def can_implement(cls, config: Any) -> Answer:
        scale, block = config.activation_quant_key.scale, config.weight_quant_key.scale.group_shape
        objections = {
            NOT_HALVES: config.out_dtype not in HALVES,
            "the activations are not quantised as they come, by the weights' blocks": scale.static
            or tuple(scale.group_shape) != (1, block.col)
            or block.row < 1,
        }
        return answer(_BLOCK_FP8, objections)

    @classmethod
    def supports_batch_invariance(cls) -> bool:
        return True

    def input_quant_key(self) -> Any:
        key = self.config.activation_quant_key
        return key if key == keys.kFp8Dynamic128Sym and not self.config.activation_scale_ue8m0 else None

    def process_weights_after_loading(self, layer: Any) -> None:
        if not getattr(layer, "is_bmm", False):
            super().process_weights_after_loading(layer)
            return
        # The model marks the layer only after the choice, and then reads it in the layout of vLLM's kernel.
        report(_BLOCK_FP8, "the model multiplies by the layer's weights itself")
        platform = current_platform._enum
        others = [each for each in linear._POSSIBLE_FP8_BLOCK_KERNELS[platform] if each is not type(self)]
        with set_current_vllm_config(self._vllm_config):
            theirs = linear.choose_scaled_mm_linear_kernel(
                self.config, {platform: others}, quantization="fp8_block_w8a8"
            )(self.config)
        theirs.process_weights_after_loading(layer)
        self.apply_weights = theirs.apply_weights

    def apply_block_scaled_mm(self, A: Tensor, B: Tensor, As: Tensor, Bs: Tensor) -> Tensor:
        block = list(self.weight_group_shape)
        return w8a8_triton_block_scaled_mm(A, B.data, As, Bs.data, block, self.config.out_dtype)


class TilewrightFp8LinearKernel(OnAnyDevice, linear.Fp8LinearKernel):
    @classmethod
    def can_implement(cls, config: Any) -> Answer:
        groups = [key.scale.group_shape for key in (config.activation_quant_key, config.weight_quant_key)]
        objections = {
            NOT_HALVES: config.out_dtype not in HALVES,
            NOT_INVARIANT: envs.VLLM_BATCH_INVARIANT,
            "a scale is not for a whole row or tensor": not all(
                each.is_per_tensor() or each.is_per_token() or each.is_per_channel() for each in groups
            ),
        }
        return answer("FP8 linear layers scaled by tensor or channel", objections)

    def input_quant_key(self) -> Any:
        key = self.config.activation_quant_key
        return key if key in (keys.kFp8StaticTensorSym, keys.kFp8DynamicTokenSym) else None

    def apply_scaled_mm(
        self,
        *,
        A: Tensor,
        B: Tensor,
        out_dtype: torch.dtype,
        As: Tensor,
        Bs: Tensor,
        bias: Tensor | None,
        output_shape: list[int],
    ) -> Tensor:
        product = kernels.fp8_scaled_matmul(A, B.data.T, As.flatten(), Bs.data.flatten(), bias, out_dtype)
        return product.view(*output_shape)


class TilewrightInt8LinearKernel(OnAnyDevice, linear.Int8LinearKernel):
    @classmethod
    def can_implement(cls, config: Any) -> Answer:
        is_other = config.is_static_input_scheme or not config.input_symmetric
        objections = {
            NOT_HALVES: model_dtype() not in HALVES,
            "the activations have a static scale or a zero point": is_other,
        }
        return answer("INT8 linear layers", objections)

    @classmethod
    def supports_batch_invariance(cls) -> bool:
        return True

    def input_quant_key(self) -> Any:
        return keys.kInt8DynamicTokenSym

    def process_weights_after_loading(self, layer: Any) -> None:
        prepare_int8_scaled_mm_weights(layer, self.config, self.layer_param_names)

    def apply_weights(self, layer: Any, x: Any, bias: Tensor | None = None) -> Tensor:
        weight, scale = (each.data for each in self._get_layer_params(layer)[:2])
        if (given := as_quantized_activation(x, self.input_quant_key())) is None:
            (q, scales), shape, dtype = kernels.token_quant(x), x.shape, x.dtype
        else:
            flat = given.flatten()
            q, scales, shape, dtype = flat.data, flat.scale, given.orig_shape, given.orig_dtype
        channels = weight.shape[1]
        product = kernels.int8_scaled_matmul(
            q, weight.T, scales, scale.flatten().expand(channels), bias, dtype
        )
        return product.view(*shape[:-1], channels)


def register() -> None:
    # `register_linear_kernel` appends to these, where a kernel is never reached.
    for table, kernel in (
        (linear._POSSIBLE_FP8_BLOCK_KERNELS, TilewrightFp8BlockLinearKernel),
        (linear._POSSIBLE_FP8_KERNELS, TilewrightFp8LinearKernel),
        (linear._POSSIBLE_INT8_KERNELS, TilewrightInt8LinearKernel),
        (linear._POSSIBLE_KERNELS, _weight_only.TilewrightWNA16LinearKernel),
        (linear._POSSIBLE_WFP8A16_KERNELS, _weight_only.TilewrightW8A16Fp8LinearKernel),
        (linear._POSSIBLE_MXFP4_KERNELS, _weight_only.TilewrightMxFp4LinearKernel),
        (linear._POSSIBLE_NVFP4_KERNELS, _weight_only.TilewrightNvFp4LinearKernel),
    ):
        table.setdefault(current_platform._enum, []).insert(0, kernel)
    # Here, as for experts and in SGLang, we stand in for Triton's kernel even where it is asked for by name.
    linear._LINEAR_BACKEND_KERNEL_MAP["triton"].add(TilewrightFp8BlockLinearKernel)

"""vLLM's experts. Ours stand in for its Triton kernel, which has the same layout and takes what we leave."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

from typing import Any

import torch
from torch import Tensor
from vllm import envs
from vllm.model_executor.layers.fused_moe.activation import ApplyMoEActivationConfig
from vllm.model_executor.layers.fused_moe.experts.triton_moe import TritonExperts
from vllm.model_executor.layers.fused_moe.routed_experts import RoutedExperts
from vllm.platforms import current_platform

from tilewright._engines import any_given
from tilewright._engines.choice import NOT_INVARIANT, report, takes
from tilewright._engines.experts import EXPERTS, OTHER_QUANTISING, Experts, objections_to
from tilewright.vllm._layers import after_building


def _has_our_quantising(config: Any, rows: int) -> bool:
    """`rows` are those of an expert's gate."""
    if config.weight_quant_dtype is None:
        return config.quant_dtype is None
    if not (config.use_fp8_w8a8 or config.use_int8_w8a8):
        return False
    if any_given(config.a1_scale, config.a2_scale, config.w1_zp) or config.w1_scale.dtype != torch.float32:
        return False
    if config.block_shape:
        return bool(rows % config.block_shape[0] == 0 and config.w1_scale.dim() == 3)
    return bool(config.per_act_token_quant and config.w1_scale[0].numel() == 2 * rows)


class TilewrightExperts(TritonExperts):
    def __init__(self, moe_config: Any, quant_config: Any, **options: Any) -> None:
        super().__init__(moe_config, quant_config, **options)
        moe = moe_config
        objections = {
            **objections_to(moe.in_dtype, moe.num_local_experts, moe.experts_per_token, moe.activation.value),
            "the activation is clamped or scaled": self.activation_config != ApplyMoEActivationConfig(),
            OTHER_QUANTISING: not _has_our_quantising(quant_config, moe.intermediate_size_per_partition),
            NOT_INVARIANT: envs.VLLM_BATCH_INVARIANT,
            "the experts have LoRA adapters": moe.is_lora_enabled,
            "the tokens are sent to the experts' GPUs": moe.moe_parallel_config.use_all2all_kernels,
            "the model sums the experts' results itself": self.defer_finalize,
        }
        self._is_suited = takes(EXPERTS, current_platform.device_type, objections)

    @property
    def is_taken(self) -> bool:
        """A model may set that hook at any time, to get the experts' results before their sum."""
        return self._is_suited and self.post_gemm2_hook is None

    @property
    def expects_unquantized_inputs(self) -> bool:
        return self.is_taken or bool(super().expects_unquantized_inputs)

    def workspace_shapes(self, M: int, N: int, K: int, *others: Any, **keywords: Any) -> Any:
        if self.is_taken:
            return (0,), (0,), (M, K)
        return super().workspace_shapes(M, N, K, *others, **keywords)

    def apply(self, **call: Any) -> Any:
        if not self.is_taken:
            return super().apply(**call)
        ids: Tensor = call["topk_ids"]
        weights: Tensor = call["topk_weights"]
        if (local_ids := call["expert_map"]) is not None:
            ids = torch.where(ids < 0, ids, local_ids[ids])
        if call["apply_router_weight_on_input"]:  # vLLM has done so.
            weights = torch.ones_like(weights)
        scales, biases = (self.w1_scale, self.w2_scale), (self.w1_bias, self.w2_bias)
        experts = Experts(call["w1"], call["w2"], *scales, *biases, self.block_shape)
        experts.run(call["hidden_states"], ids, weights, call["activation"].value, call["output"])
        return None


def _adjust(layer: Any) -> None:
    method = layer.quant_method
    chosen = getattr(method, "experts_cls", None)
    if chosen is TritonExperts:
        method.experts_cls = TilewrightExperts
    else:
        name = (chosen or type(method)).__name__
        report(EXPERTS, f"vLLM chose {name}, and we stand in only for --moe-backend triton")


def register() -> None:
    after_building(RoutedExperts, _adjust)

"""SGLang's experts. Ours stand in for its Triton runner, which has the same layout and takes what we leave.

A runner under a name of our own would never be built: the quantisation methods know only SGLang's.
"""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.layers.moe.token_dispatcher.standard import StandardCombineInput
from torch import Tensor

from tilewright._engines import any_given
from tilewright._engines.choice import NOT_INVARIANT, Objections, takes
from tilewright._engines.experts import EXPERTS, OTHER_QUANTISING, Experts, objections_to
from tilewright.sglang import _is_deterministic
from tilewright.sglang._plugin import around


def _objections(x: Tensor, w1: Tensor, ids: Tensor, config: Any) -> Objections:
    return {
        **objections_to(x.dtype, len(w1), ids.shape[1], config.activation if config.is_gated else ""),
        "the activation is clamped or scaled": any_given(
            config.gemm1_alpha, config.gemm1_clamp_limit, config.swiglu_limit
        ),
        NOT_INVARIANT: _is_deterministic(),
        "the routing's weights multiply the input": config.apply_router_weight_on_input,
        "the model sums the experts' results itself": config.no_combine,
        "the weights are padded": w1.shape[2] != x.shape[1],
    }


def _has_our_quantising(info: Any, dtype: torch.dtype) -> bool:
    if not (info.use_fp8_w8a8 or info.use_int8_w8a8):
        return bool(info.w13_weight.dtype == dtype)
    if any_given(info.a13_scale, info.a2_scale, info.w13_zp) or info.w13_scale.dtype != torch.float32:
        return False
    if info.block_shape:
        is_whole = info.w2_weight.shape[2] % info.block_shape[0] == 0
        return bool(is_whole and info.w2_block_shape in (None, info.block_shape))
    return bool(info.per_channel_quant)


def _takes(runner: Any, dispatched: Any, info: Any) -> bool:
    x = dispatched.hidden_states
    objections: Objections = {
        "we stand in only for --moe-runner-backend triton": not runner.runner_backend.is_triton(),
        "the experts have LoRA adapters": runner.lora_enabled,
        "the tokens are sent to the experts' GPUs": runner.fused_func is None,
    }
    if not any(objections.values()):
        objections = {
            OTHER_QUANTISING: not _has_our_quantising(info, x.dtype),
            "the tokens come quantised": dispatched.hidden_states_pre_quant is not None,
            "on ROCm the scaling may be the model's": torch.version.hip
            and runner.config.routed_scaling_factor not in (None, 1),
            "the gate's rows alternate with the others": info.fuse_swiglu_interleaved,
            **_objections(x, info.w13_weight, dispatched.topk_output.topk_ids, runner.config),
        }
    return takes(EXPERTS, x.device.type, objections)


def _run(
    theirs: Callable[..., Any], runner: Any, dispatch_output: Any, quant_info: Any, lora_info: Any = None
) -> Any:
    if not _takes(runner, dispatch_output, quant_info):
        return theirs(runner, dispatch_output, quant_info, lora_info)
    x, routing, info, config = (
        dispatch_output.hidden_states,
        dispatch_output.topk_output,
        quant_info,
        runner.config,
    )
    scales, biases = (info.w13_scale, info.w2_scale), (info.b13, info.b2)
    experts = Experts(info.w13_weight, info.w2_weight, *scales, *biases, info.block_shape)
    out = x if config.inplace else torch.empty_like(x)
    scaling = 1.0 if config.routed_scaling_factor is None else float(config.routed_scaling_factor)
    experts.run(x, routing.topk_ids, routing.topk_weights, config.activation, out, scaling)
    return StandardCombineInput(hidden_states=out)


def _run_native(
    theirs: Callable[..., Tensor], layer: Any, x: Tensor, topk_output: Any, moe_runner_config: Any
) -> Tensor:
    """On a CPU without AMX, 16-bit experts pass the runner by, and the model applies any scaling."""
    ids, config = topk_output.topk_ids, moe_runner_config
    objections = {
        OTHER_QUANTISING: layer.w13_weight.dtype != x.dtype,
        **_objections(x, layer.w13_weight, ids, config),
    }
    if not takes(EXPERTS, x.device.type, objections):
        return theirs(layer, x, topk_output, config)
    biases = (getattr(layer, "w13_weight_bias", None), getattr(layer, "w2_weight_bias", None))
    experts = Experts(layer.w13_weight, layer.w2_weight, None, None, *biases)
    return experts.run(x, ids, topk_output.topk_weights, config.activation, torch.empty_like(x))


def register() -> None:
    around("layers.moe.moe_runner.runner.MoeRunner.run", _run)
    around("layers.moe.fused_moe_native.moe_forward_native", _run_native)

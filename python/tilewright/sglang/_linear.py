"""SGLang's 16-bit, FP8 and INT8 linear layers. They have no registry, so its hooks wrap their functions.

Models compare a layer's function with DeepGEMM's before they fuse the quantising that comes before it. A hook
keeps that true, and a function of our own from `dispatch_w8a8_block_fp8_linear` would not.
"""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.layers.quantization.fp8_utils import get_fp8_gemm_runner_backend
from sglang.srt.layers.quantization.unquant import (
    UnquantizedEmbeddingMethod,
    UnquantizedLinearMethod,
    get_bf16_gemm_backend,
)
from torch import Tensor

from tilewright import torch as kernels
from tilewright._engines import any_given, dense
from tilewright._engines.choice import HALVES, NOT_HALVES, NOT_INVARIANT, UNKNOWN_OPTION, takes
from tilewright.sglang import _is_deterministic
from tilewright.sglang._plugin import around

# Made from the library's descriptions when it is imported.
_described: Any = kernels
_FP8 = (torch.float8_e4m3fn, torch.float8_e4m3fnuz)
_Theirs = Callable[..., Tensor]


def _biased(product: Tensor, bias: Tensor | None) -> Tensor:
    return product if bias is None else product.add_(bias)


def _is_for_amx(layer: Any) -> bool:
    return bool(getattr(layer, "use_intel_amx_backend", False))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _names_a_kernel(is_fp8: bool) -> bool:
    """Whether --fp8-gemm-backend or --bf16-gemm-backend does, other than Triton's."""
    backend = get_fp8_gemm_runner_backend() if is_fp8 else get_bf16_gemm_backend()
    return backend.value not in ("auto", "triton")


def _unquantised(theirs: _Theirs, method: Any, layer: Any, x: Tensor, bias: Tensor | None = None) -> Tensor:
    is_own = _is_for_amx(layer) or _names_a_kernel(False)
    if dense.takes_dense(x, layer.weight, bias, _is_deterministic(), is_own):
        return dense.linear(x, layer.weight)
    return theirs(method, layer, x, bias)


def _logits(
    theirs: _Theirs, processor: Any, hidden_states: Tensor, lm_head: Any, *others: Any, **keywords: Any
) -> Tensor:
    # ModelOpt's and AutoRound's checkpoints give the second to an output layer that they exempt.
    if type(getattr(lm_head, "quant_method", None)) in (UnquantizedEmbeddingMethod, UnquantizedLinearMethod):
        is_own = _is_for_amx(lm_head) or any_given(
            hasattr(lm_head, "apply_lora"),
            processor.use_fp32_lm_head,
            processor.use_fp32_lm_head_output,
            processor.rl_on_policy_target,
        )
        if dense.takes_dense(hidden_states, lm_head.weight, None, _is_deterministic(), is_own):
            return dense.linear(hidden_states, lm_head.weight)
    return theirs(processor, hidden_states, lm_head, *others, **keywords)


def _block_fp8(
    theirs: _Theirs,
    input: Tensor,
    weight: Tensor,
    block_size: list[int],
    weight_scale: Tensor,
    input_scale: Tensor | None = None,
    bias: Tensor | None = None,
    act_scale_ue8m0: bool = False,
    *others: Any,
    **keywords: Any,
) -> Tensor:
    rows = input.view(-1, input.shape[-1])
    block_n, block_k = block_size
    objections = {
        "--fp8-gemm-backend names another kernel": _names_a_kernel(True),
        UNKNOWN_OPTION: any_given(*others, *keywords.values()),
        NOT_HALVES: input_scale is None and input.dtype not in HALVES,
        "the weights are not FP8 in whole blocks": weight.dtype not in _FP8 or weight.shape[1] % block_k,
        "the scales are packed or padded": weight_scale.dtype != torch.float32
        or (input_scale is not None and input_scale.dtype != torch.float32)
        or (input_scale is not None and input_scale.numel() * block_k != rows.numel()),
    }
    if not takes("block FP8 linear layers", weight.device.type, objections):
        operands = (input, weight, block_size, weight_scale, input_scale, bias, act_scale_ue8m0)
        return theirs(*operands, *others, **keywords)
    weight, weight_scale, is_invariant = weight.data, weight_scale.data, _is_deterministic()
    if input_scale is None and not act_scale_ue8m0:
        product = kernels.block_fp8_linear(
            input, weight, weight_scale, block_n, block_k, batch_invariant=is_invariant
        )
        return _biased(product, bias)
    if input_scale is None:
        q, scales = kernels.group_quant(rows, block_k, weight.dtype, power_of_two=True)
    else:
        q, scales = rows, input_scale.reshape(len(rows), rows.shape[1] // block_k)
    dtype = input.dtype if input_scale is None else torch.bfloat16
    product = kernels.block_fp8_matmul(
        q, weight, scales, weight_scale, block_n, block_k, dtype, batch_invariant=is_invariant
    )
    return _biased(product, bias).view(*input.shape[:-1], len(weight))


def _scaled_fp8(
    theirs: _Theirs,
    input: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    input_scale: Tensor | None = None,
    *others: Any,
    **keywords: Any,
) -> Tensor:
    is_quantised = input.dtype in _FP8
    objections = {
        NOT_INVARIANT: _is_deterministic(),
        NOT_HALVES: not is_quantised and input.dtype not in HALVES,
        UNKNOWN_OPTION: others or any_given(keywords.get("input_scale_ub")),
        "the weights are laid out for ROCm's kernels": torch.version.hip,
        "the scales are not f32, by tensor or channel": weight_scale.dtype != torch.float32
        or weight_scale.numel() not in (1, weight.shape[1]),
    }
    if not takes("FP8 linear layers scaled by tensor or channel", weight.device.type, objections):
        return theirs(input, weight, weight_scale, input_scale, *others, **keywords)
    dtype = (keywords.get("pre_quant_output_dtype") or torch.bfloat16) if is_quantised else input.dtype
    is_by_tensor = keywords.get("compressed_tensor_quant") and not keywords.get("use_per_token_if_dynamic")
    q: Tensor
    scales: Tensor
    if is_quantised:
        q, scales = input, input_scale
    elif input_scale is not None or is_by_tensor:
        static = None if input_scale is None else input_scale.data.view(1)
        q, scales = _described.tensor_quant(input, static_scale=static, q_dtype=weight.dtype)
    else:
        q, scales = kernels.token_quant(input, weight.dtype)
    operands = (q.view(-1, q.shape[-1]), weight.data.T, scales.flatten(), weight_scale.data.flatten())
    product = kernels.fp8_scaled_matmul(*operands, keywords.get("bias"), dtype)
    return product.view(*input.shape[:-1], weight.shape[1])


def _block_int8(
    theirs: _Theirs,
    input: Tensor,
    weight: Tensor,
    block_size: list[int],
    weight_scale: Tensor,
    input_scale: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    objections = {NOT_HALVES: input.dtype not in HALVES, UNKNOWN_OPTION: input_scale is not None}
    if not takes("block INT8 linear layers", weight.device.type, objections):
        return theirs(input, weight, block_size, weight_scale, input_scale, bias)
    block_n, block_k = block_size
    q, scales = kernels.group_quant(input, block_k, torch.int8)
    operands = (q, weight.data, scales, weight_scale.data)
    product = kernels.block_int8_matmul(
        *operands, block_n, block_k, input.dtype, batch_invariant=_is_deterministic()
    )
    return _biased(product, bias)


def _scaled_int8(theirs: _Theirs, method: Any, layer: Any, x: Tensor, bias: Tensor | None = None) -> Tensor:
    # SGLang leaves the weights untransposed only for its CPU kernels.
    objections = {
        NOT_HALVES: x.dtype not in HALVES,
        "the weights are laid out for SGLang's CPU kernels": layer.weight.stride(0) != 1,
    }
    if not takes("INT8 linear layers", x.device.type, objections):
        return theirs(method, layer, x, bias)
    weight = layer.weight.data.T
    q, scales = kernels.token_quant(x)
    weight_scale = layer.weight_scale.data.flatten().expand(len(weight))
    return kernels.int8_scaled_matmul(q, weight, scales, weight_scale, bias, x.dtype)


def register() -> None:
    int8_scheme = "compressed_tensors.schemes.compressed_tensors_w8a8_int8.CompressedTensorsW8A8Int8"
    for target, hook in (
        ("unquant.UnquantizedLinearMethod.apply", _unquantised),
        ("fp8_utils.deepgemm_w8a8_block_fp8_linear_with_fallback", _block_fp8),
        ("fp8_utils.triton_w8a8_block_fp8_linear", _block_fp8),
        ("fp8_utils.apply_fp8_linear", _scaled_fp8),
        ("int8_utils.apply_w8a8_block_int8_linear", _block_int8),
        ("w8a8_int8.W8A8Int8LinearMethod.apply", _scaled_int8),
        (f"{int8_scheme}.apply_weights", _scaled_int8),
    ):
        around(f"layers.quantization.{target}", hook)
    around("layers.logits_processor.LogitsProcessor._compute_lm_head", _logits)

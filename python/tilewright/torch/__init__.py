"""The kernels as PyTorch functions that allocate their results, and as the custom ops `torch.ops.tilewright`.

The dispatcher costs more than a launch, so a function goes through its op only where that makes a difference.
There are no gradients: a backward pass that needs one raises an error.
"""

from tilewright._native import library as _library
from tilewright.torch import _load
from tilewright.torch._attention import (
    decode_attention,
    decode_attention_with_lse,
    prefill_attention,
    prefill_attention_with_lse,
    rope_concat,
)
from tilewright.torch._load import load as load
from tilewright.torch._logprobs import token_logprobs
from tilewright.torch._lora import lora_expand, lora_shrink
from tilewright.torch._matmul import (
    block_fp8_linear,
    block_fp8_matmul,
    block_int8_matmul,
    fp8_scaled_matmul,
    int8_scaled_matmul,
    matmul,
    router_gemm,
)
from tilewright.torch._moe import fused_moe
from tilewright.torch._packing import pack_experts, pack_weights
from tilewright.torch._quant import fp8_format, group_quant, token_quant

__all__ = [
    "block_fp8_linear",
    "block_fp8_matmul",
    "block_int8_matmul",
    "decode_attention",
    "decode_attention_with_lse",
    "fp8_format",
    "fp8_scaled_matmul",
    "fused_moe",
    "group_quant",
    "int8_scaled_matmul",
    "lora_expand",
    "lora_shrink",
    "matmul",
    "pack_experts",
    "pack_weights",
    "prefill_attention",
    "prefill_attention_with_lse",
    "rope_concat",
    "router_gemm",
    "token_logprobs",
    "token_quant",
]

# The functions above differ from their descriptions: in their defaults, or in the layout of a result.
for _operation in _library:
    if _operation.name not in __all__:
        globals()[_operation.name] = _load.define(_operation, _operation.name)
        __all__ += [_operation.name]

"""A small call of each function of `tilewright.torch`, for the tests that hold for all of them."""

import torch

from tilewright import torch as kernels

NAMES = sorted(set(kernels.__all__) - {"fp8_format", "pack_experts", "pack_weights"})


def operands(name, device, m=5):
    """Its tensors for a batch of `m`. The first is of floats."""

    def floats(*shape, dtype=torch.float16):
        return torch.randn(shape, device=device).to(dtype)

    def scales(*shape):
        return torch.rand(shape, device=device) + 0.5

    def quantised(*shape):
        return (8 * floats(*shape)).to(torch.int8 if "int8" in name else torch.float8_e4m3fn)

    def codes(*shape):
        return torch.randint(-128, 128, shape, dtype=torch.int8, device=device)

    def integers(values):
        return torch.tensor(list(values), dtype=torch.int32, device=device)

    def lora_batch():
        return (
            integers(reversed(range(m))),
            integers([0, 1, m]),
            integers([1, 0]),
            integers([8, 8]),
            scales(2),
        )

    match name:
        case "block_fp8_matmul" | "block_int8_matmul":
            return scales(m, 2), quantised(m, 256), quantised(40, 256), scales(1, 2)
        case "int8_scaled_matmul" | "fp8_scaled_matmul":
            return scales(m, 1), quantised(m, 64), quantised(40, 64), scales(40)
        case "block_fp8_linear":
            return floats(m, 256), quantised(40, 256), scales(1, 2)
        case "matmul" | "router_gemm":
            return floats(m, 64), floats(64, 64)
        case "group_quant" | "token_quant" | "tensor_quant":
            return (floats(m, 256),)
        case "add_rms_norm" | "add_rms_norm_quant":
            return floats(m, 256), floats(256), floats(m, 256)
        case "gated_activation" | "gated_activation_quant":
            return floats(m, 256), floats(m, 256)
        case "route_experts":
            return (floats(m, 16),)
        case "batched_matmul":
            return floats(m, 3, 32), floats(3, 24, 32)
        case "sample_tokens":
            return floats(m, 100), scales(m), torch.arange(m, device=device)
        case "rope_cache":
            tokens = floats(m, 2, 8), floats(m, 1, 8), floats(m, 1, 8), integers(range(m)), integers(range(m))
            return *tokens, scales(32, 8), floats(32, 1, 8), floats(32, 1, 8)
        case "rope_concat":
            return floats(m, 3, 8), integers(range(m)), scales(32, 8), floats(m, 3, 16), floats(m, 1, 8)
        case "token_logprobs":
            return floats(m, 100), scales(m), integers(range(m + 1)), integers(range(m))
        case "prefill_attention" | "prefill_attention_with_lse":
            return floats(m, 2, 32), floats(9, 1, 32), floats(9, 1, 16), integers((0, m)), integers((0, 9))
        case "merge_attention":
            return floats(m, 2, 32), scales(m, 2), floats(m, 2, 32), scales(m, 2)
        case "decode_attention" | "decode_attention_with_lse" | "decode_attention_quant":
            pool = floats(64, 2, 32), floats(64, 2, 32)
            return floats(m, 4, 32), *pool, integers(range(0, 2 * m + 1, 2)), integers(range(2 * m))
        case "fused_moe":
            experts = torch.randint(4, (m, 2), device=device)
            return floats(m, 64), floats(4, 96, 64) / 8, floats(4, 64, 48) / 8, experts, scales(m, 2)
        case "dequant_matmul":
            return floats(m, 64), codes(40, 32), scales(40), scales(2, 40).half()
        case "dequant_moe":
            routing = torch.randint(4, (m, 2), device=device), scales(m, 2)
            stacks = codes(4, 128, 32), codes(4, 64, 32), scales(4, 128) / 32, scales(4, 64) / 32
            return floats(m, 64), *routing, *stacks
        case "lora_shrink":
            return floats(m, 32), floats(2, 16, 32), *lora_batch()
        case "lora_expand":
            return floats(m, 16), floats(2, 24, 8), *lora_batch(), integers([0, 16, 24]), floats(m, 24)


def call(name, first, *rest, **options):
    """Gives a tuple of results, and writes no operand."""
    function = getattr(kernels, name)
    if name in ("block_fp8_matmul", "block_int8_matmul", "int8_scaled_matmul", "fp8_scaled_matmul"):
        results = function(rest[0], rest[1], first, rest[2], **options)
    elif name == "group_quant":
        results = function(first, column_padding=4, **options)
    elif name == "dequant_matmul":
        results = function(first, *rest[:2], group_scales=rest[2], group_size=32, **options)
    elif name == "dequant_moe":
        results = function(first, *rest, group_size=0, **options)
    elif name.startswith("add_rms_norm"):
        results = function(first, rest[0], residual=rest[1], **options)
    elif name == "rope_cache":
        results = function(first, *rest[:5], rest[5].clone(), rest[6].clone(), **options)
    elif name == "rope_concat":
        results = function(*rest[:3], first, rest[2], rest[3], **options)
    elif name == "token_logprobs":
        results = function(first, *rest, 3, **options)
    elif name == "lora_shrink":
        results = function(first, *rest, 32, 2, **options)
    elif name == "lora_expand":
        results = rest[-1].clone()
        function(first, *rest[:-2], 32, rest[-2], results, **options)
    else:
        results = function(first, *rest, **options)
    return results if isinstance(results, tuple) else (results,)


def caller(name, **options):
    return lambda *tensors: call(name, *tensors, **options)


def assert_same(actual, expected):
    for ours, wanted in zip(actual, expected, strict=True):
        assert (ours.shape, ours.dtype) == (wanted.shape, wanted.dtype)
        assert torch.equal(ours.float(), wanted.float())

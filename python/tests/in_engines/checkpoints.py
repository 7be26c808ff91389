"""Random layers in each checkpoint format, with the values that they stand for."""

import os
from typing import NamedTuple

import torch

DEVICE = "cuda" if os.environ.get("TILEWRIGHT_TEST_DEVICE") == "cuda" else "cpu"
FP8 = torch.float8_e4m3fn
_FP4 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6])


class Format(NamedTuple):
    config: dict | None
    """The `quantization_config` of the model."""
    make: object
    """From N and K to a layer's tensors, and its weights in f32."""
    error: float = 0.01
    """Beside the exact product. Most of it comes from quantising the activations."""


def _spread(scales, n, k):
    return scales.float().repeat_interleave(n // len(scales), 0).repeat_interleave(k // scales.shape[1], 1)


def _scales(n, k, block, typical):
    return (torch.rand(n // (block[0] or n), k // (block[1] or k)) + 0.5) / typical / k**0.5


def _plain(n, k):
    weight = (torch.randn(n, k) / k**0.5).bfloat16()
    return {"weight": weight}, weight.float()


def _bytes(dtype, block, name="weight_scale", input_scale=None):
    def make(n, k):
        weight, scales = (torch.randn(n, k) * 30).clamp(-127, 127).to(dtype), _scales(n, k, block, 30)
        tensors = {"weight": weight, name: scales.view(1) if block == (0, 0) else scales}
        if input_scale:
            tensors["input_scale"] = torch.tensor([input_scale])
        return tensors, weight.float() * _spread(scales, n, k)

    return make


def _words(codes, bits, order=None):
    fields = codes.unflatten(1, (-1, 32 // bits))
    return ((fields if order is None else fields[..., order]) << torch.arange(0, 32, bits)).sum(-1).int()


def _integers(method, bits=4, group=128, zeros=False, reordered=False):
    def make(n, k):
        codes, scales = torch.randint(2**bits, (n, k)), _scales(n, k, (1, group), 2**bits / 3).bfloat16()
        points = torch.full(scales.shape, 2 ** (bits - 1)) + (
            torch.randint(-3, 4, scales.shape) if zeros else 0
        )
        # The parts of a fused layer share their order.
        groups = (torch.arange(k) * (37 if reordered else 1) % k) // (group or k)
        if method == "gptq":
            tensors = {"qweight": _words(codes, bits).T, "qzeros": _words(points.T - 1, bits)}
            tensors |= {"scales": scales.T, "g_idx": groups.int()}
        elif method == "awq":
            order = [0, 2, 4, 6, 1, 3, 5, 7]
            tensors = {"qweight": _words(codes.T, 4, order), "qzeros": _words(points.T, 4, order)}
            tensors["scales"] = scales.T
        else:
            tensors = {"weight_packed": _words(codes, bits), "weight_scale": scales}
            tensors["weight_shape"] = torch.tensor([n, k])
            if zeros:
                tensors["weight_zero_point"] = _words(points.T, bits).T
        return tensors, (codes - points[:, groups]) * scales.float()[:, groups]

    return make


def _fp4(is_nv, quantises_activations=False):
    def make(n, k):
        codes = torch.randint(16, (n, k))
        tensors = {"weight_packed": (codes[:, ::2] | codes[:, 1::2] << 4).byte()}
        if is_nv:
            scales = (torch.rand(n, k // 16) + 0.5).to(FP8)
            tensors |= {"weight_scale": scales, "weight_global_scale": torch.tensor([48.0])}
            if quantises_activations:
                tensors["input_global_scale"] = torch.tensor([400.0])
            return tensors, _FP4[codes] * _spread(scales, n, k) / 48
        exponents = torch.randint(-7, -4, (n, k // 32))
        tensors["weight_scale"] = (exponents + 127).byte()
        return tensors, _FP4[codes] * _spread(2.0**exponents, n, k)

    return make


def _compressed(layout, weights, activations=None):
    group = {"targets": ["Linear"], "weights": weights, "input_activations": activations}
    return {
        "quant_method": "compressed-tensors",
        "format": f"{layout}-quantized",
        "config_groups": {"group_0": group},
        "ignore": [],
    }


def _of(kind, bits, strategy, **others):
    return {
        "type": kind,
        "num_bits": bits,
        "strategy": strategy,
        "symmetric": True,
        "dynamic": False,
    } | others


_FP8_METHOD = {"quant_method": "fp8", "activation_scheme": "dynamic"}
_BLOCKS = {"weight_block_size": [128, 128]}
_GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 128, "desc_act": False, "sym": True}
_NVFP4 = _of("float", 4, "tensor_group", group_size=16)
_FP8_BLOCK = _of("float", 8, "block", block_structure=[128, 128])

FORMATS = {
    "bf16": Format(None, _plain),
    "fp8-block": Format(_FP8_METHOD | _BLOCKS, _bytes(FP8, (128, 128), "weight_scale_inv"), 0.04),
    "fp8-block-ue8m0": Format(
        _FP8_METHOD | _BLOCKS | {"scale_fmt": "ue8m0"}, _bytes(FP8, (128, 128), "weight_scale_inv"), 0.04
    ),
    "fp8-block-compressed": Format(
        _compressed("float", _FP8_BLOCK, _of("float", 8, "group", group_size=128, dynamic=True)),
        _bytes(FP8, (128, 128)),
        0.04,
    ),
    # The engines may round a fused layer again, to one scale.
    "fp8-tensor": Format(_FP8_METHOD, _bytes(FP8, (0, 0)), 0.05),
    "fp8-static": Format(
        _FP8_METHOD | {"activation_scheme": "static"}, _bytes(FP8, (0, 0), input_scale=0.02), 0.05
    ),
    "fp8-channel": Format(
        _compressed("float", _of("float", 8, "channel"), _of("float", 8, "token", dynamic=True)),
        _bytes(FP8, (1, 0)),
        0.04,
    ),
    "int8-channel": Format(
        _compressed("int", _of("int", 8, "channel"), _of("int", 8, "token", dynamic=True)),
        _bytes(torch.int8, (1, 0)),
        0.02,
    ),
    "int8-static": Format(
        _compressed("int", _of("int", 8, "channel"), _of("int", 8, "tensor")),
        _bytes(torch.int8, (1, 0), input_scale=0.03),
        0.02,
    ),
    "int8-w8a8": Format({"quant_method": "w8a8_int8"}, _bytes(torch.int8, (1, 0)), 0.02),
    "int8-block": Format(
        {"quant_method": "blockwise_int8", "activation_scheme": "dynamic"} | _BLOCKS,
        _bytes(torch.int8, (128, 128), "weight_scale_inv"),
        0.02,
    ),
    "gptq": Format(_GPTQ, _integers("gptq")),
    "gptq-channel": Format(_GPTQ | {"group_size": -1}, _integers("gptq", group=0)),
    "gptq-reordered": Format(_GPTQ | {"desc_act": True}, _integers("gptq", reordered=True)),
    "gptq-8": Format(_GPTQ | {"bits": 8}, _integers("gptq", bits=8)),
    "awq": Format(
        {"quant_method": "awq", "bits": 4, "group_size": 128, "zero_point": True, "version": "gemm"},
        _integers("awq", zeros=True),
    ),
    "int4": Format(_compressed("pack", _of("int", 4, "group", group_size=32)), _integers("", group=32)),
    "int4-zeros": Format(
        _compressed("pack", _of("int", 4, "group", group_size=128, symmetric=False)),
        _integers("", zeros=True),
    ),
    "fp8-weights": Format(_compressed("float", _of("float", 8, "channel")), _bytes(FP8, (1, 0))),
    "fp8-weights-tensor": Format(_compressed("float", _of("float", 8, "tensor")), _bytes(FP8, (0, 0))),
    "fp8-weights-block": Format(_compressed("float", _FP8_BLOCK), _bytes(FP8, (128, 128))),
    "mxfp4": Format(_compressed("mxfp4-pack", _of("float", 4, "group", group_size=32)), _fp4(False)),
    "nvfp4-weights": Format(_compressed("nvfp4-pack", _NVFP4), _fp4(True)),
    "nvfp4": Format(_compressed("nvfp4-pack", _NVFP4, _NVFP4 | {"dynamic": "local"}), _fp4(True, True)),
}


def load_fused(layer, name, shards, columns, has_bias):
    """Through the engine's own loaders. `shards` maps their ids to their rows. Gives the exact function."""
    weights, biases = [], []
    for shard, rows in shards.items():
        tensors, weight = FORMATS[name].make(rows, columns)
        weights.append(weight)
        biases.append(torch.randn(rows).bfloat16() * has_bias)
        for key, tensor in (tensors | {"bias": biases[-1]}).items():
            if (parameter := getattr(layer, key, None)) is not None:
                parameter.weight_loader(parameter, tensor.contiguous(), *([] if shard is None else [shard]))
    return lambda x: x.cpu().float() @ torch.cat(weights).T + torch.cat(biases)


def load_experts(layer, name, experts, hidden, width):
    """Likewise. The function takes the tokens, their experts and their weights."""
    weights = {}
    for expert in range(experts):
        for shard, stack, shape in (
            ("w1", "w13", (width, hidden)),
            ("w3", "w13", (width, hidden)),
            ("w2", "w2", (hidden, width)),
        ):
            tensors, weights[expert, shard] = FORMATS[name].make(*shape)
            for key, tensor in tensors.items():
                parameter = getattr(layer, f"{stack}_{key}")
                parameter.weight_loader(parameter, tensor, f"experts.{stack}_{key}", shard, expert)

    def exact(x, ids, routing, activation=torch.nn.functional.silu):
        x, ids, routing, out = x.cpu().float(), ids.cpu(), routing.cpu(), 0
        for expert in range(experts):
            gate, up, down = (weights[expert, shard].T for shard in ("w1", "w3", "w2"))
            out += (activation(x @ gate) * (x @ up)) @ down * (routing * (ids == expert)).sum(1, True)
        return out

    return exact


def assert_near(actual, expected, bound):
    assert actual.shape == expected.shape
    error = (actual.cpu().float() - expected.cpu().float()).norm() / expected.float().norm().item()
    assert error <= bound


def rows_of(*shape):
    return torch.randn(shape, device=DEVICE, dtype=torch.bfloat16)

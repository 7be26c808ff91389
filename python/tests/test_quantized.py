"""Layers that each format's own tool has packed, against that tool's dequantisation."""

import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")

import tilewright
import tilewright.torch as ops

N, K = 256, 384


def require_same_weights(method, tensors, expected, device, dtype=torch.float16, **options):
    """Multiplying an identity shows every weight. Each side rounds to `dtype` once or twice."""
    packed = ops.pack_weights(method, tensors, dtype, device=device, **options)
    got = ops.dequant_matmul(torch.eye(expected.shape[1], dtype=dtype, device=device), **packed).T
    tolerance = 2 * torch.finfo(dtype).eps
    torch.testing.assert_close(got.float().cpu(), expected.float(), rtol=tolerance, atol=1e-7)
    assert expected.unique().numel() > 15
    return packed


def compressed(dtype, **arguments):
    """The layer's tensors, and the weights that they stand for."""
    pytest.importorskip("compressed_tensors")
    from compressed_tensors.compressors import compress_module, decompress_module
    from compressed_tensors.quantization import QuantizationArgs, QuantizationScheme
    from compressed_tensors.quantization.lifecycle import initialize_module_for_quantization
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    torch.manual_seed(0)
    layer = torch.nn.Linear(K, N, bias=False, dtype=dtype).requires_grad_(False)
    layer.weight.add_(0.01).mul_(torch.rand(N, 1) + 0.5)
    args = QuantizationArgs(**arguments)
    initialize_module_for_quantization(layer, QuantizationScheme(targets=["Linear"], weights=args))
    rows, columns = torch.atleast_2d(layer.weight_scale).shape
    blocks = layer.weight.view(rows, N // rows, columns, K // columns)
    low, high = blocks.amin((1, 3)), blocks.amax((1, 3))
    whole = None
    if hasattr(layer, "weight_global_scale"):
        whole = layer.weight_global_scale.data.copy_(generate_gparam(low.min(), high.max()))
    scale, zero = calculate_qparams(low, high, args, whole)
    layer.weight_scale.data.copy_(scale.view_as(layer.weight_scale))
    layer.weight_zero_point.data.copy_(zero.view_as(layer.weight_scale))
    compress_module(layer)
    tensors = {name: each.clone() for name, each in layer.state_dict().items()}
    decompress_module(layer)
    return tensors, layer.weight


FP4 = {"num_bits": 4, "type": "float"}
SCHEMES = {
    "int4": ("int4", {"num_bits": 4, "strategy": "group", "group_size": 128}),
    "int4 with zeros": ("int4", {"num_bits": 4, "strategy": "group", "group_size": 32, "symmetric": False}),
    "int4 by channels": ("int4", {"num_bits": 4, "strategy": "channel", "symmetric": False}),
    "int4 in groups of 48": ("int4", {"num_bits": 4, "strategy": "group", "group_size": 48}),
    "int8": ("int8", {"num_bits": 8, "strategy": "channel"}),
    "int8 with zeros": ("int8", {"num_bits": 8, "strategy": "group", "group_size": 64, "symmetric": False}),
    "fp8": ("fp8", {"num_bits": 8, "type": "float", "strategy": "tensor"}),
    "fp8 by blocks": (
        "fp8",
        {"num_bits": 8, "type": "float", "strategy": "block", "block_structure": [128, 128]},
    ),
    "nvfp4": (
        "nvfp4",
        {**FP4, "strategy": "tensor_group", "group_size": 16, "scale_dtype": torch.float8_e4m3fn},
    ),
    "mxfp4": ("mxfp4", {**FP4, "strategy": "group", "group_size": 32, "scale_dtype": torch.uint8}),
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_compressed_tensors(device, scheme):
    name, arguments = SCHEMES[scheme]
    tensors, weights = compressed(torch.bfloat16, **arguments)
    packed = require_same_weights("compressed-tensors", tensors, weights, device, torch.bfloat16)
    assert packed["format"] == name


def test_modelopt(device):
    nvfp4 = pytest.importorskip("modelopt.torch.quantization.qtensor").NVFP4QTensor
    torch.manual_seed(0)
    quantised, scales, whole = nvfp4.quantize(torch.randn(N, K, dtype=torch.float16), 16)
    weights = quantised.dequantize(
        dtype=torch.float32, scale=scales, double_scale=whole, block_sizes={-1: 16}
    )
    tensors = {"weight": quantised._quantized_data, "weight_scale": scales, "weight_scale_2": whole}
    require_same_weights("modelopt", tensors, weights, device)


@pytest.mark.parametrize(
    ("bits", "group", "reorders"), [(4, 128, False), (4, 32, True), (4, -1, False), (8, 64, True)]
)
def test_gptq(device, bits, group, reorders):
    pytest.importorskip("gptqmodel")
    from gptqmodel.nn_modules.qlinear.torch import TorchLinear
    from gptqmodel.utils.model import convert_gptq_v2_to_v1_format_module

    torch.manual_seed(0)
    size = K if group < 0 else group
    groups = (torch.randperm(K) if reorders else torch.arange(K)).int() // size
    scales = (torch.rand(N, K // size) / 100 + 0.001).half()
    zeros = torch.randint(2**bits, scales.shape).half()
    linear = torch.nn.Linear(K, N, bias=False, dtype=torch.float16)
    linear.weight.data = (torch.randint(2**bits, (N, K)) - zeros[:, groups]) * scales[:, groups]
    layer = TorchLinear(
        bits=bits, group_size=group, sym=False, desc_act=reorders, in_features=K, out_features=N, bias=False
    )
    layer.pack_original(linear, scales, zeros, groups)
    weights = layer.dequantize_weight().T
    assert ("order" in require_same_weights("gptq_v2", layer.state_dict(), weights, device)) == reorders
    convert_gptq_v2_to_v1_format_module(layer, SimpleNamespace(bits=bits, pack_dtype=torch.int32))
    require_same_weights("gptq", layer.state_dict(), weights, device)


def test_awq(device):
    tools = pytest.importorskip("gptqmodel.quantization.awq.utils.packing_utils")
    torch.manual_seed(0)
    words, zeros = tools.pack_awq(torch.randint(16, (K, N)), torch.randint(16, (K // 128, N)), 4)
    scales = (torch.rand(K // 128, N) / 100 + 0.001).half()
    weights = tools.dequantize_gemm(words, zeros, scales, 4, 128).T
    require_same_weights("awq", {"qweight": words, "qzeros": zeros, "scales": scales}, weights, device)


def random_mxfp4(*shape):
    *leading, columns = shape
    blocks = torch.randint(256, (*leading, columns // 32, 16), dtype=torch.uint8)
    return {"blocks": blocks, "scales": torch.randint(120, 125, blocks.shape[:-1], dtype=torch.uint8)}


def test_gpt_oss(device):
    convert = pytest.importorskip("transformers.integrations.mxfp4").convert_moe_packed_tensors
    from transformers.models.gpt_oss.modeling_gpt_oss import GptOssConfig, GptOssExperts

    torch.manual_seed(0)
    w1, w2 = random_mxfp4(4, 192, 160), random_mxfp4(4, 160, 96)
    theirs = GptOssExperts(GptOssConfig(hidden_size=160, intermediate_size=96, num_local_experts=4))
    for name, stack in (("gate_up_proj", w1), ("down_proj", w2)):
        weights = convert(stack["blocks"], stack["scales"]).float()
        require_same_weights("mxfp4", {part: each[1] for part, each in stack.items()}, weights[1].T, device)
        stack["bias"] = torch.randn(4, weights.shape[2]).half()
        getattr(theirs, name).data, getattr(theirs, f"{name}_bias").data = weights, stack["bias"].float()
    x = 3 * torch.randn(9, 160).half()
    shares, experts = torch.rand(9, 4).topk(2)
    packed = ops.pack_experts("mxfp4", w1, w2, torch.float16, device=device)
    got = ops.dequant_moe(
        x.to(device), experts.to(device), shares.to(device), **packed, activation="clamped_swiglu"
    )
    expected = theirs(x.float(), experts, shares).detach()
    torch.testing.assert_close(got.float().cpu(), expected, rtol=0, atol=0.002 * expected.abs().max().item())


def test_the_op_compiles_and_replays(device, record):
    torch.manual_seed(0)
    tensors = {**random_mxfp4(40, 96), "bias": torch.randn(40)}
    packed = ops.pack_weights("mxfp4", tensors, device=device)
    x = torch.randn(2, 3, 96, dtype=torch.bfloat16, device=device)
    expected = ops.dequant_matmul(x, **packed)
    assert expected.shape == (2, 3, 40)
    assert torch.equal(ops.dequant_matmul(0 * x, **packed)[0, 0].cpu(), tensors["bias"].bfloat16())
    compiled = torch.compile(lambda x: ops.dequant_matmul(x, **packed), fullgraph=True, backend="aot_eager")
    assert torch.equal(record(lambda: compiled(x))(), expected)
    with pytest.raises(tilewright.InputError, match="scales is 40x2, but must be 40x3"):
        ops.pack_weights("mxfp4", {**tensors, "scales": tensors["scales"][:, :2]})


def test_fp8_by_tensor_and_by_channel(device):
    torch.manual_seed(0)
    x, w = torch.randn(5, 64, device=device), torch.randn(24, 64, device=device)
    a, a_scale = ops.tensor_quant(x)
    b, b_scale = ops.token_quant(w, torch.float8_e4m3fn)
    assert a_scale.item() == pytest.approx(x.abs().max().item() / 448)
    got = ops.fp8_scaled_matmul(a, b, a_scale[0], b_scale, out_dtype=torch.float32)
    torch.testing.assert_close(got, (a.float() * a_scale) @ (b.float() * b_scale).T, rtol=0, atol=0.02)


def test_a_users_operation_takes_pairs_of_fp4_and_e8m0(device, tmp_path):
    if not hasattr(torch, "float4_e2m1fn_x2"):
        pytest.skip("needs PyTorch 2.8")
    source = tmp_path / "widen.cpp"
    source.write_text("""
        #include <tilewright/operation.h>
        namespace tw = tilewright;
        void widen_rows(tw::View x, tw::View s, tw::View out) {
          for (auto [m, k] : tw::tiles_of(out, {4, 32}))
            out.store({m, k}, x.load({m, k}, {4, 32}) * s.load({m, k / 32}, {4, 1}));
        }
        const tw::Operation widen({
            .name = "widen",
            .operands = {tw::input("x", {"M", "K"}, tw::e2m1), tw::input("s", {"M", "K/32"}, tw::e8m0),
                         tw::output("out", {"M", "K"}, tw::f32)},
            .bind = [](const tw::Operands& o, const tw::Knobs&) {
              static const auto kernel = tw::kernel("widen", widen_rows);
              return kernel.bind({}, o["x"], o["s"], o["out"]);
            }});
        TILEWRIGHT_EXPORT(widen);""")
    x = torch.full((3, 32), 0xB2, dtype=torch.uint8, device=device).view(torch.float4_e2m1fn_x2)
    scales = torch.tensor([[127, 129]] * 3, dtype=torch.uint8, device=device).view(torch.float8_e8m0fnu)
    assert ops.load(source).widen(x, scales).tolist() == [[1, -1.5] * 16 + [4, -6] * 16] * 3
    command = [
        Path(tilewright.__file__).parent / "bin" / "tilewright",
        "check",
        "--library",
        source,
        "--K",
        "64",
    ]
    subprocess.run([*command, "--device", device], check=True)

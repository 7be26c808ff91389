"""The PyTorch functions, the custom ops and the drop-ins, against plain PyTorch."""

from types import SimpleNamespace

import pytest

pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("torch")

import torch

import tilewright as tw
from tilewright import sglang, vllm
from tilewright import torch as kernels

FP8 = torch.float8_e4m3fn


def weights(device, n=200, k=256):
    return torch.randn(n, k, device=device).to(FP8), torch.rand(-(-n // 128), k // 128, device=device) + 0.5


def product(a, b, a_scale, b_scale):
    b_scales = b_scale.repeat_interleave(128, 0)[: b.shape[0]].repeat_interleave(128, 1)
    return (a.double() * a_scale.repeat_interleave(128, -1)) @ (b.double() * b_scales).T


def assert_near(actual, expected, bound=4e-3):
    assert actual.shape == expected.shape
    assert (actual.double() - expected).norm() <= bound * expected.norm()


def lora_operands(device):
    def integers(*values):
        return torch.tensor(values, dtype=torch.int32, device=device)

    batch = (
        integers(1, 0, 2),
        integers(0, 0, 1, 3),
        integers(0, 0, 1),
        integers(8, 8),
        torch.ones(2, device=device),
        16,
    )
    x, a, b = (torch.randn(shape, device=device).half() for shape in ((3, 32), (2, 16, 32), (2, 24, 8)))
    return x, a, b, batch, integers(0, 16, 24)


@pytest.mark.parametrize("shape", [(5, 256), (2, 3, 256), (0, 256)])
@pytest.mark.parametrize(
    "layout", [{}, {"column_major_scales": True}, {"column_major_scales": True, "scale_tma_aligned": True}]
)
def test_the_drop_ins_quantise_and_multiply(device, shape, layout):
    x = torch.randn(*shape[:-1], 512, device=device).bfloat16()[..., 256:]
    q, scales = sglang.per_token_group_quant_fp8(x, 128, **layout)
    groups = x.float().unflatten(-1, (2, 128))
    torch.testing.assert_close(scales, groups.abs().amax(-1) / 448)
    assert_near(q, (groups / scales[..., None]).flatten(-2).to(FP8).double())
    if layout and len(shape) == 2 and shape[0] > 0:
        assert scales.stride() == (1, 8 if len(layout) == 2 else 5)

    b, b_scale = weights(device)
    scales = scales if len(shape) == 2 else scales.contiguous()
    out = sglang.w8a8_block_fp8_matmul_triton(q, b, scales, b_scale, [128, 128], torch.bfloat16)
    assert_near(out, product(q, b, scales, b_scale))
    assert torch.equal(kernels.block_fp8_linear(x, b, b_scale), out)


def test_vllms_signatures(device):
    x = torch.randn(5, 256, device=device).bfloat16()
    out_q = torch.empty_like(x, dtype=FP8)
    q, scales = vllm.per_token_group_quant_fp8(
        x, 128, column_major_scales=True, tma_aligned_scales=True, out_q=out_q
    )
    assert q is out_q
    assert scales.stride() == (1, 8)
    assert_near(q.double() * scales.repeat_interleave(128, 1), x.double(), 0.04)
    b, b_scale = weights(device)
    assert_near(
        vllm.w8a8_triton_block_scaled_mm(q, b, scales, b_scale, [128, 128]), product(q, b, scales, b_scale)
    )
    with pytest.raises(NotImplementedError, match="use_ue8m0"):
        vllm.per_token_group_quant_fp8(x, 128, use_ue8m0=True)


@pytest.mark.parametrize(
    ("position", "wrong", "message"),
    [
        (0, lambda a: a.half(), "a is f16"),
        (1, lambda b: b[:, :128], r"b is 200x128, but must be \[N, K\]"),
        (1, lambda b: b[0], "b must be a tensor with 2 axes"),
        (2, lambda scale: scale.double(), "a_scale: no kernel takes"),
        (3, lambda scale: scale.to("meta"), "b_scale: "),
        (4, lambda block: [128], "block_size"),
    ],
)
def test_wrong_operands_are_named(device, position, wrong, message):
    b, b_scale = weights(device)
    operands = [b[:3], b, torch.ones(3, 2, device=device), b_scale, [128, 128]]
    operands[position] = wrong(operands[position])
    with pytest.raises(tw.InputError, match=message):
        sglang.w8a8_block_fp8_matmul_triton(*operands)


def test_tensors_of_a_pytorch_with_no_exchange_api(device):
    class Old(torch.Tensor):
        __dlpack_c_exchange_api__ = None

    x = torch.randn(4, 256, device=device).bfloat16()[1:]
    b, b_scale = weights(device)
    old = (each.as_subclass(Old) for each in (x, b, b_scale))
    assert torch.equal(kernels.block_fp8_linear(*old), kernels.block_fp8_linear(x, b, b_scale))


def test_the_ops_pass_pytorchs_own_checks(device):
    x = torch.randn(5, 256, device=device).bfloat16()
    b, b_scale = weights(device)
    q, scales = kernels.group_quant(x)
    rows, a, lora_b, batch, offsets = lora_operands(device)
    narrow = kernels.lora_shrink(rows, a, *batch, 2)
    ops = torch.ops.tilewright
    # The check of the schema compares its operands, which PyTorch cannot do in FP8.
    for op, arguments in (
        (ops.block_fp8_matmul, (q, b, scales, b_scale, 128, 128, torch.bfloat16)),
        (ops.block_fp8_linear, (x, b, b_scale, 128, 128)),
    ):
        torch.library.opcheck(op, arguments, test_utils="test_faketensor")
    for op, arguments in (
        (ops.group_quant, (x, 128, torch.int8, 4)),
        (ops.matmul, (x, x.T)),
        (ops.lora_shrink, (rows, a, *batch, 2)),
        (ops.lora_expand, (narrow, lora_b, *batch, offsets, rows.new_zeros(3, 24))),
    ):
        torch.library.opcheck(op, arguments, test_utils=("test_schema", "test_faketensor"))


def test_torch_compile_takes_the_drop_ins_whole(device):
    b, b_scale = weights(device)
    rows, a, lora_b, batch, offsets = lora_operands(device)
    names = ("permutation", "seg_indptr", "weight_indices", "lora_ranks", "scalings", "max_len")
    info = SimpleNamespace(**dict(zip(names, batch, strict=True)), use_cuda_graph=False, num_segments=3)

    def layer(x):
        q, scales = sglang.per_token_group_quant_fp8(x, 128, column_major_scales=True, scale_tma_aligned=True)
        narrow = sglang.chunked_sgmv_lora_shrink_forward(rows, a, info, 2)
        adapted = sglang.chunked_sgmv_lora_expand_forward(narrow, lora_b, info, offsets, 16, None)
        return sglang.w8a8_block_fp8_matmul_triton(q, b, scales, b_scale, [128, 128]), adapted

    compiled = torch.compile(
        layer, fullgraph=True, dynamic=True, backend="inductor" if device == "cuda" else "aot_eager"
    )
    for m in (5, 9):
        x = torch.randn(m, 256, device=device).bfloat16()
        torch.testing.assert_close(compiled(x), layer(x), rtol=0, atol=0)
    for row, slot in enumerate((1, 0, 1)):
        narrow = rows[row].double() @ a[slot].double().T
        expected = torch.cat(
            [lora_b[slot, :16].double() @ narrow[:8], lora_b[slot, 16:].double() @ narrow[8:]]
        )
        assert_near(layer(x)[1][row], expected)


def test_a_gpu_launch_is_on_the_current_stream_and_can_be_captured(device, record):
    if device == "cpu":
        pytest.skip("needs a GPU, and TILEWRIGHT_TEST_DEVICE=cuda")
    x = torch.zeros(5, 256, device=device).bfloat16()
    b, b_scale = weights(device)
    replay = record(lambda: kernels.block_fp8_linear(x, b, b_scale))
    x.normal_()
    expected = kernels.block_fp8_linear(x, b, b_scale)
    assert expected.any()
    assert torch.equal(replay(), expected)
    with pytest.raises(tw.InputError, match="b: it is on cpu, and the first operand is on cuda:0"):
        kernels.block_fp8_linear(x, b.cpu(), b_scale)


def test_it_shares_a_process_with_tritons_llvm(device):
    triton = pytest.importorskip("triton")
    assert triton._C.libtriton.llvm.context() is not None
    a = torch.ones(3, 48, device=device).half()
    assert (kernels.matmul(a, a.T) == 48).all()

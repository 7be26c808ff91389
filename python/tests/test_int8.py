"""The INT8 kernels and the router, against plain PyTorch."""

import pytest

pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("torch")

import torch

import tilewright as tw
from tilewright import torch as kernels


def integers(device, *shape):
    return torch.randint(-128, 128, shape, dtype=torch.int8, device=device)


def test_block_int8_matmul_scales_each_block(device):
    a, b = integers(device, 7, 192), integers(device, 576, 192)
    a_scale, b_scale = torch.rand(7, 2, device=device), torch.rand(5, 2, device=device)
    left = a.double() * a_scale.repeat_interleave(128, 1)[:, :192]
    right = b.double() * b_scale.repeat_interleave(128, 0).repeat_interleave(128, 1)[:576, :192]
    out = kernels.block_int8_matmul(a, b, a_scale, b_scale, out_dtype=torch.float32)
    torch.testing.assert_close(out.double(), left @ right.T, rtol=1e-6, atol=0.05)


@pytest.mark.parametrize("has_bias", [False, True])
def test_a_per_channel_layer_eager_and_compiled(device, has_bias):
    x = torch.randn(2, 3, 200, device=device).bfloat16()
    b, b_scale = integers(device, 40, 200), torch.rand(40, 1, device=device)
    bias = 100 * torch.randn(40, device=device) if has_bias else None

    def layer(x):
        q, scales = kernels.token_quant(x)
        return q, scales, kernels.int8_scaled_matmul(q, b, scales, b_scale, bias, torch.float32)

    q, scales, out = layer(x)
    torch.testing.assert_close(scales, x.float().abs().amax(-1, keepdim=True) / 127)
    assert (q - x.float() / scales).abs().max() <= 0.5001
    expected = (q.double() @ b.double().T) * scales * b_scale.T + (bias if has_bias else 0)
    torch.testing.assert_close(out.double(), expected, rtol=1e-6, atol=1e-3)
    assert torch.equal(torch.compile(layer, backend="aot_eager", fullgraph=True)(x)[2], out)


@pytest.mark.parametrize("atomic", [False, True])
def test_the_router_gives_f32_logits_on_each_replay(device, record, atomic):
    x, weight = integers(device, 5, 1024).bfloat16() / 16, integers(device, 24, 1024).sign().bfloat16()
    replay = record(lambda: kernels.router_gemm(x, weight, atomic=atomic))
    for _ in range(2):
        assert torch.equal(replay(), (x.double() @ weight.double().T).float())
    with pytest.raises(tw.InputError, match="must be f32"):
        kernels.router_gemm(x, weight, torch.bfloat16, atomic=True)


def test_the_ops_pass_pytorchs_own_checks(device):
    x = torch.randn(5, 128, device=device).bfloat16()
    q, scales = kernels.token_quant(x)
    ops = torch.ops.tilewright
    for op, arguments in (
        (ops.token_quant, (x, torch.int8)),
        (ops.block_int8_matmul, (q, q, scales, scales[:1], 128, 128, torch.float16)),
        (ops.int8_scaled_matmul, (q, q, scales, scales, x[:, 0], torch.bfloat16)),
        (ops.router_gemm, (x, x, torch.float32, False)),
    ):
        torch.library.opcheck(op, arguments)

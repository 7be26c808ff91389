"""The MoE layer against plain PyTorch."""

import pytest

pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("torch")

import torch

import tilewright as tw
from tilewright import torch as kernels


def operands(device):
    x, w1, w2 = (
        torch.randn(shape, device=device).half() / 4 for shape in ((5, 64), (4, 96, 64), (4, 64, 48))
    )
    return x, w1, w2, torch.randint(-1, 4, (5, 2), device=device), torch.rand(5, 2, device=device)


def layer(x, w1, w2, experts, weights, activation=torch.nn.functional.silu):
    gate, up = torch.einsum("th,tknh->tkn", x.float(), w1[experts].float()).chunk(2, -1)
    products = torch.einsum("tkn,tkhn->tkh", activation(gate) * up, w2[experts].float())
    return (products * (weights * (experts >= 0))[..., None]).sum(1)


def test_one_graph_serves_any_routing(device, record):
    inputs = operands(device)
    replay = record(lambda: kernels.fused_moe(*inputs, activation="gelu", routed_scaling=2.5))
    inputs[3].copy_(inputs[3].flip(0))
    expected = 2.5 * layer(*inputs, torch.nn.functional.gelu)
    torch.testing.assert_close(replay().float(), expected, rtol=3e-3, atol=3e-3)


def test_it_takes_scales_and_compiles_whole(device):
    x, w1, w2, experts, weights = operands(device)
    scales = [w.float().abs().amax(-1) / 127 for w in (w1, w2)]
    q1, q2 = ((w / s[..., None]).round().to(torch.int8) for w, s in zip((w1, w2), scales, strict=True))
    compiled = torch.compile(kernels.fused_moe, fullgraph=True, backend="aot_eager")
    actual = compiled(x, q1, q2, experts, weights, *scales)
    torch.testing.assert_close(actual.float(), layer(x, w1, w2, experts, weights), rtol=0.02, atol=0.02)
    with pytest.raises(tw.InputError, match="both w1_scale and w2_scale"):
        kernels.fused_moe(x, q1, q2, experts, weights)
    with pytest.raises(tw.InputError, match="silu or gelu"):
        kernels.fused_moe(x, w1, w2, experts, weights, activation="relu")

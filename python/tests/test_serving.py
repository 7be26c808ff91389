"""rope_concat and token_logprobs, on NumPy's arrays and as PyTorch's ops."""

import numpy as np
import pytest

import tilewright as tw


def test_numpy_heads_with_no_other_part_are_rotated():
    x = np.arange(1, 5, dtype=np.float32).reshape(1, 1, 4)
    table = np.array([[1, 1, 0, 0], [0, 2, 1, 0]], np.float32)
    q, k = np.empty_like(x), np.empty_like(x)
    tw.rope_concat(np.array([1]), table, None, x, None, -x, q, k, config={"BLOCK_SIZE_M": 2})
    assert q.ravel().tolist() == (-k).ravel().tolist() == [-3, 4, 1, 8]


def test_numpy_logits_give_their_top_with_no_requests():
    logits = np.log(np.array([[1, 4, np.nan, 3]], np.float32))
    none, top, top_ids = np.empty(0, np.int32), np.empty((1, 2), np.float32), np.empty((1, 2), np.int32)
    had_nan, scratch = np.zeros(1, np.int32), np.empty(tw.token_logprobs_scratch_bytes(1, 4), np.int8)
    operands = (logits, np.ones(1, np.float32), none, none, np.empty(0, np.float32), top, top_ids, had_nan)
    tw.token_logprobs(*operands, scratch)
    np.testing.assert_allclose(np.exp(top), [[4 / 8, 3 / 8]], rtol=1e-5)
    assert (top_ids.tolist(), had_nan.tolist()) == ([[1, 3]], [1])
    with pytest.raises(tw.InputError, match="token_logprobs_scratch_bytes"):
        tw.token_logprobs(*operands, scratch[:-1])


def check_op(torch, device, name, arguments):
    """Gives its results, which are the same when it is compiled."""
    from tilewright import torch as kernels

    function = getattr(kernels, name)
    op = getattr(torch.ops.tilewright, name)
    torch.library.opcheck(op, arguments, test_utils=("test_schema", "test_faketensor"))
    compiled = torch.compile(
        function, fullgraph=True, backend="inductor" if device == "cuda" else "aot_eager"
    )
    results = function(*arguments)
    torch.testing.assert_close(compiled(*arguments), results, rtol=0, atol=0)
    return results


@pytest.mark.parametrize("tokens", [5, 0])
def test_the_rope_op_multiplies_slices_by_complex_numbers(torch, device, tokens):
    q, k_nope, k_pe = (torch.randn(tokens, *shape, device=device) for shape in ((3, 24), (3, 16), (1, 8)))
    angles, positions = torch.randn(9, 4, device=device), torch.randint(9, (tokens,), device=device)
    table = torch.cat([angles.cos(), angles.sin()], 1)

    def joined(nope, pe):
        turned = torch.complex(pe[..., ::2], pe[..., 1::2]) * (1j * angles[positions, None]).exp()
        return torch.cat([nope, torch.view_as_real(turned).flatten(2).expand(-1, 3, -1)], 2)

    parts = (q[..., :16], q[..., 16:], k_nope, k_pe)
    results = check_op(torch, device, "rope_concat", (positions, table, *parts, True))
    torch.testing.assert_close(results, (joined(*parts[:2]), joined(*parts[2:])))


@pytest.mark.parametrize("k", [0, 20])
def test_the_logprobs_op_agrees_with_log_softmax_and_a_stable_sort(torch, device, k):
    logits = (torch.randn(3, 5000, device=device) * 3).bfloat16()[:, :4099]
    temperatures = torch.tensor([0.5, 1, 2], device=device)
    indptr, ids = (torch.tensor(x, dtype=torch.int32, device=device) for x in ([0, 2, 2, 3], [4098, 7, 0]))
    results = check_op(torch, device, "token_logprobs", (logits, temperatures, indptr, ids, k))
    logprobs = (logits.float() / temperatures[:, None]).log_softmax(1)
    top = logits.argsort(dim=1, descending=True, stable=True)[:, :k]
    expected = (logprobs[[0, 0, 2], ids], logprobs.gather(1, top), top.int(), torch.zeros_like(ids))
    torch.testing.assert_close(results, expected)

"""Attention against plain PyTorch."""

import itertools

import pytest

pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("torch")

import torch

import tilewright as tw
from tilewright import torch as kernels


def operands(device, lengths, mla=False, index_type=torch.int32):
    q, k, v = (torch.randn(shape, device=device).half() for shape in ((3, 6, 48), (300, 2, 48), (300, 2, 32)))
    indptr = torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32, device=device)
    return q, k, k[..., :32] if mla else v, indptr, torch.randperm(300, device=device).to(index_type)


def attention(q, k, v, indptr, indices, scale=48**-0.5, logit_cap=0):
    rows = []
    for query, (begin, end) in zip(q.double(), itertools.pairwise(indptr.tolist()), strict=True):
        keys, values = (pool[indices[begin:end]].double().repeat_interleave(3, 1) for pool in (k, v))
        scores = torch.einsum("hd,thd->ht", query, keys) * scale
        scores = logit_cap * torch.tanh(scores / logit_cap) if logit_cap else scores
        rows.append(torch.einsum("ht,thd->hd", scores.softmax(-1), values))
    return torch.stack(rows)


def assert_near(actual, expected):
    torch.testing.assert_close(actual.double(), expected, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("options", [{}, {"scale": 0.5, "logit_cap": 2.0}])
@pytest.mark.parametrize(("mla", "index_type"), [(False, torch.int32), (True, torch.int64)])
def test_it_matches_pytorch(device, mla, index_type, options):
    inputs = operands(device, (5, 0, 290), mla, index_type)
    assert_near(kernels.decode_attention(*inputs, **options), attention(*inputs, **options))


def test_one_graph_serves_other_lengths(device, record):
    inputs = operands(device, (1, 1, 1))
    replay = record(lambda: kernels.decode_attention(*inputs))
    inputs[3].copy_(torch.tensor([0, 200, 200, 299]))
    assert_near(replay(), attention(*inputs))


def test_it_takes_the_callers_memory_and_knobs(device):
    inputs = operands(device, (100, 70, 130))
    out = torch.empty(3, 6, 32, device=device).half()
    scratch = torch.full((tw.decode_attention_scratch_bytes(6, 32),), -1, dtype=torch.int8, device=device)
    tw.decode_attention(*inputs, out, scratch, config={"PARTS": 7})
    assert_near(out, attention(*inputs))
    with pytest.raises(tw.InputError, match="decode_attention_scratch_bytes"):
        tw.decode_attention(*inputs, out, scratch[:-1])


def test_torch_compile_takes_it_whole(device):
    inputs = operands(device, (5, 0, 290))
    torch.library.opcheck(
        torch.ops.tilewright.decode_attention,
        (*inputs, None, 0.0),
        test_utils=("test_schema", "test_faketensor"),
    )
    compiled = torch.compile(kernels.decode_attention, fullgraph=True, dynamic=True, backend="aot_eager")
    assert torch.equal(compiled(*inputs), kernels.decode_attention(*inputs))


def causal(q, k, v):
    """One request, whose queries are its last tokens."""
    seen = torch.ones(len(q), len(k), dtype=torch.bool, device=q.device).tril(len(k) - len(q))
    heads = (each.double().transpose(0, 1) for each in (q, k, v))
    return torch.nn.functional.scaled_dot_product_attention(*heads, seen, enable_gqa=True).transpose(0, 1)


def integers(device, *values):
    return torch.tensor(values, dtype=torch.int32, device=device)


def test_a_cached_prefix_and_new_tokens_merge(device):
    q, k, v, _, slots = operands(device, ())
    new_k, new_v = k[slots[100:103]], v[slots[100:103]]
    new, cached = integers(device, 0, 3), integers(device, 0, 100)
    out, _ = kernels.merge_attention(
        *kernels.prefill_attention_with_lse(q, k, v, new, cached, slots, causal=False),
        *kernels.prefill_attention_with_lse(q, new_k, new_v, new, new),
    )
    assert_near(out, causal(q, k[slots[:103]], v[slots[:103]]))


@pytest.mark.parametrize("size", [1e-12, 1, 1e12])
def test_bf16_queries_of_any_size_meet_an_fp8_cache_in_a_block_table(device, size):
    q, k, v, _, _ = operands(device, ())
    q, k, v = (q.float() * size).bfloat16(), k.to(torch.float8_e4m3fn), v.to(torch.float8_e4m3fn)
    table = integers(device, 2, 0, -1)
    options = {"kv_lengths": integers(device, 130), "page_size": 100, "k_scale": 1 / size, "v_scale": 2.0}
    slots = [*range(200, 300), *range(30)]
    expected = causal(q, k.double()[slots] / size, 2 * v.double()[slots])
    edges = integers(device, 0, 3)
    for out in (
        kernels.prefill_attention(q, k, v, edges, edges, table, **options),
        kernels.decode_attention(q, k, v, edges, table, queries=3, **options),
    ):
        torch.testing.assert_close(out.double(), expected, rtol=2**-7, atol=2e-3)

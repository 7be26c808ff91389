"""Prefill attention on requests of equal length, beside cuDNN's on the same keys unpaged."""

import itertools
from collections.abc import Sequence

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import tilewright
from harness.case import Benchmark, Case, Operands, Setup, Target, Work
from harness.checking import Expected

TOKENS = 16384
# Query heads, KV heads and their size.
MODELS = ((32, 8, 128), (64, 8, 64), (16, 8, 256))
CHECKED_QUERIES = 64


def _case(
    setup: Setup, model: tuple[int, int, int], tokens: int, length: int, causal: bool, page: int
) -> Case:
    """A `page` of 0 is for packed keys."""
    heads, kv_heads, size = model

    def by_request(x: torch.Tensor) -> torch.Tensor:
        return x.unflatten(0, (-1, length)).transpose(1, 2)

    def make_operands() -> Operands:
        q, k, v = (
            setup.normal(tokens, count, size, dtype=setup.half) for count in (heads, kv_heads, kv_heads)
        )
        starts = setup.integers(range(0, tokens + 1, length))
        given = {"q": q, "k": k, "v": v, "qo_indptr": starts, "kv_indptr": starts, "out": torch.empty_like(q)}
        if page:
            table = torch.randperm(tokens // page, dtype=torch.int32, device=setup.device)
            given |= {"kv_indptr": starts // page, "kv_indices": table, "kv_lengths": starts.diff()}
            k, v = (pool.unflatten(0, (-1, page))[table].flatten(0, 1) for pool in (k, v))
        o = Operands(**given, causal=causal, page_size=max(page, 1))
        o.unpaged = [by_request(each) for each in (q, k, v)]
        return o

    def reference(o: Operands) -> Expected:
        q, k, v = (each.float() for each in o.unpaged)
        places = torch.arange(length, device=q.device)
        rows = slice(None, None, max(length // CHECKED_QUERIES - 1, 1))
        seen = places <= places[rows, None] if causal else None
        value, spread = (
            scaled_dot_product_attention(q[:, :, rows], k, x, seen, enable_gqa=True) for x in (v, v.abs())
        )
        # Each weight is rounded to bf16, and so is the result.
        return [(value, 2**-8 * (spread + value.abs()))]

    def checked_rows(_: Operands, results: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        out = results[0] if results[0].dim() == 4 else by_request(results[0])
        return [out[:, :, :: max(length // CHECKED_QUERIES - 1, 1)]]

    def cudnn(o: Operands) -> torch.Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return scaled_dot_product_attention(*o.unpaged, is_causal=causal, enable_gqa=True)

    form = f"{'causal' if causal else 'full'}, {f'pages of {page}' if page else 'packed'}"
    return Case(
        title=f"{heads} and {kv_heads} heads of {size}, {tokens // length} x {length}, {form}",
        work=Work(
            4 * tokens * (heads + kv_heads) * size, (2 if causal else 4) * tokens * length * heads * size
        ),
        make_operands=make_operands,
        reference=reference,
        judged=checked_rows,
        ours=tilewright.prefill_attention,
        peers={"PyTorch cuDNN": cudnn},
    )


def benchmark(setup: Setup) -> Benchmark:
    if setup.rehearsal:
        return Benchmark([_case(setup, (4, 2, 32), 256, 128, True, page) for page in (0, 64)])
    forms = ((True, 0), (False, 0), (True, 1), (True, 128))
    return Benchmark(
        [
            _case(setup, model, TOKENS, length, *form)
            for model, length, form in itertools.product(MODELS, (1024, 4096, 16384), forms)
        ],
        Target(1, 0.9),
    )

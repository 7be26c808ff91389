"""Prefill attention beside FlashAttention-3's, and on equal requests cuDNN's with the same keys unpaged."""

import itertools
from collections.abc import Sequence

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

import tilewright
from cases import _attention_peers
from cases._attention_draws import HEADS_OF_128, OTHER_SIZES, draw
from cases.decode_attention import request_lengths
from harness.case import Benchmark, Case, Comparison, Launcher, Operands, Setup, Target, Variants, Work
from harness.checking import Expected

TOKENS = 16384
# Query heads, KV heads and their size.
MODELS = ((32, 8, 128), (64, 8, 64), (16, 8, 256))
# The requests' mean length, and whether their lengths differ.
BATCHES = ((1024, False), (4096, False), (16384, False), (2048, True))
# Whether it is causal, and the page size: 0 for packed keys.
FORMS = ((True, 0), (False, 0), (True, 1), (True, 128))
CHECKED_QUERIES = 64


def _checked(length: int) -> slice:
    return slice(None, None, max(length // CHECKED_QUERIES - 1, 1))


def _operands(
    setup: Setup, model: tuple[int, int, int], lengths: list[int], causal: bool, page: int
) -> Operands:
    heads, kv_heads, size = model
    counts = [-(-length // max(page, 1)) for length in lengths]
    q = setup.normal(sum(lengths), heads, size, dtype=setup.half)
    k, v = (setup.normal(sum(counts) * max(page, 1), kv_heads, size, dtype=setup.half) for _ in "kv")
    given = {"q": q, "k": k, "v": v, "out": torch.empty_like(q)}
    given["qo_indptr"] = setup.integers([0, *itertools.accumulate(lengths)])
    given["kv_indptr"] = setup.integers([0, *itertools.accumulate(counts)])
    if page:
        table = torch.randperm(sum(counts), dtype=torch.int32, device=setup.device)
        given |= {"kv_indices": table, "kv_lengths": setup.integers(lengths)}
        k, v = (pool.unflatten(0, (-1, page))[table].flatten(0, 1) for pool in (k, v))
    o = Operands(**given, causal=causal, page_size=max(page, 1))
    rooms = [count * o.page_size for count in counts]
    o.requests = list(zip(q.split(lengths), k.split(rooms), v.split(rooms), strict=True))
    if len(set(lengths)) == 1:
        by_request = (each.unflatten(0, (len(lengths), -1)) for each in (q, k, v))
        o.unpaged = [each[:, : lengths[0]].transpose(1, 2) for each in by_request]
    return o


def _reference(o: Operands) -> Expected:
    values, bounds = [], []
    for request in o.requests:
        length = len(request[0])
        q, k, v = (each[:length].float().transpose(0, 1) for each in request)
        places, rows = torch.arange(length, device=q.device), _checked(length)
        seen = places <= places[rows, None] if o.causal else None
        value, spread = (
            scaled_dot_product_attention(q[:, rows], k, x, seen, enable_gqa=True) for x in (v, v.abs())
        )
        values.append(value)
        # Each weight is rounded to bf16, and so is the result.
        bounds.append(2**-8 * (spread + value.abs()))
    return [(torch.cat(values, 1), torch.cat(bounds, 1))]


def _checked_rows(o: Operands, results: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    out = results[0].transpose(1, 2).flatten(0, 1) if results[0].dim() == 4 else results[0]
    rows = [each[_checked(len(each))] for each in out.split(o.qo_indptr.diff().tolist())]
    return [torch.cat(rows).transpose(0, 1)]


def _cudnn(o: Operands) -> torch.Tensor:
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return scaled_dot_product_attention(*o.unpaged, is_causal=o.causal, enable_gqa=True)


def _case(setup: Setup, model: tuple[int, int, int], lengths: list[int], causal: bool, page: int) -> Case:
    heads, kv_heads, size = model
    is_even = len(set(lengths)) == 1
    peers: dict[str, Launcher | Variants] = {"PyTorch cuDNN": _cudnn} if is_even else {}
    if not setup.rehearsal:
        peers |= _attention_peers.for_prefill(is_even and not page, page > 0)
    batch = f"{len(lengths)} x {lengths[0]}" if is_even else f"{len(lengths)} ragged, {sum(lengths)} in all"
    form = f"pages of {page}" if page else "packed"
    products = (2 if causal else 4) * sum(length**2 for length in lengths)
    return Case(
        title=f"{heads} and {kv_heads} heads of {size}, {batch}, {'causal' if causal else 'full'}, {form}",
        work=Work(4 * sum(lengths) * (heads + kv_heads) * size, products * heads * size),
        groups=[f"Heads of {size}", form],
        make_operands=lambda: _operands(setup, model, lengths, causal, page),
        reference=_reference,
        judged=_checked_rows,
        ours=tilewright.prefill_attention,
        peers=peers,
    )


def benchmark(setup: Setup) -> Benchmark:
    comparisons = [Comparison("vs FA3", ["FA3"]), Comparison("vs cuDNN", ["PyTorch cuDNN"])]
    if setup.sizes:
        drawn = [
            _case(setup, (model.heads, model.kv_heads, model.key_size), lengths, *chooser.choice(FORMS))
            for model, lengths, chooser in draw(setup, HEADS_OF_128 + OTHER_SIZES, 32, 2 * TOKENS)
        ]
        return Benchmark(drawn, None, comparisons)
    if setup.rehearsal:
        batches = itertools.product(([128, 128], [70, 150]), (0, 64))
        return Benchmark([_case(setup, (4, 2, 32), lengths, True, page) for lengths, page in batches])
    return Benchmark(
        [
            _case(setup, model, request_lengths(TOKENS // mean, mean, ragged), *form)
            for model, (mean, ragged), form in itertools.product(MODELS, BATCHES, FORMS)
        ],
        Target(1, 0.9),
        comparisons,
    )

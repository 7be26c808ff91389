"""Decode attention on pages of 64, beside FlashAttention-3, FlashInfer and FlashMLA."""

import itertools

import torch

import tilewright
from cases import _attention_peers
from cases._attention_draws import HEADS_OF_128, LATENT, draw
from cases.decode_attention import DEEPSEEK, DEEPSEEK_TP8, LLAMA_8B, Model, attended, request_lengths
from harness.case import Benchmark, Case, Comparison, Operands, Setup, Target, Work

PAGE = 64
FP8 = "Ours FP8"
# The requests, their mean length, and whether their lengths differ.
BATCHES = ((1, 4096, False), (8, 2048, True), (32, 4096, False), (128, 4096, False), (256, 1024, True))


def _operands(setup: Setup, model: Model, lengths: list[int]) -> Operands:
    counts = [-(-length // PAGE) for length in lengths]
    table = torch.randperm(sum(counts), dtype=torch.int32, device=setup.device)

    def pools(k: torch.Tensor, v: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"k": k, "v": k[..., : model.value_size] if model.is_mla else v}

    # FP8 holds every value, so both caches give the same result.
    shape = len(table) * PAGE, model.kv_heads, model.key_size
    narrow = [setup.normal(*shape, dtype=torch.float8_e4m3fn) for _ in "kv"]
    scratch_bytes = tilewright.decode_attention_scratch_bytes(model.heads, model.value_size)
    o = Operands(
        q=setup.normal(len(lengths), model.heads, model.key_size, scale=2),
        **pools(*(each.bfloat16() for each in narrow)),
        kv_indptr=setup.integers([0, *itertools.accumulate(counts)]),
        kv_indices=table,
        kv_lengths=setup.integers(lengths),
        page_size=PAGE,
        out=setup.empty(len(lengths), model.heads, model.value_size),
        scratch=setup.empty(scratch_bytes, dtype=torch.int8),
    )
    o.in_fp8 = o.arguments | pools(*narrow)
    return o


def _slots(o: Operands) -> list[torch.Tensor]:
    slots = (_attention_peers.block_table(o)[..., None] * PAGE + torch.arange(PAGE).to(o.k.device)).flatten(1)
    return [row[:length] for row, length in zip(slots, o.kv_lengths.tolist(), strict=True)]


def _case(setup: Setup, model: Model, lengths: list[int], mean: int, group: str) -> Case:
    batch, ragged = len(lengths), len(set(lengths)) > 1
    columns = model.key_size + model.value_size
    token_bytes = 2 * model.kv_heads * (model.key_size if model.is_mla else columns)
    return Case(
        title=f"{model.name}, {batch} x {mean}{', ragged' if ragged else ''}",
        work=Work(
            sum(lengths) * token_bytes + 2 * batch * model.heads * columns,
            2 * sum(lengths) * model.heads * columns,
        ),
        groups=[group],
        make_operands=lambda: _operands(setup, model, lengths),
        reference=lambda o: attended(o, _slots(o)),
        ours=tilewright.decode_attention,
        peers={}
        if setup.rehearsal
        else _attention_peers.for_decode(model.is_mla, model.heads // model.kv_heads),
        # Smaller FP8 caches would stay in the L2 cache.
        extras={FP8: lambda o: tilewright.decode_attention(**o.in_fp8)} if batch >= 32 else {},
    )


def _kind(model: Model) -> str:
    if model.is_mla:
        return "MLA, to 16 heads" if model.heads <= 16 else "MLA, wider"
    return "Groups of 4" if model.heads == 4 * model.kv_heads else "Other groups"


def benchmark(setup: Setup) -> Benchmark:
    if setup.sizes:
        drawn = draw(setup, HEADS_OF_128 + LATENT, 256, 2**19)
        return Benchmark(
            [
                _case(setup, model, lengths, sum(lengths) // len(lengths), _kind(model))
                for model, lengths, _ in drawn
            ]
        )
    if setup.rehearsal:
        return Benchmark([_case(setup, Model("MLA", 4, 1, 96, 64), request_lengths(32, 70, True), 70, "MLA")])
    cases = [
        _case(setup, model, request_lengths(batch, mean, ragged), mean, model.name)
        for model, (batch, mean, ragged) in itertools.product((LLAMA_8B, DEEPSEEK_TP8, DEEPSEEK), BATCHES)
    ]
    return Benchmark(cases, Target(1.15, 0.95), [Comparison("FP8 cache vs bf16", ["Ours"], FP8)])

"""MLA's decode on pages of 64, beside FlashMLA."""

import functools
import importlib.metadata
import itertools
from typing import Any

import torch

import tilewright
from cases.decode_attention import attended, request_lengths
from harness.case import Benchmark, Case, Operands, Setup, Target, Work

PAGE = 64
KEY_SIZE, VALUE_SIZE = 576, 512
# The requests, their mean length, and whether their lengths differ.
BATCHES = ((1, 4096, False), (8, 2048, True), (32, 4096, False), (128, 4096, False), (256, 1024, True))


def _operands(setup: Setup, heads: int, lengths: list[int]) -> Operands:
    counts = [-(-length // PAGE) for length in lengths]
    table = torch.randperm(sum(counts), dtype=torch.int32, device=setup.device)
    k = setup.normal(len(table) * PAGE, 1, KEY_SIZE)
    o = Operands(
        q=setup.normal(len(lengths), heads, KEY_SIZE, scale=2),
        k=k,
        v=k[..., :VALUE_SIZE],
        kv_indptr=setup.integers([0, *itertools.accumulate(counts)]),
        kv_indices=table,
        kv_lengths=setup.integers(lengths),
        page_size=PAGE,
        out=setup.empty(len(lengths), heads, VALUE_SIZE),
        scratch=setup.empty(tilewright.decode_attention_scratch_bytes(heads, VALUE_SIZE), dtype=torch.int8),
    )
    o.pages = torch.nn.utils.rnn.pad_sequence(list(table.split(counts)), batch_first=True)
    o.plan = None, None
    return o


def _slots(o: Operands) -> list[torch.Tensor]:
    slots = (o.pages[..., None] * PAGE + torch.arange(PAGE, device=o.k.device)).flatten(1)
    return [row[:length] for row, length in zip(slots, o.kv_lengths.tolist(), strict=True)]


@functools.cache
def _flash_mla_op() -> Any:
    """The package's other library, which has no kernel for Hopper, needs a newer PyTorch."""
    library = importlib.metadata.distribution("sgl-flash-mla").locate_file("flash_mla/_C_legacy.abi3.so")
    torch.ops.load_library(str(library))
    return torch.ops.flash_mla_legacy.dense_decode_fwd


def _flash_mla(o: Operands) -> torch.Tensor:
    """Only its first call plans."""
    pages = o.k.unflatten(0, (-1, PAGE))
    out: torch.Tensor
    out, _, *o.plan = _flash_mla_op()(
        o.q[:, None], pages, VALUE_SIZE, o.kv_lengths, o.pages, KEY_SIZE**-0.5, False, *o.plan
    )
    return out[:, 0]


def _case(setup: Setup, heads: int, batch: int, length: int, ragged: bool) -> Case:
    lengths = request_lengths(batch, length, ragged)
    columns = KEY_SIZE + VALUE_SIZE
    return Case(
        title=f"{heads} heads, {batch} x {length}{', ragged' if ragged else ''}",
        work=Work(
            2 * (sum(lengths) * KEY_SIZE + batch * heads * columns), 2 * sum(lengths) * heads * columns
        ),
        groups=[f"{heads} heads"],
        make_operands=lambda: _operands(setup, heads, lengths),
        reference=lambda o: attended(o, _slots(o)),
        ours=tilewright.decode_attention,
        peers={} if setup.rehearsal else {"FlashMLA": _flash_mla},
    )


def benchmark(setup: Setup) -> Benchmark:
    if setup.rehearsal:
        return Benchmark([_case(setup, 4, 2, 70, True)])
    return Benchmark(
        [_case(setup, heads, *batch) for heads in (16, 128) for batch in BATCHES], Target(1.15, 0.95)
    )

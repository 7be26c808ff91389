"""LoRA's shrink and expand on Llama-3-8B's layers, beside SGLang's chunked SGMV kernels."""

import contextlib
import functools
import inspect
import itertools
import math
import random
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import torch

import tilewright
from cases._retiled import Grid, Keywords, retiled
from harness.case import Benchmark, Case, Comparison, Operands, Setup, Variants, Work
from harness.checking import Expected, within
from tilewright_tuner.engine_files import load_module, taking_any_keywords

STEPS = ("shrink", "expand")
# The input's columns, and those of each slice of the output.
LAYERS = {"qkv": (4096, (4096, 1024, 1024)), "gate_up": (4096, (14336, 14336)), "down": (14336, (4096,))}
# Each adapter's rank.
MIXES = {"rank 16": (16,) * 8, "rank 64": (64,) * 8, "skewed": (8, 16, 32, 64) * 16}
CHUNK_SIZES = (16, 32, 64, 128)
FOLDERS = ("kernels/ops/lora/dense", "kernels/ops/gemm", "srt/lora/triton_ops")
COMPARISONS = (
    Comparison("vs the best chunk size", ["SGLang * stock"]),
    Comparison("vs tuned tiles", ["SGLang * stock", "SGLang * tuned"]),
)


@dataclass(frozen=True)
class Problem:
    step: str
    k: int
    widths: tuple[int, ...]
    mix: str
    tokens: int

    @property
    def ranks(self) -> Sequence[int]:
        return MIXES[self.mix]

    @property
    def narrow(self) -> int:
        """The columns between the two steps."""
        return len(self.widths) * max(self.ranks)

    @property
    def slice_offsets(self) -> list[int]:
        return [0, *itertools.accumulate(self.widths)]

    @property
    def scalings(self) -> list[float]:
        return [0.5 + slot % 3 / 2 for slot in range(len(self.ranks))]

    @functools.cached_property
    def rows_by_slot(self) -> dict[int, list[int]]:
        """Tokens are dealt in turn, or choose by Zipf's law."""
        slots = range(len(self.ranks))
        chosen = [token % len(slots) for token in range(self.tokens)]
        if self.mix == "skewed":
            chosen = random.Random(0).choices(slots, [1 / (slot + 1) for slot in slots], k=self.tokens)
        return {slot: [row for row, its in enumerate(chosen) if its == slot] for slot in sorted(set(chosen))}

    def work(self) -> Work:
        slices = len(self.widths)
        narrow = slices * sum(self.ranks[slot] * len(rows) for slot, rows in self.rows_by_slot.items())
        weight_ranks = sum(self.ranks[slot] for slot in self.rows_by_slot)
        if self.step == "shrink":
            return Work(2 * (narrow + (self.tokens + slices * weight_ranks) * self.k))
        return Work(2 * (narrow + (2 * self.tokens + weight_ranks) * sum(self.widths)))

    def operands(self, setup: Setup) -> Operands:
        k, n, depth = self.k, self.narrow, self.k
        slicing: dict[str, Any] = {"slices": len(self.widths)}
        if self.step == "expand":
            k, n, depth = self.narrow, sum(self.widths), max(self.ranks)
            slicing = {"slice_offsets": self.slice_offsets}
        # As C++'s `LoraBatch` chooses: the least size that holds an eighth of the tokens.
        chunk_size = next((size for size in CHUNK_SIZES if 8 * size >= self.tokens), CHUNK_SIZES[-1])
        return Operands(
            x=setup.normal(self.tokens, k, dtype=setup.half),
            weights=setup.normal(len(self.ranks), n, depth, dtype=setup.half, scale=depth**-0.5),
            out=setup.normal(self.tokens, n, dtype=setup.half),
            batch=_batch(setup, self, chunk_size, True),
            **slicing,
        )

    def reference(self, o: Operands) -> Expected:
        """Zero where nothing is written."""
        result, slices = torch.zeros_like(o.out, dtype=torch.float32), len(self.widths)
        for slot, rows in self.rows_by_slot.items():
            x, weights, rank = o.x[rows].float(), o.weights[slot].float(), self.ranks[slot]
            if self.step == "shrink":
                result[rows, : slices * rank] = x @ weights[: slices * rank].T
                continue
            for i, (begin, end) in enumerate(itertools.pairwise(self.slice_offsets)):
                part = x[:, i * rank : (i + 1) * rank] @ weights[begin:end, :rank].T
                result[rows, begin:end] = part * self.scalings[slot]
        return [within(result, 2**-7)]


@functools.cache
def _batch(setup: Setup, p: Problem, chunk_size: int, with_spares: bool) -> tilewright.LoraBatch:
    """Spare segments are empty, and let one captured graph serve any batch of so many tokens."""
    chunks = [
        (slot, rows[first : first + chunk_size])
        for slot, rows in p.rows_by_slot.items()
        for first in range(0, len(rows), chunk_size)
    ]
    used, runs = len(chunks), min(p.tokens, len(p.ranks))
    if with_spares:
        chunks += [(0, [])] * (runs + (p.tokens - runs) // chunk_size - used)
    return tilewright.LoraBatch(
        permutation=setup.integers([row for _, rows in chunks for row in rows]),
        seg_indptr=setup.integers([0, *itertools.accumulate(len(rows) for _, rows in chunks)]),
        weight_indices=setup.integers([slot for slot, _ in chunks]),
        segment_count=setup.integers([used]),
        lora_ranks=setup.integers(p.ranks),
        scalings=torch.tensor(p.scalings, device=setup.device),
        chunk_size=chunk_size,
    )


class Choice(NamedTuple):
    chunk_size: int
    tiles: tuple[int, int, int] | None = None  # BLOCK_N, BLOCK_K and warps; or SGLang's own choice.
    split_k: int = 1

    def __str__(self) -> str:
        return f"chunk {self.chunk_size}, tiles {self.tiles or 'its own'}, split {self.split_k}"


@functools.cache
def _sglang(package: Path, step: str) -> Any:
    def load(file: str, function: str) -> ModuleType:
        return load_module(package, function, [f"{folder}/{file}.py" for folder in FOLDERS], provided)

    provided: dict[str, object] = {
        "cached_triton_kernel": lambda key: lambda kernel: kernel,
        "csgmv_segment_grid_size": lambda info, num_tokens: info.num_segments,
    }
    chooser = f"get_lora_{step}_config"
    with contextlib.suppress(FileNotFoundError):  # Early releases have their tiles built in.
        provided[chooser] = getattr(load("lora_tuning_config", chooser), chooser)
    return load(f"chunked_sgmv_{step}", f"chunked_sgmv_lora_{step}_forward")


@functools.cache
def _batch_info(setup: Setup, p: Problem, chunk_size: int) -> SimpleNamespace:
    """With no spare segments, which a captured graph would need."""
    batch = _batch(setup, p, chunk_size, False)
    info = SimpleNamespace(**batch._asdict(), use_cuda_graph=False, max_len=chunk_size)
    info.num_segments, info.slice_offsets = len(info.weight_indices), setup.integers(p.slice_offsets)
    return info


def _retiled(module: ModuleType, p: Problem, tiles: Sequence[int]) -> AbstractContextManager[object]:
    widths = p.widths if p.step == "expand" else [p.narrow]
    counts = [math.ceil(width / tiles[0]) for width in widths]

    def regrid(grid: Grid, arguments: Keywords) -> Grid:
        return sum(counts) if arguments.get("SLICE_OFFSETS") else max(counts), *grid[1:]

    knobs = dict(zip(("BLOCK_N", "BLOCK_K", "num_warps"), tiles, strict=True))
    return retiled(module, f"_chunked_lora_{p.step}_kernel", knobs, regrid)


def _run_sglang(setup: Setup, package: Path, p: Problem, choice: Choice, o: Operands) -> None:
    module, info = _sglang(package, p.step), _batch_info(setup, p, choice.chunk_size)
    forward = getattr(module, f"chunked_sgmv_lora_{p.step}_forward")
    if choice.split_k > 1 and "split_k" not in inspect.signature(forward).parameters:
        raise ImportError("this release cannot split K")
    forward = taking_any_keywords(forward)

    # A result of its own could share a graph's memory with the partial sums, in the columns that it skips.
    def empty(shape: Sequence[int], **options: Any) -> torch.Tensor:
        return o.out if len(shape) == 2 else torch.empty(shape, **options)

    with _retiled(module, p, choice.tiles) if choice.tiles else contextlib.nullcontext():
        if p.step == "expand":
            on_cpu = torch.tensor(p.slice_offsets)
            forward(o.x, o.weights, info, info.slice_offsets, max(p.widths), o.out, slice_offsets_cpu=on_cpu)
        else:
            module.torch = SimpleNamespace(empty=empty, float32=torch.float32, bfloat16=torch.bfloat16)
            forward(o.x, o.weights, info, len(p.widths), split_k=choice.split_k)


def _peers(setup: Setup, p: Problem) -> dict[str, Variants]:
    likely = [16] if p.tokens <= 128 else [16, 32] if p.tokens <= 512 else [64, 128]
    if p.step == "shrink":
        tiles = [(n, k, 4) for n in (16, 32, 64) for k in (128, 256) if n <= p.narrow]
    else:
        tiles = [(n, k, warps) for n in (64, 128) for k in {16, max(p.ranks)} for warps in (4, 8)]
    searches = {
        "stock": [Choice(size) for size in CHUNK_SIZES],
        "tuned": [Choice(size, each) for size in likely for each in tiles],
        "split-K": [
            Choice(size, None, parts) for size in likely for parts in (4, 8, 16) if p.step == "shrink"
        ],
    }
    return {
        f"{name} {search}": {str(c): functools.partial(_run_sglang, setup, package, p, c) for c in choices}
        for name, package in setup.sglang.items()
        for search, choices in searches.items()
    }


def _case(setup: Setup, layer: str, p: Problem) -> Case:
    return Case(
        title=f"{p.step} {layer}, {p.mix}, {p.tokens} tokens",
        work=p.work(),
        groups=[p.step + ", skewed" * (p.mix == "skewed")],
        make_operands=lambda: p.operands(setup),
        reference=p.reference,
        # Past an adapter's rank, shrink leaves the NaNs that the check put there.
        judged=lambda o, outputs: [outputs[0].nan_to_num()] if p.step == "shrink" else outputs,
        accumulates=p.step == "expand",
        ours=getattr(tilewright, f"lora_{p.step}"),
        peers=_peers(setup, p),
    )


def benchmark(setup: Setup) -> Benchmark:
    layers, batches = ({"tiny": (256, (128, 64))}, (5,)) if setup.rehearsal else (LAYERS, (32, 256, 4096))
    cases = [
        _case(setup, layer, Problem(step, *layers[layer], mix, tokens))
        for step, mix, layer, tokens in itertools.product(STEPS, MIXES, layers, batches)
    ]
    return Benchmark(cases, None, COMPARISONS)

"""Decode attention beside SGLang's Triton kernels, with the splits and the tile that suit them best."""

import functools
import itertools
import math
import random
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple
from unittest import mock

import torch

import tilewright
from cases._retiled import Grid, retiled
from harness.case import AGAINST_SGLANG, Benchmark, Case, Config, Operands, Setup, Variants, Work, spell
from harness.checking import Expected
from tilewright_tuner.engine_files import load_module, taking_any_keywords

LOCATIONS = (
    "kernels/ops/attention/decode_attention.py",
    "srt/layers/attention/triton_ops/decode_attention.py",
)
MULTIPROCESSORS = 132
SPLIT_COUNTS = (1, 2, 4, 8, 16, 32, 64, 128)


class Model(NamedTuple):
    name: str
    heads: int
    kv_heads: int
    key_size: int = 128
    value_size: int = 128

    @property
    def is_mla(self) -> bool:
        return self.value_size < self.key_size

    def head_tiles(self, block_h: int) -> int:
        return self.kv_heads * math.ceil(self.heads // self.kv_heads / block_h)


LLAMA_8B = Model("Llama-3 8B", 32, 8)
LLAMA_70B = Model("Llama-3 70B tp 8", 8, 1)
DEEPSEEK_TP8 = Model("DeepSeek-V3 tp 8", 16, 1, 576, 512)
DEEPSEEK = Model("DeepSeek-V3 tp 1", 128, 1, 576, 512)

# The model, the requests, their mean length, and whether their lengths differ.
BATCHES = (
    (LLAMA_8B, 1, 4096, False),
    (LLAMA_8B, 8, 2048, True),
    (LLAMA_8B, 32, 8192, False),
    (LLAMA_8B, 256, 1024, True),
    (LLAMA_70B, 1, 16384, False),
    (LLAMA_70B, 32, 2048, False),
    (LLAMA_70B, 256, 4096, True),
    (DEEPSEEK_TP8, 1, 4096, False),
    (DEEPSEEK_TP8, 16, 4096, True),
    (DEEPSEEK_TP8, 128, 4096, False),
    (DEEPSEEK, 1, 16384, False),
    (DEEPSEEK, 8, 1024, False),
    (DEEPSEEK, 32, 4096, True),
    (DEEPSEEK, 256, 1024, False),
)
REHEARSED = ((Model("grouped", 4, 2, 32, 32), 3, 70, True), (Model("MLA", 32, 1, 288, 256), 1, 70, False))


class Tile(NamedTuple):
    """Of SGLang's first stage."""

    BLOCK_H: int
    BLOCK_N: int
    num_warps: int
    num_stages: int


SHIPPED = Tile(16, 32, 4, 2)


@functools.cache
def _scratch(setup: Setup, model: Model) -> torch.Tensor:
    size = tilewright.decode_attention_scratch_bytes(model.heads, model.value_size)
    return setup.empty(size, dtype=torch.int8)


def _make_operands(setup: Setup, model: Model, lengths: Sequence[int]) -> Operands:
    tokens, longest, dtype = sum(lengths), max(lengths), setup.half
    k = setup.normal(tokens, model.kv_heads, model.key_size, dtype=dtype)
    splits = {most: [math.ceil(most * length / longest) for length in lengths] for most in SPLIT_COUNTS}
    o = Operands(
        q=setup.normal(len(lengths), model.heads, model.key_size, dtype=dtype, scale=2),
        k=k,
        v=k[..., : model.value_size] if model.is_mla else setup.normal(*k.shape, dtype=dtype),
        kv_indptr=setup.integers([0, *itertools.accumulate(lengths)]),
        kv_indices=torch.randperm(tokens, dtype=torch.int32, device=setup.device),
        out=setup.empty(len(lengths), model.heads, model.value_size, dtype=dtype),
        scratch=_scratch(setup, model),
    )
    # SGLang's count for each request, by the greatest.
    o.splits = {most: setup.integers(counts) for most, counts in splits.items()}
    return o


def _reference(o: Operands) -> Expected:
    return attended(o, o.kv_indices.split(o.kv_indptr.diff().tolist()))


def attended(o: Operands, slots: Sequence[torch.Tensor]) -> Expected:
    """`slots` has each request's."""
    rows = []
    for q, own in zip(o.q.float(), slots, strict=True):
        k, v = (pool[own].float().transpose(0, 1) for pool in (o.k, o.v))
        scores = q.unflatten(0, (len(k), -1)) @ k.mT / math.sqrt(q.shape[-1])
        rows.append((scores.softmax(-1) @ v).flatten(0, 1))
    expected = torch.stack(rows)
    return [(expected, 2**-6 * (expected.abs() + expected.square().mean(-1, keepdim=True).sqrt()))]


@functools.cache
def _sglang(package: Path) -> ModuleType:
    on_hopper = mock.Mock(is_sm=lambda *version: version == (9, 0))
    provided = {
        "is_hip": lambda: False,
        "get_device_core_count": lambda index: MULTIPROCESSORS,
        "unpack_aux_tensors": lambda *unused: (None, 0, 0, 0),
        "current_arch": lambda: on_hopper,
    }
    return load_module(package, "decode_attention_fwd_grouped", LOCATIONS, provided)


def _run_sglang(package: Path, model: Model, tile: Tile, splits: int, o: Operands) -> None:
    def regrid(grid: Grid, _: object) -> Grid:
        return grid[0], model.head_tiles(tile.BLOCK_H), grid[2]

    module = _sglang(package)
    forward = taking_any_keywords(module.decode_attention_fwd_grouped)
    parts = o.q.new_empty((len(o.q), model.heads, splits, model.value_size), dtype=torch.float32)
    logs = parts.new_empty(parts.shape[:-1])
    tensors = (o.q, o.k, o.v, o.out, o.kv_indptr, o.kv_indices, parts, logs, o.splits[splits])
    later_options = {"v_scale": 1.0, "has_mla": model.is_mla, "use_pdl": o.q.is_cuda}
    with retiled(module, "_fwd_grouped_kernel_stage1", tile._asdict(), regrid):
        forward(*tensors, splits, model.key_size**-0.5, **later_options)


def _sglang_variants(package: Path, model: Model, lengths: Sequence[int]) -> Variants:
    tiles = [SHIPPED, Tile(16, 64, 4, 2), Tile(16, 64, 4, 3), Tile(16, 128, 4, 3)]
    if model.is_mla:
        tiles[2:] = [Tile(16, 32, 4, 3), Tile(16, 64, 8, 3)]
    if model.is_mla and model.heads > 16:
        tiles[1:] = [Tile(32, 32, 4, 3), Tile(32, 64, 8, 2), Tile(64, 32, 8, 3), Tile(64, 64, 8, 2)]
    variants = {}
    for tile in tiles:
        # From about half a program for each multiprocessor up to 16 of them.
        programs = model.head_tiles(tile.BLOCK_H) * sum(lengths) / max(lengths)
        most = min(max(16 * MULTIPROCESSORS / programs, 2), max(lengths) / 32)
        for splits in [count for count in SPLIT_COUNTS if count <= most][-5:]:
            name = f"{splits} splits, {spell(tile._asdict())}"
            variants[name] = functools.partial(_run_sglang, package, model, tile, splits)
    return variants


def _our_configs(model: Model) -> list[Config]:
    def config(block_h: int, block_n: int, warps: int, stages: int) -> Config:
        knobs = {"BLOCK_H": block_h, "BLOCK_N": block_n, "num_warps": warps, "num_stages": stages}
        return knobs | {"PARTS": MULTIPROCESSORS // model.head_tiles(block_h)}

    if not model.is_mla:
        tiles = [(8, 64, 4, 6), (8, 128, 4, 3)]
    elif model.heads <= 16:
        tiles = [(16, 64, 4, 2), (8, 64, 4, 2)]
    else:
        tiles = [(64, 64, 8, 2), (32, 64, 4, 2)]
    return [*itertools.starmap(config, tiles), *({"MERGE_PARTS": parts} for parts in (4, 16, 64))]


def request_lengths(batch: int, mean: int, ragged: bool) -> list[int]:
    chooser = random.Random(0)
    return [round(mean * chooser.uniform(0.25, 1.75)) if ragged else mean for _ in range(batch)]


def _case(setup: Setup, model: Model, batch: int, length: int, ragged: bool) -> Case:
    lengths = request_lengths(batch, length, ragged)
    columns = model.key_size + model.value_size
    token_bytes = 2 * model.kv_heads * (model.key_size if model.is_mla else columns) + 4
    bytes_moved = sum(lengths) * token_bytes + 2 * batch * model.heads * columns
    return Case(
        title=f"{model.name}, {batch} x {length}{', ragged' if ragged else ''}",
        make_operands=lambda: _make_operands(setup, model, lengths),
        reference=_reference,
        ours=tilewright.decode_attention,
        configs=_our_configs(model),
        peers={name: _sglang_variants(package, model, lengths) for name, package in setup.sglang.items()},
        work=Work(bytes_moved, 2 * sum(lengths) * model.heads * columns),
    )


def benchmark(setup: Setup) -> Benchmark:
    batches = REHEARSED if setup.rehearsal else BATCHES
    return Benchmark([_case(setup, *batch) for batch in batches], AGAINST_SGLANG)

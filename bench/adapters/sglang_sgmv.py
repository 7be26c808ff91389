"""SGLang's chunked SGMV kernels: as shipped at each chunk size, and with their tiles tuned here."""

import contextlib
import functools
import inspect
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from adapters.cases import DEVICE, LAYERS, STEPS, Case, Launcher, LoraProblem, Operands
from harness import sglang_files
from harness.contest import run_contest
from harness.precompile import Job
from harness.timing import SCREENING

CHUNK_SIZES = (16, 32, 64, 128)
FOLDERS = ("kernels/ops/lora/dense", "kernels/ops/gemm", "srt/lora/triton_ops")


@dataclass(frozen=True)
class Config:
    chunk_size: int
    tiles: tuple[int, int, int] | None = None  # BLOCK_N, BLOCK_K and warps; or SGLang's own choice.
    split_k: int = 1


def _likely_chunk_sizes(case: Case) -> list[int]:
    if case.tokens <= 128:
        return [16]
    return [16, 32] if case.tokens <= 512 else [64, 128]


def tile_configs(case: Case) -> list[Config]:
    if case.step == "shrink":
        tiles = [(n, k, 4) for n in (16, 32, 64) for k in (128, 256) if n <= case.slices * case.rank]
    else:
        tiles = [(n, k, warps) for n in (64, 128) for k in {16, case.rank} for warps in (4, 8)]
    return [Config(chunk_size, each) for chunk_size in _likely_chunk_sizes(case) for each in tiles]


def split_k_configs(case: Case) -> list[Config]:
    if case.step != "shrink":
        return []
    return [
        Config(chunk_size, None, parts) for chunk_size in _likely_chunk_sizes(case) for parts in (4, 8, 16)
    ]


@functools.cache
def _batch_info(case: Case, chunk_size: int) -> SimpleNamespace:
    """With no spare segments, which a captured graph would need."""
    chunks = [
        (slot, rows[first : first + chunk_size])
        for slot, rows in case.rows_by_slot.items()
        for first in range(0, len(rows), chunk_size)
    ]
    integers = functools.partial(torch.tensor, dtype=torch.int32, device=DEVICE)
    return SimpleNamespace(
        use_cuda_graph=False,
        num_segments=len(chunks),
        max_len=chunk_size,
        seg_indptr=integers([0, *itertools.accumulate(len(rows) for _, rows in chunks)]),
        weight_indices=integers([slot for slot, _ in chunks]),
        permutation=integers([row for _, rows in chunks for row in rows]),
        lora_ranks=integers(case.ranks),
        scalings=torch.tensor(case.scalings, device=DEVICE),
        slice_offsets=integers(case.slice_offsets),
    )


class Retiled:
    """Stands round a Triton kernel, and gives it other tiles. Early releases have theirs built in."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self.tiles: tuple[int, int, int] | None = None
        self.widths: Sequence[int] = ()  # Of the output's slices.

    def __getitem__(self, grid: tuple[int, ...]) -> Callable[..., None]:
        return functools.partial(self._launch, grid)

    def _launch(self, grid: tuple[int, ...], **arguments: Any) -> None:
        if self.tiles is not None:
            arguments |= zip(("BLOCK_N", "BLOCK_K", "num_warps"), self.tiles, strict=True)
            counts = [math.ceil(width / self.tiles[0]) for width in self.widths]
            grid = (sum(counts) if arguments.get("SLICE_OFFSETS") else max(counts), *grid[1:])
        self._kernel[grid](**arguments)


class SglangKernels:
    """One release's own host functions, with only the tiles and the output buffer taken over."""

    def __init__(self, package: Path) -> None:
        def load(file: str, function: str) -> dict[str, Any]:
            locations = [f"{folder}/{file}.py" for folder in FOLDERS]
            return vars(sglang_files.load_module(package, function, locations, provided))

        provided: dict[str, object] = {
            "cached_triton_kernel": lambda key: Retiled,
            "csgmv_segment_grid_size": lambda info, num_tokens: info.num_segments,
        }
        with contextlib.suppress(FileNotFoundError):
            choosers = load("lora_tuning_config", "get_lora_shrink_config")
            provided |= {f"get_lora_{step}_config": choosers[f"get_lora_{step}_config"] for step in STEPS}
        self._globals = {
            step: load(f"chunked_sgmv_{step}", f"chunked_sgmv_lora_{step}_forward") for step in STEPS
        }
        self.can_split_k = self._takes("shrink", "split_k")
        self._takes_host_offsets = self._takes("expand", "slice_offsets_cpu")

    def launch(self, case: Case, config: Config, operands: Operands) -> None:
        module = self._globals[case.step]
        forward = module[f"chunked_sgmv_lora_{case.step}_forward"]
        kernel = module[f"_chunked_lora_{case.step}_kernel"]
        kernel.tiles = config.tiles
        info = _batch_info(case, config.chunk_size)
        if case.step == "expand":
            kernel.widths = LAYERS[case.layer][1]
            more = [torch.tensor(case.slice_offsets)] if self._takes_host_offsets else []
            forward(
                operands.x,
                operands.weights,
                info,
                info.slice_offsets,
                max(kernel.widths),
                operands.out,
                *more,
            )
            return

        # Left to allocate its result, it would keep writing one buffer that stays in the L2 cache.
        def empty(shape: Sequence[int], **options: Any) -> torch.Tensor:
            return operands.out if len(shape) == 2 else torch.empty(shape, **options)

        module["torch"] = SimpleNamespace(empty=empty, float32=torch.float32, bfloat16=torch.bfloat16)
        kernel.widths = [case.slices * case.rank]
        forward(operands.x, operands.weights, info, case.slices, *[config.split_k] * self.can_split_k)

    def _takes(self, step: str, parameter: str) -> bool:
        forward = self._globals[step][f"chunked_sgmv_lora_{step}_forward"]
        return parameter in inspect.signature(forward).parameters


class Sglang:
    def __init__(self, unpacked_wheel: Path | None, tuned: bool) -> None:
        self._package = sglang_files.find_package(unpacked_wheel)
        self._kernels = _load_kernels(self._package)
        self.version = sglang_files.read_version(self._package)
        self.can_split_k = self._kernels.can_split_k
        self._searches = {"tuned": tile_configs} if tuned else {}
        if tuned and self.can_split_k:
            self._searches["split-K"] = split_k_configs

    def compile_jobs(self, cases: Sequence[Case]) -> list[Job]:
        # The tokens are not compiled in, so one small batch stands for all.
        variants: dict[Case, set[Config]] = defaultdict(set)
        for case in cases:
            configs = variants[Case(case.step, case.layer, case.rank, tokens=16)]
            configs.update(map(Config, CHUNK_SIZES), *(space(case) for space in self._searches.values()))
        return [
            functools.partial(_compile, self._package, case, config)
            for case, configs in variants.items()
            for config in configs
        ]

    def launchers(self, case: Case) -> dict[str, Launcher]:
        """By kind: "chunk 16" and so on, "tuned" and "split-K"."""
        configs = {f"chunk {size}": Config(size) for size in CHUNK_SIZES}
        for column, space in self._searches.items():
            if candidates := space(case):
                configs[column] = self._fastest(case, candidates)
        return {column: self._launcher(case, config) for column, config in configs.items()}

    def _launcher(self, case: Case, config: Config) -> Launcher:
        return functools.partial(self._kernels.launch, case, config)

    def _fastest(self, case: Case, configs: Sequence[Config]) -> Config:
        launchers = {config: self._launcher(case, config) for config in configs}
        outcomes = run_contest(LoraProblem(case, SCREENING), launchers, SCREENING)
        # If every candidate failed, running one puts the reason in the report.
        return min(configs, key=lambda config: outcomes[config].microseconds or float("inf"))


def triton_version() -> str:
    import triton

    return str(triton.__version__)


_load_kernels = functools.cache(SglangKernels)


def _compile(package: Path, case: Case, config: Config) -> None:
    _load_kernels(package).launch(case, config, Operands.random(case))

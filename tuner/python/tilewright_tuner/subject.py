"""All that the worker knows of one of an engine's kernels, with everything but the batch size, `m`, fixed."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any

import torch

from tilewright_tuner.space import Config

Tensors = dict[str, Any]

DTYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "e4m3fn": torch.float8_e4m3fn,
    "e4m3fnuz": torch.float8_e4m3fnuz,
    "e5m2": torch.float8_e5m2,
    "i8": torch.int8,
}
KNOBS = ("BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K", "GROUP_SIZE_M", "num_warps", "num_stages")


class Subject(ABC):
    """Tensors are made on PyTorch's default device. A subclass takes an `Engine` and the kernel's flags."""

    module: ModuleType  # Has the Triton kernels among its globals.
    block_k_values: Sequence[int]

    @abstractmethod
    def weights(self) -> Tensors:
        """The inputs that all batch sizes share."""

    @abstractmethod
    def inputs(self, m: int) -> Tensors: ...

    @abstractmethod
    def outputs(self, m: int) -> Tensors:
        """Contiguous, and not filled."""

    @abstractmethod
    def launch(self, operands: Tensors, config: Config) -> None:
        """Through the engine's own host function."""

    @abstractmethod
    def reference(self, operands: Tensors) -> Tensors:
        """Each output in f32, by plain PyTorch."""

    @abstractmethod
    def default_config(self, m: int) -> Config:
        """What the engine uses when it has no file."""

    def rows(self, m: int) -> int:
        """How many rows are multiplied by one weight."""
        return m

    def share_of_weights_read(self, m: int) -> float:
        return 1

    def triton_defaults(self) -> Config:
        """The options that an entry may leave out."""
        return {"num_warps": 4, "num_stages": 2 if torch.version.hip else 3}

    def knob_values(self, m: int) -> Mapping[str, Sequence[int]]:
        """Ascending. The search steps a leader's knobs to the values next to theirs."""
        rows = self.rows(m)
        heights = [height for height in (16, 32, 64, 128, 256) if height <= max(64, 2 * rows)]
        # Every value costs a compile, and with few row tiles most group sizes give one order.
        groups = (1,) if m <= 16 else (1, 32) if m <= 128 else (1, 8, 16, 32, 64)
        values = (heights, (16, 32, 64, 128, 256), self.block_k_values, groups, (4, 8), (2, 3, 4, 5))
        return dict(zip(KNOBS, values, strict=True))

    def likely_configs(self, m: int) -> list[Config]:
        """Where the engines' own files have most of their winners. Batch sizes share these few variants."""
        rows = self.rows(m)
        if rows <= 16:
            return self._combine([(16, 64), (16, 32), (64, 32), (64, 64), (16, 128), (64, 128)], [1])
        if rows <= 64:
            return self._combine([(64, 32), (64, 64), (16, 64), (32, 64), (32, 128), (64, 128)], [1])
        return self._combine([(64, 128), (64, 64), (64, 32), (128, 64), (128, 128)], [32, 1])

    def _combine(self, tiles: Iterable[tuple[int, int]], groups: Iterable[int]) -> list[Config]:
        depths = sorted(self.block_k_values, key=lambda depth: abs(depth - 128))[:2]
        configs = []
        for stages, group, depth, (height, width) in itertools.product((3, 4, 2, 5), groups, depths, tiles):
            warps = 8 if height * width >= 128 * 128 else 4
            configs.append(dict(zip(KNOBS, (height, width, depth, group, warps, stages), strict=True)))
        return configs


def random_values(*shape: int, dtype: torch.dtype) -> torch.Tensor:
    if dtype == torch.int8:
        return torch.randint(-128, 128, shape, dtype=dtype)
    return torch.randn(shape, dtype=torch.bfloat16).to(dtype)


def random_scales(*shape: int, dtype: torch.dtype) -> torch.Tensor:
    """For values of `dtype`. They differ enough for a wrong one to show, and keep the sums within f16."""
    return torch.empty(shape).uniform_(0.25, 1) / (64 if dtype == torch.int8 else 1)


def dequantised(values: torch.Tensor, scales: torch.Tensor, block_rows: int, block_k: int) -> torch.Tensor:
    rows, columns = values.shape
    spread = scales.repeat_interleave(block_rows, 0)[:rows].repeat_interleave(block_k, 1)[:, :columns]
    return values.float() * spread

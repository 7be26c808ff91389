"""The layers and batches, their operands and the reference result."""

import itertools
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch

from harness.floor import memory_floor
from harness.timing import Method, operand_set_count

DEVICE = "cuda"
STEPS = ("shrink", "expand")
# Llama-3-8B: the input's columns, and those of each slice of the output.
LAYERS = {"qkv": (4096, (4096, 1024, 1024)), "gate_up": (4096, (14336, 14336)), "down": (14336, (4096,))}
RANKS = (16, 64)
TOKENS = (32, 256, 4096)
EVEN_ADAPTERS = 8
SKEWED_ADAPTERS = 64
SKEWED_RANKS = (8, 16, 32, 64)

RELATIVE_TOLERANCE = 2**-7


@dataclass(frozen=True)
class Case:
    step: str
    layer: str
    rank: int
    tokens: int
    skewed: bool = False

    def __str__(self) -> str:
        return f"{self.step} {self.layer}, {'skewed' if self.skewed else f'rank {self.rank}'}, {self.tokens}"

    @property
    def k(self) -> int:
        return LAYERS[self.layer][0]

    @property
    def slice_offsets(self) -> list[int]:
        return [0, *itertools.accumulate(LAYERS[self.layer][1])]

    @property
    def slices(self) -> int:
        return len(LAYERS[self.layer][1])

    @property
    def ranks(self) -> list[int]:
        if self.skewed:
            return [SKEWED_RANKS[slot % len(SKEWED_RANKS)] for slot in range(SKEWED_ADAPTERS)]
        return [self.rank] * EVEN_ADAPTERS

    @property
    def scalings(self) -> list[float]:
        return [0.5 + slot % 3 / 2 for slot in range(len(self.ranks))]

    @cached_property
    def token_slots(self) -> list[int]:
        """Dealt in turn, or by Zipf's law."""
        if self.skewed:
            slots = range(SKEWED_ADAPTERS)
            return random.Random(0).choices(slots, [1 / (slot + 1) for slot in slots], k=self.tokens)
        return [token % EVEN_ADAPTERS for token in range(self.tokens)]

    @cached_property
    def rows_by_slot(self) -> dict[int, list[int]]:
        rows: dict[int, list[int]] = {slot: [] for slot in sorted(set(self.token_slots))}
        for row, slot in enumerate(self.token_slots):
            rows[slot].append(row)
        return rows

    def bytes_moved(self) -> int:
        """The least that a launch must read and write."""
        narrow = self.slices * sum(self.ranks[slot] for slot in self.token_slots)
        weight_ranks = sum(self.ranks[slot] for slot in self.rows_by_slot)
        if self.step == "shrink":
            return 2 * (narrow + (self.tokens + self.slices * weight_ranks) * self.k)
        return 2 * (narrow + (2 * self.tokens + weight_ranks) * self.slice_offsets[-1])

    def floor_microseconds(self) -> float:
        return memory_floor(self.bytes_moved())


def random_tensor(*shape: int, scale: float = 1) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.bfloat16, device=DEVICE).normal_(0, scale)


def mistake_in(actual: torch.Tensor, expected: torch.Tensor, roundings: int = 1) -> str | None:
    tolerance = roundings * RELATIVE_TOLERANCE * (expected.abs() + expected.square().mean().sqrt())
    close = (actual - expected).abs_() <= tolerance
    return None if close.all() else f"{int((~close).sum())} of {close.numel()} elements differ"


@dataclass(frozen=True)
class Operands:
    x: torch.Tensor
    weights: torch.Tensor
    out: torch.Tensor

    @staticmethod
    def random(case: Case) -> "Operands":
        slots, narrow, wide = len(case.ranks), case.slices * case.rank, case.slice_offsets[-1]
        if case.step == "shrink":
            shapes = (case.tokens, case.k), (slots, narrow, case.k), (case.tokens, narrow)
        else:
            shapes = (case.tokens, narrow), (slots, wide, case.rank), (case.tokens, wide)
        x, weights, out = shapes
        return Operands(
            random_tensor(*x), random_tensor(*weights, scale=weights[-1] ** -0.5), random_tensor(*out)
        )

    def product(self, case: Case) -> torch.Tensor:
        """In f32. Zero where nothing is written."""
        result = torch.zeros_like(self.out, dtype=torch.float32)
        for slot, rows in case.rows_by_slot.items():
            x, weights, rank = self.x[rows].float(), self.weights[slot].float(), case.ranks[slot]
            if case.step == "shrink":
                result[rows, : case.slices * rank] = x @ weights[: case.slices * rank].T
                continue
            for i, (begin, end) in enumerate(itertools.pairwise(case.slice_offsets)):
                part = x[:, i * rank : (i + 1) * rank] @ weights[begin:end, :rank].T
                result[rows, begin:end] = part * case.scalings[slot]
        return result


Launcher = Callable[[Operands], None]


class LoraProblem:
    """The operand sets of one case. Every element of the last set's output is checked."""

    def __init__(self, case: Case, method: Method) -> None:
        torch.manual_seed(0)
        self.operand_sets = [Operands.random(case) for _ in range(operand_set_count(case.bytes_moved()))]
        last = self.operand_sets[-1]
        self._out = last.out
        self._initial = last.out.clone() if case.step == "expand" else torch.zeros_like(last.out)
        # Expand adds to its output each time that a replay comes round to the set.
        self._additions = (
            math.ceil(method.min_launches / len(self.operand_sets)) if case.step == "expand" else 1
        )
        self._expected = self._initial + self._additions * last.product(case)

    def reset_outputs(self) -> None:
        self._out.copy_(self._initial)

    def find_mistake(self) -> str | None:
        return mistake_in(self._out, self._expected, min(self._additions, 3))

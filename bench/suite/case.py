"""A problem, who competes on it, and how results are judged."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch

from harness.checking import first_mistake, spoil
from harness.shim import Shim
from harness.timing import operand_set_count

DEVICE = "cuda"

Operands = Sequence[torch.Tensor]
Launcher = Callable[[Operands], None]
Knobs = Mapping[str, int]


@dataclass(frozen=True)
class Case:
    title: str
    make_operands: Callable[[], Operands]  # The inputs, then the outputs.
    # Given the operands, the expected value and the tolerance of each element of each output.
    reference: Callable[[Operands], Sequence[tuple[torch.Tensor, torch.Tensor]]]
    ours: Mapping[str, Launcher]  # The first has the default knobs, and is the one held to the target.
    target: float | None
    rivals: Mapping[str, Launcher] = field(default_factory=dict)  # Ratios are against the fastest of these.
    others: Mapping[str, Launcher] = field(default_factory=dict)  # Only shown.
    # None where memory is the limit: the rivals are then copies that move as many bytes.
    operations: float | None = None

    @property
    def contenders(self) -> dict[str, Launcher]:
        return {**self.ours, **self.rivals, **self.others}


@dataclass(frozen=True)
class Ours:
    """Makes launchers of the shim's functions."""

    build: Path

    def sweep(self, kernel: str, choices: Sequence[Knobs] = ()) -> dict[str, Launcher]:
        """The defaults, then each choice."""
        return {
            name_of(kernel, knobs): functools.partial(self._launch, kernel, knobs) for knobs in [{}, *choices]
        }

    def _launch(self, kernel: str, knobs: Knobs, operands: Operands) -> None:
        _load_shim(self.build).launch(kernel, *operands, knobs=knobs)


_load_shim = functools.cache(Shim)


def name_of(kernel: str, knobs: Knobs) -> str:
    return " ".join([kernel, *(f"{name}={value}" for name, value in knobs.items())])


def normal(*shape: int, dtype: torch.dtype) -> torch.Tensor:
    return torch.randn(*shape, dtype=dtype, device=DEVICE)


def empty(*shape: int, dtype: torch.dtype) -> torch.Tensor:
    return torch.empty(*shape, dtype=dtype, device=DEVICE)


class CaseProblem:
    """The operand sets of a case. Every element of the last set's outputs is checked."""

    def __init__(self, case: Case) -> None:
        torch.manual_seed(0)
        first = case.make_operands()
        self.bytes = sum(tensor.nbytes for tensor in first)
        self.operand_sets = [first] + [case.make_operands() for _ in range(operand_set_count(self.bytes) - 1)]
        self._expected = case.reference(self.operand_sets[-1])
        self._outputs = self.operand_sets[-1][-len(self._expected) :]

    def reset_outputs(self) -> None:
        spoil(self._outputs)

    def find_mistake(self) -> str | None:
        return first_mistake(self._outputs, self._expected)

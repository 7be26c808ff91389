"""Checks several implementations of one problem, and times those that are right."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeVar

import torch

from harness.outcome import Outcome, Status, describe
from harness.timing import Method, Recording, time_interleaved

Name = TypeVar("Name")
Operands = TypeVar("Operands")
Operands_co = TypeVar("Operands_co", covariant=True)


class Problem(Protocol[Operands_co]):
    @property
    def operand_sets(self) -> Sequence[Operands_co]: ...

    def reset_outputs(self) -> None:
        """Overwrites what `find_mistake` reads, so that no contender passes on another's result."""

    def find_mistake(self) -> str | None:
        """How the outputs differ from the reference, if they do."""


def run_contest(
    problem: Problem[Operands],
    launchers: Mapping[Name, Callable[[Operands], None]],
    method: Method,
    announce: Callable[[Name | None], None] = lambda name: None,
) -> dict[Name, Outcome]:
    """`announce` is told whose kernels are about to run, and None once all take turns."""
    outcomes: dict[Name, Outcome] = {}
    recordings: dict[Name, Recording] = {}
    for name, launch in launchers.items():
        announce(name)
        try:
            recording = Recording(launch, problem.operand_sets, method)
        except Exception as error:
            # A fault on the device spoils every later result; this raises it instead of hiding it.
            torch.cuda.synchronize()
            outcomes[name] = Outcome(Status.REFUSED, reason=describe(error))
            continue
        # The graph itself is checked: a launch that escaped the capture would otherwise look very fast.
        problem.reset_outputs()
        recording.replay()
        if mistake := problem.find_mistake():
            outcomes[name] = Outcome(Status.WRONG, reason=mistake)
        else:
            recordings[name] = recording

    announce(None)
    times = time_interleaved(list(recordings.values()), method)
    for name, microseconds in zip(recordings, times, strict=True):
        outcomes[name] = Outcome(Status.TIMED, microseconds)
    return outcomes


def rehearse(
    problem: Problem[Operands],
    launchers: Mapping[Name, Callable[[Operands], None]],
    announce: Callable[[Name | None], None],
) -> dict[Name, Outcome]:
    """`run_contest` for the CPU, to try a benchmark's own code. It times one launch by the wall clock."""
    outcomes: dict[Name, Outcome] = {}
    for name, launch in launchers.items():
        announce(name)
        try:
            launch(problem.operand_sets[-1])
            problem.reset_outputs()
            start = time.perf_counter()
            launch(problem.operand_sets[-1])
        except Exception as error:
            outcomes[name] = Outcome(Status.REFUSED, reason=describe(error))
            continue
        timed = Outcome(Status.TIMED, 1e6 * (time.perf_counter() - start))
        mistake = problem.find_mistake()
        outcomes[name] = Outcome(Status.WRONG, reason=mistake) if mistake else timed
    announce(None)
    return outcomes

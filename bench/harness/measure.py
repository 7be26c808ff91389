"""Checks everyone on one case, and times those that are right."""

import functools
import gc
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import torch

from harness.case import Case, Launcher, Operands, Outputs
from harness.checking import first_mistake, spoil, within
from harness.processes import describe
from harness.timing import FULL, SCREENING, Method, Recording, time_interleaved
from tilewright_tuner.timing import MIN_OPERAND_SETS, operand_set_count, time_on_host

FINALISTS = 3
SCREENED_TOGETHER = 8  # Each graph keeps the memory that its launches allocated.


class Contender(NamedTuple):
    who: str
    variant: str = ""

    def __str__(self) -> str:
        return f"{self.who}: {self.variant}" if self.variant else self.who


class Status(StrEnum):
    TIMED = "timed"
    MISSING = "missing"  # It could not be loaded.
    REFUSED = "refused"  # It raised an error on this case.
    WRONG = "wrong"
    CRASHED = "crashed"  # It faulted or hung, and took its process with it.


@dataclass(frozen=True)
class Outcome:
    status: Status
    microseconds: float | None = None
    reason: str | None = None


Outcomes = dict[Contender, Outcome]
Announce = Callable[[Contender | None], None]  # Whose kernels are about to run; None once all take turns.


class _Problem:
    """The operand sets of a case. What the latest launch made of the last set is checked."""

    def __init__(self, case: Case, sets: int) -> None:
        torch.manual_seed(0)
        self.sets = [case.make_operands() for _ in range(sets)]
        self._case = case
        self._expected = case.reference(self.sets[-1])
        self._start = self.sets[-1].out.clone() if case.accumulates else None
        self._latest: Outputs = ()

    def watching(self, launch: Launcher) -> Callable[[Operands], None]:
        # Keeping what a peer allocates gives each set a buffer of its own, as we have.
        kept: dict[int, Outputs] = {}

        def watched(operands: Operands) -> None:
            results = launch(operands)
            if results is None:
                results = self._case.outputs(operands)
            self._latest = kept[id(operands)] = [results] if isinstance(results, torch.Tensor) else results

        return watched

    def find_mistake(self, replay: Callable[[], None], passes: int) -> str | None:
        """`replay` comes round to each set `passes` times. No one may pass on another's result."""
        if not self._latest:  # A copy, which computes nothing.
            return None
        expected = self._expected
        if self._start is None:
            spoil(self._latest)
        else:
            self._latest[0].copy_(self._start)
            expected = [within(self._start + passes * expected[0][0], min(passes, 3) * 2**-7)]
        replay()
        return first_mistake(self._case.judged(self.sets[-1], self._latest), expected)


class _Rehearsal:
    """For the CPU, to try a benchmark's own code: one launch stands in for a `Recording`."""

    passes = 1

    def __init__(self, launch: Callable[[Operands], None], sets: Sequence[Operands], method: Method) -> None:
        self.replay = functools.partial(launch, sets[-1])
        self.replay()


def _contest(
    problem: _Problem,
    launchers: Mapping[Contender, Launcher],
    method: Method,
    rehearsal: bool,
    announce: Announce,
) -> Outcomes:
    outcomes: Outcomes = {}
    recordings: dict[Contender, Any] = {}
    record = _Rehearsal if rehearsal else Recording
    for name, launch in launchers.items():
        announce(name)
        try:
            recording = record(problem.watching(launch), problem.sets, method)
        except Exception as error:
            if not rehearsal:
                # A fault on the device spoils every later result; this raises it instead of hiding it.
                torch.cuda.synchronize()
            status = Status.MISSING if isinstance(error, ImportError | FileNotFoundError) else Status.REFUSED
            outcomes[name] = Outcome(status, reason=describe(error))
            continue
        # The graph itself is checked: a launch that escaped the capture would otherwise look very fast.
        if mistake := problem.find_mistake(recording.replay, recording.passes):
            outcomes[name] = Outcome(Status.WRONG, reason=mistake)
        else:
            recordings[name] = recording

    announce(None)
    right = list(recordings.values())
    times = [time_on_host(each.replay) for each in right] if rehearsal else time_interleaved(right, method)
    for name, microseconds in zip(recordings, times, strict=True):
        outcomes[name] = Outcome(Status.TIMED, microseconds)
    return {name: outcomes[name] for name in launchers}


def measure(
    case: Case, launchers: Mapping[Contender, Launcher], rehearsal: bool, announce: Announce
) -> tuple[Outcomes, Outcomes]:
    """Of the final, and of the screening that picks the finalists of a peer with many variants."""
    problem = _Problem(case, MIN_OPERAND_SETS if rehearsal else operand_set_count(case.work.bytes_moved))

    def contest(names: list[Contender], method: Method) -> Outcomes:
        outcomes = _contest(problem, {name: launchers[name] for name in names}, method, rehearsal, announce)
        # A capture cannot take back the memory of earlier graphs.
        if not rehearsal and 2 * torch.cuda.memory_reserved() > torch.cuda.mem_get_info()[1]:
            gc.collect()
            torch.cuda.empty_cache()
        return outcomes

    finalists: list[Contender] = []
    screened: Outcomes = {}
    for who in dict.fromkeys(name.who for name in launchers):
        variants = [name for name in launchers if name.who == who]
        if len(variants) > FINALISTS:
            for first in range(0, len(variants), SCREENED_TOGETHER):
                screened |= contest(variants[first : first + SCREENED_TOGETHER], SCREENING)
            # If too few ran, timing one that failed puts the reason in the report.
            variants.sort(key=lambda name: screened[name].microseconds or math.inf)
        finalists += variants[:FINALISTS]
    return contest(finalists, FULL), screened

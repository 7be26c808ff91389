"""Checks and times everyone on one case."""

import functools
import gc
from collections.abc import Callable, Mapping
from typing import Any, Generic

import torch

from harness import floor
from harness.checking import first_mistake, spoil
from harness.contest import rehearse, run_contest
from harness.outcome import Outcome
from harness.timing import FULL, MIN_OPERAND_SETS, SCREENING, Method, operand_set_count
from serve.results import OURS, Contender, Result
from serve.section import Case, Launcher, Operands, Outputs, Setup

FINALISTS = 3
SCREENED_TOGETHER = 8  # Each graph keeps the memory that its launches allocated.


def contenders(case: Case[Operands], with_configs: bool) -> dict[Contender, Launcher[Operands]]:
    def ours(config: Mapping[str, int] | None, operands: Operands) -> Outputs | None:
        return case.ours(operands, config)

    launchers: dict[Contender, Launcher[Operands]] = {OURS: functools.partial(ours, None)}
    for config in case.configs if with_configs else ():
        knobs = " ".join(f"{name}={value}" for name, value in config.items())
        launchers[Contender(OURS.who, knobs)] = functools.partial(ours, config)
    for peer, variants in case.peers.items():
        launchers |= {Contender(peer, variant): launch for variant, launch in variants.items()}
    return launchers


class _Problem(Generic[Operands]):
    """The operand sets of a case. What the latest launch made of the last set is checked."""

    def __init__(self, case: Case[Operands], sets: int) -> None:
        torch.manual_seed(0)
        self.operand_sets = [case.make_operands() for _ in range(sets)]
        self._case = case
        self._expected = case.reference(self.operand_sets[-1])
        self._latest: Outputs = ()

    def watching(self, launch: Launcher[Operands]) -> Callable[[Operands], None]:
        # Keeping what a peer allocates gives each set a buffer of its own, as we have.
        kept: dict[int, Outputs] = {}

        def watched(operands: Operands) -> None:
            results = launch(operands)
            self._latest = kept[id(operands)] = self._case.outputs(operands) if results is None else results

        return watched

    def reset_outputs(self) -> None:
        spoil(self._latest)

    def find_mistake(self) -> str | None:
        return first_mistake(self._case.judged(self.operand_sets[-1], self._latest), self._expected)


def measure(
    setup: Setup,
    case: Case[Any],
    launchers: Mapping[Contender, Launcher[Any]],
    announce: Callable[[Contender | None], None],
) -> Result:
    problem = _Problem(case, MIN_OPERAND_SETS if setup.rehearsal else operand_set_count(case.bytes_moved))

    def contest(names: list[Contender], method: Method) -> dict[Contender, Outcome]:
        watched = {name: problem.watching(launchers[name]) for name in names}
        if setup.rehearsal:
            return rehearse(problem, watched, announce)
        outcomes = run_contest(problem, watched, method, announce)
        # A capture cannot take back the memory of earlier graphs.
        if 2 * torch.cuda.memory_reserved() > torch.cuda.mem_get_info()[1]:
            del watched
            gc.collect()
            torch.cuda.empty_cache()
        return outcomes

    finalists = [name for name in launchers if name.who == OURS.who]
    screened: dict[Contender, Outcome] = {}
    for peer in case.peers:
        variants = [name for name in launchers if name.who == peer]
        if len(variants) > FINALISTS:
            for first in range(0, len(variants), SCREENED_TOGETHER):
                screened |= contest(variants[first : first + SCREENED_TOGETHER], SCREENING)
            # If too few ran, timing one that failed puts the reason in the report.
            variants.sort(key=lambda name: screened[name].microseconds or float("inf"))
        finalists += variants[:FINALISTS]

    floors = {
        "memory": floor.memory_floor(case.bytes_moved),
        "arithmetic": floor.arithmetic_floor(case.operations, case.operations_per_microsecond),
    }
    limit = max(floors, key=floors.__getitem__)
    return Result(case.title, contest(finalists, FULL), screened, floors[limit], limit)

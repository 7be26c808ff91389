"""Compiles for all kernels at once, then times them in turn, in processes that may fault or hang."""

import contextlib
import functools
import importlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch

from harness.case import Benchmark, Launcher, Operands, Setup, calling, spell
from harness.measure import FINALISTS, Announce, Contender, Outcome, Outcomes, Status, measure
from harness.processes import Job, Worker, WorkerError
from harness.report import OURS, Report, Result
from tilewright_tuner.timing import use_capturable_stream

ATTEMPTS = 3  # For each kernel.


@dataclass(frozen=True)
class Plan:
    """All that a process needs to find the same cases and contenders as the others."""

    setup: Setup
    peers: tuple[str, ...]
    with_extras: bool
    title_patterns: tuple[re.Pattern[str], ...]
    winners: frozenset[tuple[str, str, str, str]]  # Of an earlier run: the kernel, case, peer and variant.

    def benchmark(self, kernel: str) -> Benchmark:
        return _load(self, kernel)

    def launchers(self, kernel: str, index: int) -> dict[Contender, Launcher]:
        case = self.benchmark(kernel).cases[index]
        tuned = {spell(each): calling(case.ours, config=each) for each in case.tuned_over}
        entrants = {OURS: tuned or calling(case.ours), **case.peers}
        if self.with_extras:
            entrants |= {f"{OURS} {spell(each)}": calling(case.ours, config=each) for each in case.configs}
            entrants |= case.extras
        launchers: dict[Contender, Launcher] = {}
        for who, entry in entrants.items():
            if who.startswith(OURS) or who.split()[0].lower() in self.peers:
                variants = entry if isinstance(entry, Mapping) else {"": entry}
                names = [name for name in variants if (kernel, case.title, who, name) in self.winners]
                # Interpreting is slow, so a rehearsal has just enough to be screened.
                names = names or list(variants)[: FINALISTS + 1 if self.setup.rehearsal else None]
                launchers |= {Contender(who, name): variants[name] for name in names}
        return launchers


@functools.cache
def _load(plan: Plan, kernel: str) -> Benchmark:
    whole: Benchmark = importlib.import_module(f"cases.{kernel}").benchmark(plan.setup)
    chosen = [case for case in whole.cases if any(each.search(case.title) for each in plan.title_patterns)]
    return whole._replace(cases=chosen)


def compile_jobs(plan: Plan, kernels: Sequence[str]) -> list[Job]:
    """Case by case, so that a variant that cases share is on disk by the time that the next wants it.

    Kernels with few jobs come first: those are torch.compile's, which take the longest.
    """
    by_kernel: list[list[Job]] = [
        [
            functools.partial(_launch_once, plan, kernel, index, contender)
            for index in range(len(plan.benchmark(kernel).cases))
            for contender in plan.launchers(kernel, index)
        ]
        for kernel in kernels
    ]
    return [job for jobs in sorted(by_kernel, key=len) for job in jobs]


@functools.lru_cache(maxsize=1)
def _operands_to_compile_with(plan: Plan, kernel: str, index: int) -> Operands:
    torch.cuda.empty_cache()  # The other workers need the memory of earlier cases.
    return plan.benchmark(kernel).cases[index].make_operands()


def _launch_once(plan: Plan, kernel: str, index: int, contender: Contender, _: Announce) -> None:
    with contextlib.suppress(Exception):
        plan.launchers(kernel, index)[contender](_operands_to_compile_with(plan, kernel, index))
    if torch.cuda.is_initialized():
        # After a fault this ends the worker, which would otherwise fail every job that is left.
        torch.cuda.synchronize()


_use_one_stream = functools.cache(use_capturable_stream)


def _measure(
    plan: Plan, kernel: str, index: int, crashed: Outcomes, announce: Announce
) -> tuple[Outcomes, Outcomes]:
    if not plan.setup.rehearsal:
        _use_one_stream()
    launchers = {
        each: launch for each, launch in plan.launchers(kernel, index).items() if each not in crashed
    }
    return measure(plan.benchmark(kernel).cases[index], launchers, plan.setup.rehearsal, announce)


def run(plan: Plan, report: Report, worker: Worker) -> Iterator[Result]:
    """Fills in `report`, and yields each result.

    If a contender takes the worker down, the cases go on without it. Any other failure ends them.
    """
    crashed: Outcomes = {}
    while not report.is_complete() and not worker.is_out_of_time():
        index = len(report.results)
        try:
            outcomes, screened = worker.run(functools.partial(_measure, plan, report.name, index, crashed))
        except WorkerError as error:
            if worker.is_out_of_time():
                break
            running = worker.progress
            report.failures.append(f"Failed in {running or 'a step that all contenders share'}: {error}")
            if running is None or len(report.failures) == ATTEMPTS:
                return
            crashed[running] = Outcome(Status.CRASHED, reason=str(error))
            continue
        outcomes |= {each: crashed[each] for each in plan.launchers(report.name, index) if each in crashed}
        crashed.pop(Contender(OURS), None)  # No case means anything without us, so we lose only this one.
        report.results.append(Result(report.benchmark.cases[index], outcomes, screened))
        yield report.results[-1]
    if not report.is_complete():
        report.failures.append("Stopped by --time-limit.")

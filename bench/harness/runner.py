"""Compiles for all kernels at once, then times them in turn, in processes that may fault or hang."""

import functools
import importlib
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch

from harness.case import Benchmark, Case, Config, Launcher, Operands, Setup, spell
from harness.measure import FINALISTS, Contender, Outcome, Status, measure
from harness.processes import Job, Send, WorkerError, messages_from
from harness.report import OURS, Report, Result
from tilewright_tuner.timing import use_capturable_stream

ATTEMPTS = 3  # For each kernel.

Crashes = Mapping[tuple[str, Contender], Outcome]  # By kernel and contender.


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
        entrants = {OURS: _ours(case, None), **case.peers}
        if self.with_extras:
            entrants |= {f"{OURS} {spell(config)}": _ours(case, config) for config in case.configs}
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


def _ours(case: Case, config: Config | None) -> Launcher:
    return lambda operands: case.ours(operands, config)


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


def _launch_once(plan: Plan, kernel: str, index: int, contender: Contender) -> None:
    plan.launchers(kernel, index)[contender](_operands_to_compile_with(plan, kernel, index))


@dataclass(frozen=True)
class _Running:
    contender: Contender | None


def _measure_all(plan: Plan, cases: Sequence[tuple[str, int]], crashes: Crashes, send: Send) -> None:
    if not plan.setup.rehearsal:
        use_capturable_stream()
    for kernel, index in cases:
        everyone = plan.launchers(kernel, index)
        crashed = {each: crashes[kernel, each] for each in everyone if (kernel, each) in crashes}
        launchers = {each: launch for each, launch in everyone.items() if each not in crashed}
        case = plan.benchmark(kernel).cases[index]
        outcomes, screened = measure(case, launchers, plan.setup.rehearsal, lambda who: send(_Running(who)))
        send((outcomes | crashed, screened))


def run(
    plan: Plan, reports: Sequence[Report], patience: float, deadline: float
) -> Iterator[tuple[Report, Result | None]]:
    """Fills in `reports`. Yields each result, and None at the end of each kernel.

    One process serves them all, since starting one takes seconds. If a contender takes it down, a new one
    goes on without that contender. Any other failure ends only that kernel.
    """
    crashes: dict[tuple[str, Contender], Outcome] = {}
    messages = None
    for position, report in enumerate(reports):
        running = None
        while not report.is_complete():
            if time.monotonic() > deadline:
                report.failures.append("Stopped by --time-limit.")
                break
            if messages is None:
                left = [
                    (each.name, index)
                    for each in reports[position:]
                    for index in range(len(each.results), len(each.benchmark.cases))
                ]
                messages = messages_from(functools.partial(_measure_all, plan, left, crashes), patience)
            try:
                message = next(messages)
            except WorkerError as error:
                report.failures.append(f"Failed in {running or 'a step that all contenders share'}: {error}")
                messages = None
                if running is None or len(report.failures) == ATTEMPTS:
                    break
                crashes[report.name, running] = Outcome(Status.CRASHED, reason=str(error))
                running = None
                continue
            if isinstance(message, _Running):
                running = message.contender
            else:
                report.results.append(Result(report.benchmark.cases[len(report.results)], *message))
                yield report, report.results[-1]
        yield report, None
    if messages is not None:
        messages.close()

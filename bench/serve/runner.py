"""Compiles for all sections at once, then times them in turn, in processes that may fault or hang."""

import functools
import importlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness.isolation import Send, WorkerError, messages_from
from harness.outcome import Outcome, Status
from harness.precompile import Job
from harness.timing import use_capturable_stream
from serve.measure import FINALISTS, contenders, measure
from serve.results import Contender, Result, SectionResults
from serve.section import Case, Launcher, Section, Setup

ATTEMPTS = 3  # For each section.

Crashes = Mapping[tuple[str, Contender], Outcome]  # By section and contender.


@dataclass(frozen=True)
class Plan:
    """All that a process needs to find the same cases and contenders as the others."""

    setup: Setup
    with_configs: bool
    title_parts: tuple[str, ...]

    def section(self, name: str) -> Section:
        return _load_section(self, name)

    def launchers(self, case: Case[Any]) -> dict[Contender, Launcher[Any]]:
        launchers = contenders(case, self.with_configs)
        if self.setup.rehearsal:  # Interpreting is slow. This leaves just enough to be screened.
            for peer, variants in case.peers.items():
                for variant in list(variants)[FINALISTS + 1 :]:
                    del launchers[Contender(peer, variant)]
        return launchers


@functools.cache
def _load_section(plan: Plan, name: str) -> Section:
    whole: Section = importlib.import_module(f"serve.{name}").section(plan.setup)
    chosen = [case for case in whole.cases if any(part in case.title for part in plan.title_parts)]
    return Section(chosen, whole.target)


def compile_jobs(plan: Plan, names: Sequence[str]) -> list[Job]:
    """Case by case, so that a variant that cases share is on disk by the time that the next wants it.

    Sections with few jobs come first: those are torch.compile's, which take the longest.
    """
    by_section: list[list[Job]] = [
        [
            functools.partial(_launch_once, plan, name, index, contender)
            for index, case in enumerate(plan.section(name).cases)
            for contender in plan.launchers(case)
        ]
        for name in names
    ]
    return [job for jobs in sorted(by_section, key=len) for job in jobs]


@functools.lru_cache(maxsize=1)
def _operands_to_compile_with(plan: Plan, name: str, index: int) -> Any:
    return plan.section(name).cases[index].make_operands()


def _launch_once(plan: Plan, name: str, index: int, contender: Contender) -> None:
    plan.launchers(plan.section(name).cases[index])[contender](_operands_to_compile_with(plan, name, index))


@dataclass(frozen=True)
class _Running:
    contender: Contender | None


def _measure_all(plan: Plan, cases: Sequence[tuple[str, int]], crashes: Crashes, send: Send) -> None:
    if not plan.setup.rehearsal:
        use_capturable_stream()
    for name, index in cases:
        case = plan.section(name).cases[index]
        everyone = plan.launchers(case)
        crashed = {each: crashes[name, each] for each in everyone if (name, each) in crashes}
        launchers = {each: launch for each, launch in everyone.items() if each not in crashed}
        result = measure(plan.setup, case, launchers, lambda contender: send(_Running(contender)))
        result.outcomes.update(crashed)
        send(result)


def run_sections(
    plan: Plan, sections: Sequence[SectionResults], patience: float, seconds_each: float
) -> Iterator[tuple[SectionResults, Result | None]]:
    """Fills in `sections`. Yields each result, and None at the end of each section.

    One process serves them all, since starting one takes seconds. If a contender takes it down, a new one
    goes on without that contender. Any other failure, or running out of time, ends only that section.
    """
    crashes: dict[tuple[str, Contender], Outcome] = {}
    messages = None
    for position, section in enumerate(sections):
        deadline = time.monotonic() + seconds_each
        running = None
        while len(section.results) < section.cases:
            if messages is None:
                left = [(s.name, i) for s in sections[position:] for i in range(len(s.results), s.cases)]
                messages = messages_from(functools.partial(_measure_all, plan, left, crashes), patience)
            if time.monotonic() > deadline:
                section.failures.append(f"Stopped after {seconds_each:g} s.")
                messages.close()
                messages = None
                break
            try:
                message = next(messages)
            except WorkerError as error:
                section.failures.append(f"Failed in {running or 'a step that all contenders share'}: {error}")
                messages = None
                if running is None or len(section.failures) == ATTEMPTS:
                    break
                crashes[section.name, running] = Outcome(Status.CRASHED, reason=str(error))
                running = None
                continue
            if isinstance(message, _Running):
                running = message.contender
            else:
                section.results.append(message)
                yield section, message
        yield section, None
    if messages is not None:
        messages.close()

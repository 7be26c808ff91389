#!/usr/bin/env python3
"""Times the lessons, matmul and group_quant beside a copy, cuBLAS and Triton, with several knobs for each.

Prints Markdown. Exits with 1 if a result is wrong, a kernel crashed, or a case gave no ratio.
"""

import argparse
import functools
import importlib.metadata
import os
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

try:
    import torch
except ModuleNotFoundError:
    sys.exit("speed.py: needs PyTorch with CUDA; install it with `pip install torch`")

from harness.contest import run_contest
from harness.isolation import Send, WorkerError, messages_from
from harness.outcome import Outcome, Status
from harness.precompile import precompile
from harness.shim import Shim
from harness.timing import FULL, use_capturable_stream
from suite import attention, bandwidth, matmul
from suite.case import Case, CaseProblem, Operands, Ours
from suite.results import Result, summary

SECTIONS: dict[str, Callable[[Ours], list[Case]]] = {
    "add": bandwidth.add_cases,
    "softmax": bandwidth.softmax_cases,
    "rms_norm": bandwidth.rms_norm_cases,
    "group_quant": bandwidth.group_quant_cases,
    "attention": attention.attention_cases,
    "matmul": matmul.matmul_cases,
}
ATTEMPTS = 3


@dataclass(frozen=True)
class Running:
    contender: str | None


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS), help="default: all")
    add("--build", type=Path, default=Path(__file__).parent.parent / "build", metavar="DIR", help="our build")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="processes that compile; 1 if cached")
    add("--patience", type=float, default=25, metavar="SECONDS", help="after this a step is taken to hang")
    return parser.parse_args()


@functools.lru_cache(maxsize=1)
def operands_to_compile_with(ours: Ours, section: str, index: int) -> Operands:
    return SECTIONS[section](ours)[index].make_operands()


def launch_once(ours: Ours, section: str, index: int, name: str) -> None:
    SECTIONS[section](ours)[index].contenders[name](operands_to_compile_with(ours, section, index))
    torch.cuda.synchronize()


def measure(case: Case, crashed: Mapping[str, Outcome], send: Send) -> Result:
    problem = CaseProblem(case)
    launchers = {name: launch for name, launch in case.contenders.items() if name not in crashed}
    outcomes = run_contest(problem, launchers, FULL, lambda name: send(Running(name)))
    outcomes = {name: crashed.get(name) or outcomes[name] for name in case.contenders}
    if case.operations is not None:
        return Result(
            case.title, case.target, case.operations, "TFLOP/s", [*case.ours], [*case.rivals], outcomes
        )
    copy = bandwidth.copy_case(problem.bytes)
    outcomes |= run_contest(CaseProblem(copy), copy.rivals, FULL)
    return Result(case.title, case.target, problem.bytes, "TB/s", [*case.ours], [*copy.rivals], outcomes)


def measure_section(ours: Ours, section: str, first: int, crashed: Mapping[str, Outcome], send: Send) -> None:
    use_capturable_stream()
    for case in SECTIONS[section](ours)[first:]:
        send(measure(case, crashed, send))


def run_section(ours: Ours, section: str, patience: float) -> list[Result]:
    """If a contender takes the process down, goes on without it in a new one."""
    results: list[Result] = []
    crashed: dict[str, Outcome] = {}
    for _ in range(ATTEMPTS):
        running = None
        work = functools.partial(measure_section, ours, section, len(results), crashed)
        try:
            for message in messages_from(work, patience):
                if isinstance(message, Running):
                    running = message.contender
                else:
                    results.append(message)
                    print(message.to_markdown(), end="\n\n", flush=True)
            break
        except WorkerError as error:
            log(f"{section} failed in {running or 'a step that all contenders share'}: {error}")
            if running is None:
                break
            crashed[running] = Outcome(Status.CRASHED, reason=str(error))
    return results


def log(message: str) -> None:
    print(f"[{time.strftime('%X')}] {message}", file=sys.stderr, flush=True)


def main() -> int:
    arguments = parse_arguments()
    if not torch.cuda.is_available():
        sys.exit("speed.py: PyTorch finds no CUDA GPU")
    try:
        versions = [f"Tilewright {Shim(arguments.build).version()}", f"PyTorch {torch.__version__}"]
    except OSError as error:
        sys.exit(f"speed.py: {error}")
    versions += [f"Triton {package.version}" for package in importlib.metadata.distributions(name="triton")]
    print(f"{torch.cuda.get_device_name()}, {', '.join(versions)}.\n", flush=True)

    ours = Ours(arguments.build)
    cases = {section: SECTIONS[section](ours) for section in arguments.sections}
    log("compiling")
    # The slowest to compile come last in each list, and so start first.
    jobs = [
        functools.partial(launch_once, ours, section, index, name)
        for section in cases
        for index, case in enumerate(cases[section])
        for name in case.contenders
        if not name.startswith(("cuBLAS", "PyTorch"))
    ]
    precompile(jobs[::-1], arguments.jobs, arguments.patience)

    results = []
    for section in cases:
        log(f"timing {section}")
        results += run_section(ours, section, arguments.patience)
    log("done")
    print(summary(results))
    complete = len(results) == sum(map(len, cases.values()))
    return 0 if complete and all(result.is_sound() for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())

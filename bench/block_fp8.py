#!/usr/bin/env python3
"""Times Tilewright's block FP8 matmul beside SGLang's Triton kernel, cuBLAS and DeepGEMM, in one run.

Prints Markdown. Exits with 1 if any result is wrong, or if Tilewright was not timed on every case.
"""

import argparse
import functools
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

try:
    import torch
except ModuleNotFoundError:
    sys.exit("block_fp8.py: needs PyTorch with CUDA; install it with `pip install torch`")

from fp8.cases import Case, Launcher, MatmulProblem
from fp8.contenders import Contender, Cublas, DeepGemm, Tilewright
from fp8.sglang_triton import SglangTriton
from fp8.sizes import BATCH_SIZES, SHAPES, UNTUNED_CASES
from harness.command import log, positive, writable_file
from harness.contest import run_contest
from harness.outcome import Outcome, Status, describe
from harness.precompile import precompile
from harness.report import Comparison, Report, Row, format_outcome
from harness.timing import FULL, use_capturable_stream

PEERS = ("triton", "cublas", "deepgemm")
COLUMNS_BY_CONTENDER = {
    "tilewright": {
        "tilewright": "Ours",
        "tilewright_column_major": "Ours, column-major scales",
        "tilewright_dependent": "Ours, dependent",
    },
    "triton": {
        "triton_stock": "Triton stock",
        "triton_tuned": "Triton tuned",
        "triton_split_k": "Triton split-K",
    },
    "cublas": {"cublas": "cuBLAS"},
    "deepgemm": {"deepgemm": "DeepGEMM", "deepgemm_dependent": "DeepGEMM, dependent"},
}
TUNED_TRITON = ("triton_stock", "triton_tuned")
COMPARISONS = (
    Comparison("Ours vs tuned Triton", "tilewright", TUNED_TRITON),
    Comparison("Ours vs Triton with split-K", "tilewright", (*TUNED_TRITON, "triton_split_k")),
    Comparison("Ours vs DeepGEMM", "tilewright", ("deepgemm",)),
    Comparison("Ours vs better of DeepGEMM and cuBLAS", "tilewright", ("deepgemm", "cublas")),
    Comparison("Ours vs our column-major", "tilewright", ("tilewright_column_major",)),
    Comparison("Ours vs DeepGEMM, both dependent", "tilewright_dependent", ("deepgemm_dependent",)),
)
UNTUNED_GROUP = "No config file"
BATCH_GROUPS: dict[str, Callable[[int], bool]] = {
    "All": lambda m: True,
    "M <= 16": lambda m: m <= 16,
    "M >= 256": lambda m: m >= 256,
}


def shape(text: str) -> tuple[int, int]:
    n, separator, k = text.partition("x")
    if not separator:
        raise argparse.ArgumentTypeError(f"'{text}' is not of the form NxK, such as 7168x256")
    return positive(n), positive(k)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--shapes", nargs="+", type=shape, default=SHAPES, metavar="NxK", help="default: DeepSeek-V3's")
    add("--M", nargs="+", type=positive, default=BATCH_SIZES, help="default: %(default)s")
    add("--untuned", action="store_true", help="also 20 cases that have no config file, without Triton")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="default: all; an empty list times only us")
    add("--build", type=Path, default=Path(__file__).parent.parent / "build", metavar="DIR", help="our build")
    add("--sglang", type=Path, metavar="PATH", help="an unpacked wheel; default: the installed package")
    add("--triton-winners", type=writable_file, metavar="FILE", help="store and reuse Triton's tuned configs")
    add("--json", type=writable_file, metavar="FILE", help="also write the results here")
    add(
        "--jobs",
        type=positive,
        default=len(os.sched_getaffinity(0)),
        help="processes that compile the peers' kernels; 1 is quickest once they are cached",
    )
    return parser.parse_args()


def load_contenders(arguments: argparse.Namespace) -> tuple[list[Contender], dict[str, Outcome]]:
    """Those that load, and an outcome for each column of those that do not."""
    loaders: dict[str, Callable[[], Contender]] = {
        "tilewright": functools.partial(Tilewright, arguments.build),
        "triton": functools.partial(SglangTriton, arguments.sglang, arguments.triton_winners),
        "cublas": Cublas,
        "deepgemm": DeepGemm,
    }
    contenders = []
    missing: dict[str, Outcome] = {}
    for name in dict.fromkeys(["tilewright", *arguments.peers]):
        try:
            contenders.append(loaders[name]())
        except Exception as error:
            log(f"{name} is missing: {describe(error)}")
            outcome = Outcome(Status.MISSING, reason=describe(error))
            missing |= dict.fromkeys(COLUMNS_BY_CONTENDER[name], outcome)
    return contenders, missing


def shape_group(case: Case) -> str:
    return f"N={case.n}, K={case.k}"


def empty_report(contenders: Sequence[Contender], cases: Sequence[Case], untuned: bool) -> Report:
    environment = {"GPU": torch.cuda.get_device_name(), "PyTorch": str(torch.__version__)}
    for contender in contenders:
        environment |= contender.versions
    titles = {name: title for columns in COLUMNS_BY_CONTENDER.values() for name, title in columns.items()}
    groups = [*BATCH_GROUPS, *dict.fromkeys(map(shape_group, cases)), *([UNTUNED_GROUP] if untuned else [])]
    return Report(environment, "M x N x K", titles, COMPARISONS, groups)


def groups_of(case: Case) -> list[str]:
    return [name for name, contains in BATCH_GROUPS.items() if contains(case.m)] + [shape_group(case)]


def run_case(
    case: Case, groups: Sequence[str], contenders: Sequence[Contender], missing: Mapping[str, Outcome]
) -> Row:
    launchers: dict[str, Launcher] = {}
    for contender in contenders:
        launchers |= contender.launchers(case)
    outcomes = run_contest(MatmulProblem(case), launchers, FULL)
    log(f"{case}: " + ", ".join(f"{name} {format_outcome(outcomes[name])}" for name in launchers))
    return Row(str(case), {"M": case.m, "N": case.n, "K": case.k}, groups, {**missing, **outcomes})


def main() -> int:
    arguments = parse_arguments()
    if not torch.cuda.is_available():
        sys.exit("block_fp8.py: PyTorch finds no CUDA GPU")
    use_capturable_stream()
    cases = list(dict.fromkeys(Case(m, n, k) for n, k in arguments.shapes for m in arguments.M))
    untuned = [Case(*sizes) for sizes in UNTUNED_CASES if arguments.untuned]
    contenders, missing = load_contenders(arguments)
    self_tuning = [each for each in contenders if not isinstance(each, SglangTriton)]

    log("compiling the peers")
    # The last contender's jobs are the longest, so they start first.
    jobs = [job for each in self_tuning for job in each.compile_jobs(untuned)]
    jobs += [job for each in reversed(contenders) for job in each.compile_jobs(cases)]
    precompile(jobs, arguments.jobs)
    log("tuning the peers")
    for contender in contenders:
        contender.tune(cases)

    report = empty_report(contenders, cases, arguments.untuned)
    contests = [(case, groups_of(case), contenders) for case in cases]
    contests += [(case, [UNTUNED_GROUP], self_tuning) for case in untuned]
    for case, groups, entrants in contests:
        report.rows.append(run_case(case, groups, entrants, missing))
        # After every case, so that an interrupted run keeps what it measured.
        if arguments.json is not None:
            arguments.json.write_text(json.dumps(report.to_json(), indent=2) + "\n")
    print(report.to_markdown())
    return 0 if all(row.passed(*COLUMNS_BY_CONTENDER["tilewright"]) for row in report.rows) else 1


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Checks and times the kernels of the installed tilewright package beside their peers.

Prints Markdown. Exits with 1 if a result is wrong, a kernel crashed, or a case lacks a time that it needs.
"""

import argparse
import contextlib
import importlib.metadata
import itertools
import json
import math
import os
import re
import sys
import time
import traceback
from pathlib import Path

try:
    import torch

    import tilewright  # noqa: F401
except ModuleNotFoundError as error:
    sys.exit(f"run.py: needs the {error.name} package; see bench/README.md")

from cases._models import draw
from harness.case import Setup, Size
from harness.processes import Worker, precompile
from harness.report import Report, overview
from harness.runner import Plan, compile_jobs, run
from tilewright_tuner.engine_files import find_package

KERNELS = sorted(file.stem for file in Path(__file__).with_name("cases").glob("[a-z]*.py"))
SIZED_KERNELS = [
    "block_fp8_matmul",
    "dequant_matmul",
    "fp8_scaled_matmul",
    "fused_moe",
    "matmul",
    "paged_decode",
    "prefill_attention",
]
# With the packages whose releases are reported.
PEERS = {
    "copy": (),
    "cublas": (),
    "deepgemm": ("deep-gemm", "sgl-deep-gemm"),
    "fa3": ("flash-attn-3",),
    "flashinfer": ("flashinfer-python",),
    "flashmla": ("sgl-flash-mla",),
    "humming": ("humming-kernels",),
    "pytorch": (),
    "sglang": (),
    "torch.compile": (),
    "triton": ("triton",),
}


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive integer")
    return int(text)


def size(text: str) -> Size:
    m, n, k = map(positive, text.split("x"))
    return Size(m, n, k)


def pattern(text: str) -> re.Pattern[str]:
    """Whole words, so that "1 x" does not pick "31 x"."""
    return re.compile(rf"(?<!\w){re.escape(text)}(?!\w)")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("kernels", nargs="*", metavar="KERNEL", help=f"default: all of {', '.join(KERNELS)}")
    add("--cases", nargs="+", type=pattern, metavar="WORDS", help="only those with one of these in the title")
    add("--draw", type=positive, default=0, metavar="COUNT", help="matmuls of real models, drawn at random")
    add("--seed", type=int, default=0, help="of --draw")
    add("--sizes", nargs="+", type=size, default=[], metavar="MxNxK", help="matmuls of these sizes")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="default: all; an empty list times only us")
    add("--extras", action="store_true", help="also our other configs and forms, and unranked peers")
    add("--sglang", nargs="+", type=Path, default=[], metavar="PATH", help="unpacked wheels")
    add("--rehearse", action="store_true", help="check tiny cases on the CPU; the times mean nothing")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    add("--winners", type=Path, metavar="FILE", help="earlier results; peers run only what won there")
    add("--jobs", type=positive, default=len(os.sched_getaffinity(0)), help="processes that compile")
    add("--time-limit", type=positive, default=math.inf, metavar="SECONDS", help="for the whole run")
    add("--patience", type=positive, default=60, metavar="SECONDS", help="after this a step is taken to hang")
    arguments = parser.parse_args()

    known = SIZED_KERNELS if arguments.draw or arguments.sizes else KERNELS
    arguments.kernels = list(dict.fromkeys(arguments.kernels or known))
    if unknown := [name for name in arguments.kernels if name not in known]:
        parser.error(f"{unknown[0]} is not one of {', '.join(known)}")
    if arguments.json and (arguments.json.is_dir() or not os.access(arguments.json.parent, os.W_OK)):
        parser.error(f"cannot write {arguments.json}")
    if absent := [path for path in (*arguments.sglang, arguments.winners) if path and not path.exists()]:
        parser.error(f"{absent[0]} does not exist")
    if not arguments.rehearse and not torch.cuda.is_available():
        parser.error("PyTorch finds no CUDA GPU; --rehearse needs none")
    return arguments


def log(message: str) -> None:
    print(f"[{time.strftime('%X')}] {message}", file=sys.stderr, flush=True)


def configure_peers(rehearsal: bool) -> None:
    """Through the environment, which the workers inherit."""
    # Otherwise Inductor moves Triton's cache when it first runs, and what was compiled before is not found.
    os.environ.setdefault("TRITON_CACHE_DIR", str(Path.home() / ".triton" / "cache"))
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    if rehearsal:
        os.environ["TRITON_INTERPRET"] = "1"


def make_plan(arguments: argparse.Namespace) -> Plan:
    packages: tuple[Path, ...] = ()
    try:
        if "sglang" in arguments.peers:
            packages = tuple(map(find_package, arguments.sglang or [None]))
    except ModuleNotFoundError:
        log("SGLang is left out: it is not installed, and --sglang names no wheel")
    earlier = json.loads(arguments.winners.read_text())["kernels"] if arguments.winners else {}
    winners = frozenset(
        (kernel, case["title"], who, variant)
        for kernel, results in earlier.items()
        for case in results["cases"]
        for who, variant in case["winners"].items()
    )
    setup = Setup(arguments.rehearse, packages, (*arguments.sizes, *draw(arguments.draw, arguments.seed)))
    patterns = tuple(arguments.cases or [re.compile("")])
    return Plan(setup, tuple(arguments.peers), arguments.extras, patterns, winners)


def describe_environment(setup: Setup) -> dict[str, str]:
    device = "the CPU, as a rehearsal" if setup.rehearsal else torch.cuda.get_device_name()
    names = itertools.chain(["tilewright"], *PEERS.values())
    versions = {name: each.version for name in names for each in importlib.metadata.distributions(name=name)}
    return {"On": device, "CUDA": str(torch.version.cuda), "torch": str(torch.__version__), **versions}


def save(file: Path | None, environment: dict[str, str], reports: list[Report]) -> None:
    if file is not None:
        results = {"environment": environment, "kernels": {each.name: each.to_json() for each in reports}}
        file.write_text(json.dumps(results, indent=2) + "\n")


def main() -> int:
    arguments = parse_arguments()
    deadline = time.monotonic() + arguments.time_limit
    configure_peers(arguments.rehearse)
    plan = make_plan(arguments)
    loaded = []
    for name in arguments.kernels:
        try:
            loaded.append(Report(name, plan.benchmark(name)))
        except Exception:
            log(f"cannot load {name}:\n{traceback.format_exc()}")
    reports = [report for report in loaded if report.benchmark.cases]
    if not reports:
        sys.exit("run.py: there is no case to run")
    environment = describe_environment(plan.setup)
    print(", ".join(map(" ".join, environment.items())) + ". Times are in microseconds.", flush=True)

    jobs = compile_jobs(plan, [report.name for report in reports])
    log(f"compiling for {len(jobs)} launches")
    if left := precompile(jobs, arguments.jobs, (deadline - time.monotonic()) / 2, arguments.patience):
        log(f"--time-limit left {left} of them to compile while timing")

    with contextlib.closing(Worker(arguments.patience, deadline)) as worker:
        for report in reports:
            for result in run(plan, report, worker):
                times = ", ".join(f"{who} {result.cell(who)}" for who in result.entrants)
                log(f"{report.name}, {result.case.title}: {times}")
                save(arguments.json, environment, reports)  # An interrupted run keeps what it measured.
            save(arguments.json, environment, reports)
            print(f"\n{report.to_markdown()}", flush=True)
    print(f"\n{overview(reports)}")
    return 0 if len(loaded) == len(arguments.kernels) and all(each.is_sound() for each in reports) else 1


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Times Tilewright's LoRA shrink and expand beside SGLang's chunked SGMV kernels, in one run.

Prints Markdown. Exits with 1 if any result is wrong, or if Tilewright was not timed on every case.
"""

import argparse
import itertools
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

try:
    import torch
except ModuleNotFoundError:
    sys.exit("lora.py: needs PyTorch with CUDA; install it with `pip install torch`")

from adapters.cases import LAYERS, RANKS, SKEWED_RANKS, STEPS, TOKENS, Case, Launcher, LoraProblem
from adapters.sglang_sgmv import CHUNK_SIZES, Sglang, triton_version
from harness.command import log, positive, writable_file
from harness.contest import run_contest
from harness.outcome import Outcome, Status
from harness.precompile import precompile
from harness.report import Comparison, Report, Row, format_outcome
from harness.shim import Shim
from harness.timing import FULL, use_capturable_stream

KINDS = (*(f"chunk {size}" for size in CHUNK_SIZES), "tuned", "split-K")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--steps", nargs="+", choices=STEPS, default=STEPS, help="default: both")
    add("--layers", nargs="+", choices=LAYERS, default=LAYERS, help="of Llama-3-8B; default: all")
    add("--ranks", nargs="*", type=positive, default=RANKS, help="default: %(default)s")
    add("--tokens", nargs="+", type=positive, default=TOKENS, help="default: %(default)s")
    add("--skewed", action="store_true", help="add batches of 64 adapters with mixed ranks and uneven use")
    add("--tuned", action="store_true", help="add SGLang with its tiles tuned, and with split-K")
    add("--floors", action="store_true", help="add the least time that an H100's memory allows")
    add("--build", type=Path, default=Path(__file__).parent.parent / "build", metavar="DIR", help="our build")
    add(
        "--sglang",
        nargs="*",
        type=Path,
        default=[None],
        metavar="PATH",
        help="unpacked wheels, or none; the fastest counts. Default: the installed package",
    )
    add("--json", type=writable_file, metavar="FILE", help="also write the results here")
    add("--jobs", type=positive, default=len(os.sched_getaffinity(0)), help="processes that compile SGLang's")
    return parser.parse_args()


def chosen_cases(arguments: argparse.Namespace) -> list[Case]:
    mixes = [(rank, False) for rank in arguments.ranks] + [(max(SKEWED_RANKS), True)] * arguments.skewed
    product = itertools.product(arguments.steps, mixes, arguments.layers, arguments.tokens)
    return [Case(step, layer, rank, tokens, skewed) for step, (rank, skewed), layer, tokens in product]


def our_launcher(shim: Shim, case: Case) -> Launcher:
    """Valid until the next is made. The batch builder chooses the chunk size, and leaves spare segments."""
    slots, ranks = (torch.tensor(values, dtype=torch.int32) for values in (case.token_slots, case.ranks))
    shim.launch("lora_batch", slots, ranks, torch.tensor(case.scalings))
    offsets = torch.tensor(case.slice_offsets)
    return lambda operands: shim.launch(
        f"lora_{case.step}", operands.x, operands.weights, offsets, operands.out
    )


def group_of(case: Case) -> str:
    return case.step + (", skewed" if case.skewed else "")


def empty_report(cases: Sequence[Case], shim: Shim, peers: Sequence[Sglang]) -> Report:
    def columns(*kinds: str) -> list[str]:
        return [f"{peer.version} {kind}" for peer in peers for kind in KINDS if kind.startswith(kinds)]

    environment = {"GPU": torch.cuda.get_device_name(), "Tilewright": shim.version()}
    comparisons = [Comparison("Floor vs ours", "floor", ["tilewright"])]
    if peers:
        environment["SGLang"] = " and ".join(peer.version for peer in peers)
        environment["Triton"] = triton_version()
        splitting = [f"{peer.version} split-K" for peer in peers if peer.can_split_k]
        comparisons += [
            Comparison("Ours vs best chunk", "tilewright", columns("chunk")),
            Comparison("Ours vs tuned tiles", "tilewright", columns("chunk", "tuned")),
        ]
        if splitting:
            comparisons.append(
                Comparison("Ours vs best of all", "tilewright", columns("chunk", "tuned") + splitting)
            )
    titles = {"tilewright": "Ours"} | {name: name for name in columns(*KINDS)} | {"floor": "Floor (computed)"}
    groups = list(dict.fromkeys(map(group_of, cases)))
    return Report(environment, "Step, layer, rank, tokens", titles, comparisons, groups)


def run_case(case: Case, shim: Shim, peers: Sequence[Sglang], floors: bool) -> Row:
    launchers = {"tilewright": our_launcher(shim, case)}
    for peer in peers:
        launchers |= {f"{peer.version} {kind}": launcher for kind, launcher in peer.launchers(case).items()}
    outcomes = run_contest(LoraProblem(case, FULL), launchers, FULL)
    log(f"{case}: " + ", ".join(f"{name} {format_outcome(outcomes[name])}" for name in launchers))
    if floors:
        outcomes["floor"] = Outcome(Status.TIMED, case.floor_microseconds())
    parameters = {name: getattr(case, name) for name in ("step", "layer", "rank", "tokens", "skewed")}
    return Row(str(case), parameters, [group_of(case)], outcomes)


def main() -> int:
    arguments = parse_arguments()
    if not torch.cuda.is_available():
        sys.exit("lora.py: PyTorch finds no CUDA GPU")
    use_capturable_stream()
    cases = chosen_cases(arguments)
    try:
        shim = Shim(arguments.build)
        peers = [Sglang(path, arguments.tuned) for path in arguments.sglang]
    except (ImportError, OSError) as error:
        sys.exit(f"lora.py: {error}")

    log("compiling SGLang's kernels")
    precompile([job for peer in peers for job in peer.compile_jobs(cases)], arguments.jobs)
    report = empty_report(cases, shim, peers)
    for case in cases:
        report.rows.append(run_case(case, shim, peers, arguments.floors))
        # After every case, so that an interrupted run keeps what it measured.
        if arguments.json is not None:
            arguments.json.write_text(json.dumps(report.to_json(), indent=2) + "\n")
    print(report.to_markdown())
    return 0 if all(row.passed("tilewright") for row in report.rows) else 1


if __name__ == "__main__":
    sys.exit(main())

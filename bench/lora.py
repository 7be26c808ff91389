#!/usr/bin/env python3
"""Times Tilewright's LoRA shrink and expand beside SGLang's chunked SGMV kernels, in one run.

Prints Markdown. Exits with 1 if any result is wrong, or if Tilewright was not timed on every case.
"""

import argparse
import itertools
import json
import os
import sys
from pathlib import Path

try:
    import torch
except ModuleNotFoundError:
    sys.exit("lora.py: needs PyTorch with CUDA; install it with `pip install torch`")

from adapters.cases import LAYERS, RANKS, SKEWED_RANKS, STEPS, TOKENS, Case, Launcher, LoraProblem
from adapters.sglang_sgmv import CHUNK_SIZES, Sglang
from harness.command import log, positive, writable_file
from harness.contest import run_contest
from harness.outcome import Outcome, Status
from harness.precompile import precompile
from harness.report import Comparison, Report, Row, format_outcome
from harness.shim import Shim
from harness.timing import FULL, use_capturable_stream

STOCK = {f"sglang_{size}": f"SGLang, chunk {size}" for size in CHUNK_SIZES}
COLUMNS = {
    "tilewright": "Ours",
    **STOCK,
    "sglang_tuned": "SGLang, tiles tuned",
    "sglang_split_k": "SGLang, split-K",
    "floor": "Floor (computed)",
}
COMPARISONS = (
    Comparison("Ours vs best chunk", "tilewright", [*STOCK]),
    Comparison("Ours vs tuned tiles", "tilewright", [*STOCK, "sglang_tuned"]),
    Comparison("Ours vs best of all", "tilewright", [*STOCK, "sglang_tuned", "sglang_split_k"]),
    Comparison("Floor vs ours", "floor", ["tilewright"]),
)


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
    add("--alone", action="store_true", help="leave SGLang out")
    add("--build", type=Path, default=Path(__file__).parent.parent / "build", metavar="DIR", help="our build")
    add("--sglang", type=Path, metavar="PATH", help="an unpacked wheel; default: the installed package")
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
    return lambda operands: shim.launch(f"lora_{case.step}", operands.x, operands.weights, offsets, operands.out)


def group_of(case: Case) -> str:
    return case.step + (", skewed" if case.skewed else "")


def run_case(case: Case, shim: Shim, peer: Sglang | None, floors: bool) -> Row:
    launchers = {"tilewright": our_launcher(shim, case)} | (peer.launchers(case) if peer else {})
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
        peer = None if arguments.alone else Sglang(arguments.sglang, arguments.tuned)
    except (ImportError, OSError) as error:
        sys.exit(f"lora.py: {error}")

    environment = {"GPU": torch.cuda.get_device_name(), "Tilewright": shim.version()}
    if peer:
        environment |= peer.versions
        log("compiling SGLang's kernels")
        precompile(peer.compile_jobs(cases), arguments.jobs)
    groups = list(dict.fromkeys(map(group_of, cases)))
    report = Report(environment, "Step, layer, rank, tokens", COLUMNS, COMPARISONS, groups)
    for case in cases:
        report.rows.append(run_case(case, shim, peer, arguments.floors))
        # After every case, so that an interrupted run keeps what it measured.
        if arguments.json is not None:
            arguments.json.write_text(json.dumps(report.to_json(), indent=2) + "\n")
    print(report.to_markdown())
    return 0 if all(row.passed("tilewright") for row in report.rows) else 1


if __name__ == "__main__":
    sys.exit(main())

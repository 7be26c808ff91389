#!/usr/bin/env python3
"""Times the serving kernels of the installed tilewright package beside SGLang's Triton and torch.compile.

Prints Markdown. Exits with 1 if a result is wrong, a kernel crashed, or a case gave no ratio.
"""

import argparse
import importlib.metadata
import json
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path

try:
    import torch
except ModuleNotFoundError:
    sys.exit("serving.py: needs PyTorch; install it with `pip install torch`")

from harness.command import log, positive, writable_file
from harness.precompile import precompile
from serve.results import TABLE_HEAD, SectionResults
from serve.runner import Plan, compile_jobs, run_sections
from serve.section import Setup

# Modules of serve/.
SECTIONS: list[str] = [
    "fused_moe",
    "attention",
    "rope_concat",
    "token_logprobs",
    "block_int8_matmul",
    "int8_scaled_matmul",
    "router_gemm",
    "token_quant",
]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--sections", nargs="+", choices=SECTIONS, default=SECTIONS, help="default: all")
    add("--cases", nargs="+", default=[""], metavar="TEXT", help="only those with one of these in the title")
    add("--configs", action="store_true", help="also time the further configs of ours that a case lists")
    add("--sglang", nargs="+", type=Path, default=[None], metavar="PATH", help="unpacked wheels")
    add("--rehearse", action="store_true", help="check tiny cases on the CPU; the times mean nothing")
    add("--json", type=writable_file, metavar="FILE", help="also write the results here")
    add("--jobs", type=positive, default=len(os.sched_getaffinity(0)), help="processes that compile")
    add("--compile-limit", type=positive, default=240, metavar="SECONDS", help="for all sections together")
    add("--section-limit", type=positive, default=120, metavar="SECONDS", help="for timing each section")
    add("--patience", type=positive, default=60, metavar="SECONDS", help="after this a step is taken to hang")
    return parser.parse_args()


def configure_peers(rehearsal: bool) -> None:
    """Through the environment, which the workers inherit."""
    # Otherwise Inductor moves Triton's cache when it first runs, and what was compiled before is not found.
    os.environ.setdefault("TRITON_CACHE_DIR", str(Path.home() / ".triton" / "cache"))
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    if rehearsal:
        os.environ["TRITON_INTERPRET"] = "1"


def describe_environment(rehearsal: bool) -> dict[str, str]:
    versions = {
        name: package.version
        for name in ("Tilewright", "Triton")
        for package in importlib.metadata.distributions(name=name.lower())
    }
    device = "the CPU, as a rehearsal" if rehearsal else torch.cuda.get_device_name()
    return {"On": device, **versions, "PyTorch": str(torch.__version__)}


def load_sections(plan: Plan, names: Sequence[str]) -> list[SectionResults]:
    """Without those that fail to load."""
    sections = []
    for name in names:
        try:
            section = plan.section(name)
        except Exception:
            log(f"cannot load {name}:\n{traceback.format_exc()}")
        else:
            sections.append(SectionResults(name, section.target, len(section.cases)))
    return sections


def main() -> int:
    arguments = parse_arguments()
    if not arguments.rehearse and not torch.cuda.is_available():
        sys.exit("serving.py: PyTorch finds no CUDA GPU; --rehearse needs none")
    configure_peers(arguments.rehearse)
    plan = Plan(Setup(arguments.rehearse, tuple(arguments.sglang)), arguments.configs, tuple(arguments.cases))
    loaded = load_sections(plan, arguments.sections)
    sections = [section for section in loaded if section.cases]
    if not sections:
        sys.exit("serving.py: there is no case to run")
    environment = describe_environment(arguments.rehearse)
    print(", ".join(f"{name} {value}" for name, value in environment.items()) + ".", flush=True)

    jobs = compile_jobs(plan, [section.name for section in sections])
    log(f"compiling for {len(jobs)} launches")
    if left := precompile(jobs, arguments.jobs, arguments.compile_limit, arguments.patience):
        log(f"--compile-limit left {left} of them to compile while timing")

    log("timing")
    for section, result in run_sections(plan, sections, arguments.patience, arguments.section_limit):
        if result is None:
            print("", *section.notes(), "", section.verdict(), sep="\n", flush=True)
            log(f"{section.name} is done")
        else:
            if len(section.results) == 1:
                print(f"\n## {section.name}\n\n{TABLE_HEAD}")
            print(result.to_markdown(), flush=True)
        # After every case, so that an interrupted run keeps what it measured.
        if arguments.json is not None:
            results = {"environment": environment, "sections": {s.name: s.to_json() for s in sections}}
            arguments.json.write_text(json.dumps(results, indent=2) + "\n")
    print("\n## Summary\n", *(f"- {section.verdict()}" for section in sections), sep="\n")
    return 0 if len(loaded) == len(arguments.sections) and all(s.is_sound() for s in sections) else 1


if __name__ == "__main__":
    sys.exit(main())

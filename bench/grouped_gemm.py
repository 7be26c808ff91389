#!/usr/bin/env python3
"""Times Tilewright's grouped GEMM beside PyTorch's, on the products of Llama-3-8B's LoRA layers.

Prints Markdown. Exits with 1 if any result is wrong, or if Tilewright was not timed on every case.
"""

import argparse
import itertools
import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

try:
    import torch
except ModuleNotFoundError:
    sys.exit("grouped_gemm.py: needs PyTorch with CUDA; install it with `pip install torch`")

from adapters.cases import DEVICE, RANKS, TOKENS, mistake_in, random_tensor
from harness.command import log, positive, writable_file
from harness.contest import run_contest
from harness.report import Comparison, Report, Row, format_outcome
from harness.shim import Shim
from harness.timing import FULL, operand_set_count, use_capturable_stream

WIDTHS = (4096, 14336)
GROUPS = 8
COLUMNS = {"tilewright": "Ours", "pytorch": "PyTorch"}


@dataclass(frozen=True)
class Case:
    kind: str
    tokens: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.kind}, {self.tokens} x {self.n} x {self.k}"

    @property
    def edges(self) -> list[int]:
        """Groups have 1/2, 1 or 3/2 of the mean number of rows."""
        shares = [0, *itertools.accumulate((1, 3, 2, 2)[group % 4] for group in range(GROUPS))]
        return [self.tokens * share // shares[-1] for share in shares]


class Operands:
    def __init__(self, case: Case) -> None:
        self.a = random_tensor(case.tokens, case.k)
        self.b = random_tensor(GROUPS, case.n, case.k, scale=case.k**-0.5)
        self.c = random_tensor(case.tokens, case.n)
        self.result = self.c
        rows = list(itertools.pairwise(case.edges))
        matrices = [(self.a[begin:], self.b[group], self.c[begin:]) for group, (begin, _) in enumerate(rows)]
        self.ends = torch.tensor(case.edges[1:], dtype=torch.int32, device=DEVICE)
        self.tables = (
            torch.tensor(
                [(end - begin, case.n, case.k) for begin, end in rows], dtype=torch.int32, device=DEVICE
            ),
            torch.tensor([[matrix.data_ptr() for matrix in each] for each in matrices], device=DEVICE),
            torch.tensor([(case.k, case.k, case.n)] * GROUPS, device=DEVICE),
        )


class GroupedProblem:
    def __init__(self, case: Case) -> None:
        torch.manual_seed(0)
        set_bytes = 2 * (case.tokens * (case.n + case.k) + GROUPS * case.n * case.k)
        self.operand_sets = [Operands(case) for _ in range(operand_set_count(set_bytes))]
        self._last = last = self.operand_sets[-1]
        rows = itertools.pairwise(case.edges)
        self._expected = torch.cat(
            [last.a[begin:end].float() @ last.b[group].float().T for group, (begin, end) in enumerate(rows)]
        )

    def reset_outputs(self) -> None:
        self._last.result.fill_(torch.nan)

    def find_mistake(self) -> str | None:
        return mistake_in(self._last.result, self._expected)


def launch_pytorch(operands: Operands) -> None:
    # It allocates its result. Keeping that gives each set a buffer of its own, as we have.
    operands.result = torch._grouped_mm(operands.a, operands.b.mT, operands.ends)


def run_case(case: Case, shim: Shim) -> Row:
    typical = torch.tensor([case.tokens // GROUPS, case.n, case.k])

    def launch_ours(operands: Operands) -> None:
        operands.result = operands.c
        shim.launch("grouped_gemm", *operands.tables, typical)

    outcomes = run_contest(GroupedProblem(case), {"tilewright": launch_ours, "pytorch": launch_pytorch}, FULL)
    log(f"{case}: " + ", ".join(f"{name} {format_outcome(outcomes[name])}" for name in COLUMNS))
    return Row(str(case), asdict(case), [case.kind], outcomes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--ranks", nargs="+", type=positive, default=RANKS, help="default: %(default)s")
    add("--tokens", nargs="+", type=positive, default=TOKENS, help="in all groups; default: %(default)s")
    add("--square", action="store_true", help="add 4096 x 4096 weights, which are no LoRA shape")
    add("--build", type=Path, default=Path(__file__).parent.parent / "build", metavar="DIR", help="our build")
    add("--json", type=writable_file, metavar="FILE", help="also write the results here")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("grouped_gemm.py: PyTorch finds no CUDA GPU")
    use_capturable_stream()
    try:
        shim = Shim(arguments.build)
    except OSError as error:
        sys.exit(f"grouped_gemm.py: {error}")

    sizes = list(itertools.product(WIDTHS, arguments.ranks, arguments.tokens))
    cases = [Case("in", tokens, rank, width) for width, rank, tokens in sizes]
    cases += [Case("out", tokens, width, rank) for width, rank, tokens in sizes]
    cases += [Case("square", tokens, 4096, 4096) for tokens in arguments.tokens if arguments.square]
    environment = {
        "GPU": torch.cuda.get_device_name(),
        "Tilewright": shim.version(),
        "PyTorch": str(torch.__version__),
    }
    comparison = Comparison("Ours vs PyTorch", "tilewright", ["pytorch"])
    report = Report(environment, "Tokens x N x K", COLUMNS, [comparison], ["in", "out", "square"])
    report.rows += [run_case(case, shim) for case in cases]
    if arguments.json is not None:
        arguments.json.write_text(json.dumps(report.to_json(), indent=2) + "\n")
    print(report.to_markdown())
    return 0 if all(row.passed("tilewright") for row in report.rows) else 1


if __name__ == "__main__":
    sys.exit(main())

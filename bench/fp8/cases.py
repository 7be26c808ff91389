"""A problem, its operands and the reference result."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from harness.timing import operand_set_count

SCALE_BLOCK = 128
DEVICE = "cuda"

# Rounding to bf16 costs up to 2^-8 of a value. FP8 tensor cores also drop low bits of their partial sums,
# which is an error relative to the typical output and not to the element.
RELATIVE_TOLERANCE = 2**-7


@dataclass(frozen=True)
class Case:
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.m} x {self.n} x {self.k}"

    @property
    def k_blocks(self) -> int:
        return math.ceil(self.k / SCALE_BLOCK)


@dataclass(frozen=True)
class Operands:
    """out = (a * a_scale) @ (b * b_scale).T, with the same scales in each layout that a contender needs."""

    a: torch.Tensor
    b: torch.Tensor
    a_scale: torch.Tensor
    b_scale: torch.Tensor
    out: torch.Tensor
    a_scale_column_major: torch.Tensor  # Columns start on 16 bytes, for TMA.
    a_scale_column_major_unpadded: torch.Tensor  # The only strides that PyTorch passes on to cuBLAS.
    b_scale_padded: torch.Tensor  # Rows are padded to 16 bytes, for cuBLAS.

    @staticmethod
    def random(case: Case) -> "Operands":
        a_scale = _random_scales(case.m, case.k_blocks)
        b_scale = _random_scales(math.ceil(case.n / SCALE_BLOCK), case.k_blocks)
        return Operands(
            a=torch.randn(case.m, case.k, device=DEVICE).to(torch.float8_e4m3fn),
            b=torch.randn(case.n, case.k, device=DEVICE).to(torch.float8_e4m3fn),
            a_scale=a_scale,
            b_scale=b_scale,
            out=torch.empty(case.m, case.n, dtype=torch.bfloat16, device=DEVICE),
            a_scale_column_major=_pad_rows_to_16_bytes(a_scale.T).T[: case.m],
            a_scale_column_major_unpadded=a_scale.new_empty(case.k_blocks, case.m).T.copy_(a_scale),
            b_scale_padded=_pad_rows_to_16_bytes(b_scale),
        )

    def bytes_touched(self) -> int:
        return sum(tensor.nbytes for tensor in (self.a, self.b, self.a_scale, self.b_scale, self.out))

    def reference(self) -> torch.Tensor:
        n, k = self.b.shape
        a_scale = self.a_scale.repeat_interleave(SCALE_BLOCK, 1)[:, :k]
        b_scale = self.b_scale.repeat_interleave(SCALE_BLOCK, 0).repeat_interleave(SCALE_BLOCK, 1)[:n, :k]
        return (self.a.float() * a_scale) @ (self.b.float() * b_scale).T


Launcher = Callable[[Operands], None]


class MatmulProblem:
    """The operand sets of one case. Every element of the last set's output is checked."""

    def __init__(self, case: Case) -> None:
        torch.manual_seed(0)
        first = Operands.random(case)
        count = operand_set_count(first.bytes_touched())
        self.operand_sets = [first] + [Operands.random(case) for _ in range(count - 1)]
        self._out = self.operand_sets[-1].out
        self._expected = self.operand_sets[-1].reference()
        self._tolerance = RELATIVE_TOLERANCE * (self._expected.abs() + self._expected.square().mean().sqrt())

    def reset_outputs(self) -> None:
        self._out.fill_(math.nan)

    def find_mistake(self) -> str | None:
        close = (self._out - self._expected).abs_() <= self._tolerance
        if close.all():
            return None
        row, column = divmod(int(close.byte().argmin()), close.shape[1])
        return (
            f"{int((~close).sum())} of {close.numel()} elements differ; [{row}, {column}] is "
            f"{float(self._out[row, column]):.6g}, not {float(self._expected[row, column]):.6g}"
        )


def _random_scales(rows: int, columns: int) -> torch.Tensor:
    return torch.empty(rows, columns, device=DEVICE).uniform_(0.25, 1.0)


def _pad_rows_to_16_bytes(scales: torch.Tensor) -> torch.Tensor:
    rows, columns = scales.shape
    padded = scales.new_zeros(rows, 4 * math.ceil(columns / 4))
    padded[:, :columns] = scales
    return padded

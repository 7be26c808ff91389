"""Compares outputs with a reference, element by element."""

import math
from collections.abc import Sequence

import torch

from tilewright_tuner.problem import first_difference

# For each output, the expected value and the tolerance of each element.
Expected = Sequence[tuple[torch.Tensor, "torch.Tensor | float"]]


def within(expected: torch.Tensor, relative: float) -> tuple[torch.Tensor, torch.Tensor]:
    """For sums, whose error follows the typical element as well as their own size."""
    return expected, relative * (expected.abs() + expected.square().mean().sqrt())


def rounded(expected: torch.Tensor, dtype: torch.dtype) -> tuple[torch.Tensor, torch.Tensor]:
    """The error of rounding to f32 or bf16, with room for that of the f32 arithmetic before it."""
    return expected, expected.abs() * {torch.float32: 2**-16, torch.bfloat16: 2**-8 + 2**-16}[dtype]


def spoil(outputs: Sequence[torch.Tensor]) -> None:
    for output in outputs:
        output.fill_(math.nan if output.is_floating_point() else torch.iinfo(output.dtype).max)


def first_mistake(outputs: Sequence[torch.Tensor], reference: Expected) -> str | None:
    for output, (expected, tolerance) in zip(outputs, reference, strict=True):
        if output.shape != expected.shape:
            return f"the shape is {tuple(output.shape)}, not {tuple(expected.shape)}"
        if difference := first_difference(output, expected, tolerance):
            return difference
    return None

"""The library's bf16 matmul against cuBLAS, with the lesson's two kernels beside them."""

import torch

from suite.case import Case, Operands, Ours, empty, normal

TARGET = 0.97
SIZES = (4096, 8192)


def _reference(operands: Operands) -> list[tuple[torch.Tensor, torch.Tensor]]:
    expected = operands[0].float() @ operands[1].float()
    # Rounding to bf16, and the error of the sums, which is relative to the typical output.
    return [(expected, 2**-8 * expected.abs() + 2**-10 * expected.square().mean().sqrt())]


def matmul_cases(ours: Ours) -> list[Case]:
    lessons = ours.sweep("lesson_matmul") | ours.sweep("lesson_matmul_with_pointers")

    def case(size: int, layout: str) -> Case:
        def make_operands() -> Operands:
            a, b = (normal(size, size, dtype=torch.bfloat16) for _ in range(2))
            return a, b.T if layout == "[N, K]" else b, empty(size, size, dtype=torch.bfloat16)

        return Case(
            f"matmul, bf16, {size} cubed, weights {layout}",
            make_operands,
            _reference,
            ours.sweep("matmul"),
            TARGET,
            rivals={"cuBLAS": lambda operands: torch.mm(operands[0], operands[1], out=operands[2])},
            # At the larger size the GPU is held to its power limit, and a contender that draws less would
            # lend speed to whichever came next.
            others=lessons if size == min(SIZES) else {},
            operations=2 * size**3,
        )

    return [case(size, layout) for size in SIZES for layout in ("[N, K]", "[K, N]")]

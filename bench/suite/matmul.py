"""The library's bf16 matmul against cuBLAS, with the lesson's two kernels beside them."""

import torch

from suite.case import Case, Operands, Ours, empty, normal

TARGET = 0.97
SIZES = (4096, 8192)
KNOBS = ("BLOCK_SIZE_M", "BLOCK_SIZE_N", "GROUP_SIZE_M", "num_stages", "cluster_m", "cluster_n")
CHOICES = (
    (128, 256, 16, 3, 1, 1),
    (128, 256, 8, 3, 2, 1),
    (128, 256, 8, 4, 2, 1),
    (128, 256, 16, 3, 1, 2),
    (256, 128, 8, 3, 1, 2),
    (256, 128, 8, 4, 1, 2),
)


def _reference(operands: Operands) -> list[tuple[torch.Tensor, torch.Tensor]]:
    expected = operands[0].float() @ operands[1].float()
    # Rounding to bf16, and the error of the sums, which is relative to the typical output.
    return [(expected, 2**-8 * expected.abs() + 2**-10 * expected.square().mean().sqrt())]


def matmul_cases(ours: Ours) -> list[Case]:
    def case(size: int, layout: str) -> Case:
        def make_operands() -> Operands:
            a, b = (normal(size, size, dtype=torch.bfloat16) for _ in range(2))
            return a, b.T if layout == "[N, K]" else b, empty(size, size, dtype=torch.bfloat16)

        return Case(
            f"matmul, bf16, {size} cubed, weights {layout}",
            make_operands,
            _reference,
            ours.sweep("matmul", [dict(zip(KNOBS, choice, strict=True)) for choice in CHOICES]),
            TARGET,
            rivals={"cuBLAS": lambda operands: torch.mm(operands[0], operands[1], out=operands[2])},
            others=ours.sweep("lesson_matmul", [{"num_stages": 4}])
            | ours.sweep("lesson_matmul_with_pointers"),
            operations=2 * size**3,
        )

    return [case(size, layout) for size in SIZES for layout in ("[N, K]", "[K, N]")]

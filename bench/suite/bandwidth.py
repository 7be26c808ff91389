"""The kernels that memory limits, and the copies that they are measured against."""

import torch

from suite.case import Case, Knobs, Operands, Ours, empty, normal

TARGET = 0.9
EPSILON = 1e-6  # As in shim.cpp.
GROUP_SIZE = 128
# The error of rounding to each type, with room for that of the f32 arithmetic before it.
RELATIVE_TOLERANCE = {torch.float32: 2**-16, torch.bfloat16: 2**-8 + 2**-16}
TYPE_NAMES = {torch.float32: "f32", torch.bfloat16: "bf16"}

Expected = list[tuple[torch.Tensor, torch.Tensor]]


def _rounded(expected: torch.Tensor, dtype: torch.dtype) -> Expected:
    return [(expected, expected.abs() * RELATIVE_TOLERANCE[dtype])]


def copy_case(bytes_moved: int) -> Case:
    """The driver's copy and a kernel's, since either may be the faster."""
    length = bytes_moved // 8
    return Case(
        "copy",
        lambda: (normal(length, dtype=torch.float32), empty(length, dtype=torch.float32)),
        lambda operands: [(operands[0], torch.zeros_like(operands[0]))],
        ours={},
        target=None,
        rivals={
            "copy by the driver": lambda operands: operands[1].copy_(operands[0]),
            "copy by a PyTorch kernel": lambda operands: torch.mul(operands[0], 1, out=operands[1]),
        },
    )


def add_cases(ours: Ours) -> list[Case]:
    length, dtype = 2**26, torch.float32
    sizes = ((512, 4), (2048, 4), (4096, 4), (1024, 8), (2048, 8), (4096, 8), (4096, 16))
    choices = [{"block": block, "num_warps": warps} for block, warps in sizes]
    return [
        Case(
            f"add, f32, {length}",
            lambda: (normal(length, dtype=dtype), normal(length, dtype=dtype), empty(length, dtype=dtype)),
            lambda operands: _rounded(operands[0] + operands[1], dtype),
            ours.sweep("add", choices),
            TARGET,
            others=ours.sweep("add_with_pointers"),
        )
    ]


def _row_choices(columns: int) -> list[Knobs]:
    return [
        {"rows": rows, "num_warps": warps}
        for rows in (1, 2, 4)
        for warps in (2, 4, 8, 16)
        if 14 <= rows * columns / (32 * warps) <= 64
    ]


def softmax_cases(ours: Ours) -> list[Case]:
    def case(m: int, n: int, dtype: torch.dtype) -> Case:
        return Case(
            f"softmax, {TYPE_NAMES[dtype]}, {m} x {n}",
            lambda: (normal(m, n, dtype=dtype), empty(m, n, dtype=dtype)),
            lambda operands: _rounded(operands[0].float().softmax(1), dtype),
            ours.sweep("softmax", _row_choices(n)),
            TARGET,
        )

    return [case(16384, 4096, torch.float32), case(32768, 4096, torch.bfloat16)]


def rms_norm_cases(ours: Ours) -> list[Case]:
    dtype = torch.bfloat16

    def reference(operands: Operands) -> Expected:
        x, weight = operands[0].float(), operands[1].float()
        return _rounded(x * (x.square().mean(1, keepdim=True) + EPSILON).rsqrt() * weight, dtype)

    def case(m: int, n: int) -> Case:
        return Case(
            f"RMSNorm, bf16, {m} x {n}",
            lambda: (normal(m, n, dtype=dtype), normal(n, dtype=dtype), empty(m, n, dtype=dtype)),
            reference,
            ours.sweep("rms_norm", _row_choices(n)),
            TARGET,
        )

    return [case(32768, 4096), case(16384, 7168)]


def group_quant_cases(ours: Ours) -> list[Case]:
    m, k = 4096, 7168

    def reference(operands: Operands) -> Expected:
        groups = operands[0].float().unflatten(1, (-1, GROUP_SIZE))
        scales = groups.abs().amax(2) / 448
        q = (groups / scales.unsqueeze(2)).flatten(1)
        # Half a step of e4m3fn, whose subnormals are 2^-9 apart.
        return [(q, (q.abs() * 2**-4).clamp_(min=2**-10) * 1.001), *_rounded(scales, torch.float32)]

    sizes = ((8, 4), (16, 4), (64, 4), (8, 2), (16, 2), (32, 8), (64, 8))
    return [
        Case(
            f"group_quant, bf16 to e4m3fn, {m} x {k}",
            lambda: (
                normal(m, k, dtype=torch.bfloat16),
                empty(m, k, dtype=torch.float8_e4m3fn),
                empty(m, k // GROUP_SIZE, dtype=torch.float32),
            ),
            reference,
            ours.sweep("group_quant", [{"BLOCK_SIZE_M": rows, "num_warps": warps} for rows, warps in sizes]),
            target=0.85,
        )
    ]

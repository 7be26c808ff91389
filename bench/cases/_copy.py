"""The peer of a kernel that memory limits: a copy that moves as many bytes."""

import dataclasses

import torch

from harness.case import Case, Operands, Outputs, Setup, Target

TARGET = Target(0.9, 0.9)


def _by_the_driver(o: Operands) -> Outputs:
    o.copy.copy_(o.original)
    return ()


def _by_a_kernel(o: Operands) -> Outputs:
    torch.mul(o.original, 1, out=o.copy)
    return ()


def against_a_copy(setup: Setup, case: Case) -> Case:
    def make_operands() -> Operands:
        o = case.make_operands()
        o.original = setup.normal(case.work.bytes_moved // 8, dtype=torch.float32)
        o.copy = torch.empty_like(o.original)
        return o

    # Either may be the faster.
    copies = {"by the driver": _by_the_driver, "by a PyTorch kernel": _by_a_kernel}
    return dataclasses.replace(case, make_operands=make_operands, peers={"Copy": copies})

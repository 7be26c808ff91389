"""A subject at one batch size, with random operands and the reference for them."""

import functools
import math

import torch

from tilewright_tuner.subject import Subject, Tensors
from tilewright_tuner.timing import ROTATED_BYTES, operand_set_count

_GUARD_BYTES = 4096
_POISON = 0xFF  # A NaN in every type of output.
# FP8 tensor cores drop low bits of their partial sums, an error that goes with the typical output and not
# with the element. These come on top of rounding to the output's type, and are several times the usual loss.
_ELEMENT_TOLERANCE = 2e-2
_NORM_TOLERANCE = 2e-3


def _bytes_of(tensors: Tensors) -> int:
    return sum(tensor.nbytes for tensor in tensors.values())


class Weights:
    """On a GPU, enough copies that none stays in its cache."""

    def __init__(self, subject: Subject, device: torch.device) -> None:
        with device:
            first = subject.weights()
        self.bytes = _bytes_of(first)
        count = operand_set_count(self.bytes) if device.type != "cpu" and self.bytes < ROTATED_BYTES else 1
        self.copies = [first] + [
            {name: each.clone() for name, each in first.items()} for _ in range(1, count)
        ]


class Problem:
    """The first set of operands is the one that is checked."""

    def __init__(self, subject: Subject, weights: Weights, m: int, device: torch.device) -> None:
        self._subject, self._weights, self._m, self._device = subject, weights, m, device
        with device:
            self._inputs, outputs = weights.copies[0] | subject.inputs(m), subject.outputs(m)
        self._checksums = {name: _checksum(tensor) for name, tensor in self._inputs.items()}
        self._guarded = {}
        self.operands = dict(self._inputs)
        for name, plain in outputs.items():
            self._guarded[name] = whole = plain.new_empty(plain.nbytes + 2 * _GUARD_BYTES, dtype=torch.uint8)
            self.operands[name] = whole[_GUARD_BYTES:-_GUARD_BYTES].view(plain.dtype).view(plain.shape)
        unread = weights.bytes * (1 - subject.share_of_weights_read(m))
        self._bytes_touched = math.ceil(_bytes_of(self.operands) - unread)

    @functools.cached_property
    def sets(self) -> list[Tensors]:
        copies = self._weights.copies
        count = operand_set_count(self._bytes_touched) if self._device.type != "cpu" else 1
        with self._device:
            return [self.operands] + [
                copies[i % len(copies)] | self._subject.inputs(self._m) | self._subject.outputs(self._m)
                for i in range(1, count)
            ]

    @functools.cached_property
    def reference(self) -> Tensors:
        return self._subject.reference(self.operands)

    def poison_outputs(self) -> None:
        for whole in self._guarded.values():
            whole.fill_(_POISON)

    def damaged_input(self) -> str | None:
        changed = (name for name, each in self._inputs.items() if _checksum(each) != self._checksums[name])
        return next(changed, None)

    def find_mistake(self) -> str | None:
        """Compares every element."""
        if name := self.damaged_input():
            return f"it wrote over its input {name}"
        for name, whole in self._guarded.items():
            if (torch.cat([whole[:_GUARD_BYTES], whole[-_GUARD_BYTES:]]) != _POISON).any():
                return f"it wrote beside {name}"
            if mistake := _compare(self.operands[name], self.reference[name]):
                return f"{name}: {mistake}"
        return None


def _checksum(tensor: torch.Tensor) -> int:
    flat = tensor.contiguous().view(-1).view(torch.uint8)
    words = flat.view(torch.int64) if len(flat) % 8 == 0 else flat
    return int(words.sum(dtype=words.dtype))


def first_difference(
    actual: torch.Tensor, expected: torch.Tensor, limit: "torch.Tensor | float"
) -> str | None:
    """Of the elements whose error is beyond their `limit`, or is not a number."""
    close = (actual.float() - expected).abs_() <= limit
    if close.all():
        return None
    first = tuple(map(int, torch.unravel_index(close.byte().argmin(), close.shape)))
    return (
        f"{int((~close).sum())} of {close.numel()} elements differ; {list(first)} is "
        f"{float(actual[first]):.6g}, not {float(expected[first]):.6g}"
    )


def _compare(actual: torch.Tensor, expected: torch.Tensor) -> str | None:
    rounding = torch.finfo(actual.dtype).eps
    norm = float(expected.norm())
    limit = expected.abs().mul_(rounding).add_(_ELEMENT_TOLERANCE * norm / math.sqrt(expected.numel()))
    if difference := first_difference(actual, expected, limit):
        return difference
    relative = float((actual - expected).norm()) / norm
    return f"the relative error is {relative:.3g}" if relative > rounding + _NORM_TOLERANCE else None

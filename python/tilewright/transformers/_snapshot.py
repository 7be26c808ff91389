"""Tells whether a model has been moved, converted or given adapters. Every step asks, so it must be quick."""

from typing import Any

from tilewright.transformers._packed import is_packed


class Snapshot:
    def __init__(self, model: Any) -> None:
        modules = list(model.modules())
        # The tables themselves are read in a tenth of the time of `modules()` and `parameters()`.
        self._children = [each._modules for each in modules]
        self._parameters = [each._parameters for each in modules]
        # We hold copies of these, so a write in place counts too.
        copied = (each for module in filter(is_packed, modules) for each in module.parameters())
        self._copied = [each for each in copied if not each.is_inference()]
        self._state = self._read()

    def _read(self) -> list[object]:
        return [
            [each for table in self._children for each in table.values()],
            [each.data_ptr() for table in self._parameters for each in table.values() if each is not None],
            [each._version for each in self._copied],
        ]

    def is_current(self) -> bool:
        return self._read() == self._state

"""Other tiles for a Triton kernel whose host function has its own written in."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any
from unittest import mock

Grid = tuple[int, ...]
Keywords = Mapping[str, Any]


def retiled(
    module: ModuleType, name: str, knobs: Keywords, regrid: Callable[[Grid, Keywords], Grid]
) -> AbstractContextManager[object]:
    """Meanwhile the kernel of that name gets `knobs`, and the grid that `regrid` makes of the launch's."""
    kernel = getattr(module, name)

    class Retiled:
        def __getitem__(self, grid: Grid) -> Callable[..., object]:
            return lambda *arguments, **keywords: kernel[regrid(grid, keywords)](
                *arguments, **{**keywords, **knobs}
            )

    return mock.patch.object(module, name, Retiled())

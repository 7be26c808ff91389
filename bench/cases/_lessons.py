"""The kernels of examples/, as the operations of lessons.cpp."""

import functools
from pathlib import Path
from types import SimpleNamespace

import tilewright
from harness.case import Config


@functools.cache
def load(source: str = "bench/lessons.cpp") -> SimpleNamespace:
    """Call it in `benchmark`, so that the first process builds the library for all the others."""
    return tilewright.load(Path(__file__).resolve().parents[2] / source)


def row_configs(columns: int) -> list[Config]:
    return [
        {"rows": rows, "num_warps": warps}
        for rows in (1, 2, 4)
        for warps in (2, 4, 8, 16)
        if 14 <= rows * columns / (32 * warps) <= 64
    ]

"""Users' operations, for any array."""

import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from tilewright._native import Operation, load_operations


def functions_of(operation: Operation) -> dict[str, Callable[..., Any]]:
    scratch = [name for name, role, *_ in operation.operands if role == "scratch"]
    sizes = {
        f"{operation.name}_{name}_bytes": operation.scratch_function(i) for i, name in enumerate(scratch)
    }
    return {operation.name: operation.function(), **sizes}


def load(file: str | os.PathLike[str]) -> SimpleNamespace:
    """The operations that a C++ source or a shared library exports, by name. They write into given arrays."""
    _, operations = load_operations(file)
    return SimpleNamespace(
        **{name: each for operation in operations for name, each in functions_of(operation).items()}
    )

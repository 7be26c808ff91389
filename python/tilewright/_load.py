"""Users' operations, for any array."""

import os
from types import SimpleNamespace

from tilewright._native import load_operations


def load(file: str | os.PathLike[str]) -> SimpleNamespace:
    """The operations that a C++ source or a shared library exports, by name. They write into given arrays."""
    _, operations = load_operations(file)
    return SimpleNamespace(**{operation.name: operation for operation in operations})

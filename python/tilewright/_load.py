"""Users' operations, for any array."""

import os
from types import SimpleNamespace

from tilewright._native import load_operations


def load(file: str | os.PathLike[str]) -> SimpleNamespace:
    """The operations that a C++ source or a shared library exports, by name. They write into given arrays."""
    _, operations = load_operations(file)
    functions = SimpleNamespace()
    for operation in operations:
        setattr(functions, operation.name, operation.function())
        for place, name in enumerate(name for name, role, *_ in operation.operands if role == "scratch"):
            setattr(functions, f"{operation.name}_{name}_bytes", operation.scratch_function(place))
    return functions

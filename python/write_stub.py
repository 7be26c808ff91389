"""Writes the types of the library's functions beside the module that was built in the given folder."""

import importlib
import sys
from pathlib import Path

folder = Path(sys.argv[1])
sys.path.insert(0, str(folder))
native = importlib.import_module("_native")
stubs = {
    name: stub for each in native.library for name, stub in each.stubs.items() if not hasattr(native, name)
}
head = [
    "from collections.abc import Mapping\n",
    "from tilewright._batch import Array\n",
    f"__all__ = {list(stubs)}\n",
]
(folder / "_library.pyi").write_text("\n".join([*head, *stubs.values()]))

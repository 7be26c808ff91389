"""Writes the types of the library's functions beside the module that was built in the given folder."""

import importlib
import sys
from pathlib import Path

folder = Path(sys.argv[1])
sys.path.insert(0, str(folder))
library = importlib.import_module("_native").library
head = [
    "from collections.abc import Mapping\n",
    "from tilewright._batch import Array\n",
    f"__all__ = {[each.name for each in library]}\n",
]
(folder / "_library.pyi").write_text("\n".join(head + [each.stub for each in library]))

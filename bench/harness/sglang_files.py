"""Loads one of SGLang's kernel files without the engine, which its imports would otherwise bring in."""

import builtins
import functools
import importlib.util
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

ENGINE_PACKAGES = ("sglang", "sgl_kernel")


def find_package(unpacked_wheel: Path | None) -> Path:
    """The `sglang` folder of an unpacked wheel, or else of the installed package."""
    if unpacked_wheel is not None:
        nested = unpacked_wheel / "sglang"
        return nested if nested.is_dir() else unpacked_wheel
    spec = importlib.util.find_spec("sglang")
    if spec is None or not spec.submodule_search_locations:
        raise ModuleNotFoundError("sglang is not installed; install it, or give --sglang an unpacked wheel")
    return Path(next(iter(spec.submodule_search_locations)))


def read_version(package: Path) -> str:
    for file in (package / "_version.py", package / "version.py"):
        if file.is_file() and (match := re.search(r"__version__ = .*?['\"](.+?)['\"]", file.read_text())):
            return match[1]
    return "of unknown version"


def load_module(
    package: Path, function: str, locations: Sequence[str], provided: Mapping[str, object] | None = None
) -> ModuleType:
    """Runs the first of the files at `locations` that defines `function`; kernels move between releases.

    `provided` is what it gets for those names, if it imports them from the engine.
    """
    importer = functools.partial(_import_without_engine, _EngineStub(provided or {}))
    for location in locations:
        file = package / location
        if file.is_file() and f"def {function}(" in (source := file.read_text()):
            module = ModuleType(f"sglang_{file.stem}")
            module.__file__ = str(file)
            # Only this module sees the stubs, so a real sglang in the same process is unharmed.
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": importer}
            exec(compile(source, file, "exec"), vars(module))
            return module
    raise FileNotFoundError(f"no file under {package} defines {function}; tried {', '.join(locations)}")


def _import_without_engine(engine: object, name: str, *arguments: Any, **keywords: Any) -> object:
    if name.partition(".")[0] in ENGINE_PACKAGES:
        return engine
    return builtins.__import__(name, *arguments, **keywords)


class _EngineStub:
    """Any part of the engine. It describes the GPU truthfully, and answers every other question with no."""

    def __init__(self, provided: Mapping[str, object]) -> None:
        vars(self).update(provided)

    def is_cuda(self) -> bool:
        return True

    def get_device_name(self) -> str:
        return str(torch.cuda.get_device_name())

    def get_platform(self) -> SimpleNamespace:
        return SimpleNamespace(is_sm90=torch.cuda.get_device_capability()[0] == 9)

    def __getattr__(self, name: str) -> "_EngineStub":
        if name.startswith("_"):
            raise AttributeError(name)
        return self

    def __call__(self, *arguments: object, **keywords: object) -> "_EngineStub":
        return self

    def __bool__(self) -> bool:
        return False

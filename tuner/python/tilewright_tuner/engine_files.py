"""Finds an engine's files, and loads one without the rest of the engine, which its imports would bring in."""

import builtins
import functools
import importlib.util
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

ENGINE_PACKAGES = ("sglang", "sgl_kernel", "vllm")


def find_package(unpacked_wheel: Path | None, engine: str = "sglang") -> Path:
    """The engine's folder in an unpacked wheel, or else where Python would import it from."""
    if unpacked_wheel is not None:
        nested = unpacked_wheel / engine
        return nested if nested.is_dir() else unpacked_wheel
    spec = importlib.util.find_spec(engine)
    if spec is None or not spec.submodule_search_locations:
        raise ModuleNotFoundError(f"{engine} is not installed, and no unpacked wheel of it is on PYTHONPATH")
    return Path(next(iter(spec.submodule_search_locations)))


def read_version(package: Path) -> str:
    for file in (package / "_version.py", package / "version.py"):
        if file.is_file() and (match := re.search(r"__version__ = .*?['\"](.+?)['\"]", file.read_text())):
            return match[1]
    return "of unknown version"


def find_file(package: Path, function: str, locations: Sequence[str]) -> Path:
    """The first of the files at `locations` that defines `function`; kernels move between releases."""
    for location in locations:
        file = package / location
        if file.is_file() and f"def {function}(" in file.read_text():
            return file
    raise FileNotFoundError(f"no file under {package} defines {function}; tried {', '.join(locations)}")


def load_module(
    package: Path, function: str, locations: Sequence[str], provided: Mapping[str, object] | None = None
) -> ModuleType:
    """Runs the file that `find_file` gives.

    `provided` is what it gets for those names, if it imports them from the engine.
    """
    file = find_file(package, function, locations)
    module = ModuleType(f"{package.name}_{file.stem}")
    module.__file__ = str(file)
    # Only this module sees the stubs, so a real engine in the same process is unharmed.
    importer = functools.partial(_import_without_engine, Stub(_facts() | dict(provided or {})))
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": importer}
    # Some files describe the engine's compiled operators to PyTorch, which refuses since they are not there.
    with mock.patch("torch.library.register_fake", Stub()):
        exec(compile(file.read_text(), file, "exec"), vars(module))
    return module


def taking_any_keywords(function: Callable[..., Any]) -> Callable[..., Any]:
    """Engines and releases agree on the parameters' names, but not on which there are."""
    known = inspect.signature(function).parameters
    return lambda *arguments, **keywords: function(
        *arguments, **{name: value for name, value in keywords.items() if name in known}
    )


class Stub:
    """Any part of an engine. It has the given attributes, and answers every other question with no."""

    __triton_builtin__ = True  # Or Triton refuses a kernel that names it, even in a branch that is not taken.

    def __init__(self, attributes: Mapping[str, object] | None = None) -> None:
        vars(self).update(attributes or {})

    def __getattr__(self, name: str) -> "Stub":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __call__(self, *arguments: object, **keywords: object) -> "Stub":
        return self

    def __bool__(self) -> bool:
        return False

    def __iter__(self) -> Iterator[object]:
        return iter(())

    def __mro_entries__(self, bases: object) -> tuple[()]:
        return ()

    def __or__(self, other: object) -> "Stub":
        return self

    __ror__ = __or__


def _import_without_engine(engine: object, name: str, *arguments: Any, **keywords: Any) -> object:
    if name.partition(".")[0] in ENGINE_PACKAGES:
        return engine
    # vLLM uses that package as it would the standard one.
    return builtins.__import__("re" if name == "regex" else name, *arguments, **keywords)


@functools.cache
def generation() -> int:
    """Of an NVIDIA GPU, such as 9 for Hopper. Else 0."""
    import torch

    is_nvidia = torch.cuda.is_available() and torch.version.hip is None
    return int(torch.cuda.get_device_capability()[0]) if is_nvidia else 0


def _facts() -> dict[str, object]:
    """What the engines ask about the machine. The GPU is not touched until they do."""
    import torch
    import triton

    is_hip = torch.version.hip is not None

    def device_name() -> str:
        return str(torch.cuda.get_device_name()) if torch.cuda.is_available() else "cpu"

    platform = {
        "is_cuda": lambda: not is_hip,
        "is_rocm": lambda: is_hip,
        "is_device_capability": lambda capability: capability == 10 * generation(),
        "is_device_capability_family": lambda family: family // 10 == generation(),
    }
    return {
        "triton": triton,
        "tl": triton.language,
        "is_cuda": platform["is_cuda"],
        "is_hip": platform["is_rocm"],
        "get_platform": lambda: SimpleNamespace(is_sm90=generation() == 9),
        "current_platform": Stub(platform),
        "get_device_name": device_name,
        "get_device_name_as_file_name": lambda: re.sub(r"[\s/]+", "_", device_name()),
    }

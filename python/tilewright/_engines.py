"""What the drop-ins for SGLang and vLLM share. It imports neither them nor PyTorch."""

import importlib
import logging
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

from tilewright._native import CacheMissError, Error, InputError

_SMALLEST_MAGNITUDE = 1e-10
_WARNED_OF: set[Callable[..., Any]] = set()


def require_quantising(eps: float, **unsupported: object) -> None:
    if eps != _SMALLEST_MAGNITUDE or any(
        value is not None and value is not False for value in unsupported.values()
    ):
        raise NotImplementedError(
            f"Tilewright quantises only with eps=1e-10, and no {', '.join(unsupported)}"
        )


def block_sizes(block_size: list[int]) -> tuple[int, int]:
    if len(block_size) != 2:
        raise InputError(f"block_size is {block_size}, but must be [block_n, block_k]")
    return block_size[0], block_size[1]


def ours_or_theirs(
    ours: Callable[..., Any], theirs: Callable[..., Any], /, *arguments: Any, **keywords: Any
) -> Any:
    """A drop-in refuses before it writes anything, so the engine's own function can still take the call."""
    try:
        return ours(*arguments, **keywords)
    except CacheMissError:  # The user asked for this error.
        raise
    except (Error, NotImplementedError, TypeError) as refusal:
        if ours not in _WARNED_OF:
            _WARNED_OF.add(ours)
            logging.getLogger("tilewright").warning("Tilewright leaves some calls to the engine: %s", refusal)
    return theirs(*arguments, **keywords)


def require_names(module: ModuleType, *names: str) -> None:
    for name in names:
        if not hasattr(module, name):
            raise ImportError(f"{module.__name__} has no {name}, so Tilewright does not know this release")


def _enable_if_asked(engine: str) -> None:
    if os.environ.get("TILEWRIGHT_IN_ENGINES", "0") not in ("", "0"):
        importlib.import_module(f"tilewright.{engine}").enable()


def sglang_plugin() -> None:
    _enable_if_asked("sglang")


def vllm_plugin() -> None:
    _enable_if_asked("vllm")

"""What the drop-ins for SGLang and vLLM share. It imports neither them nor PyTorch."""

import importlib
import os
from types import ModuleType

from tilewright._native import InputError

_SMALLEST_MAGNITUDE = 1e-10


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

"""What the back ends for SGLang and vLLM share. This file imports neither them nor PyTorch."""

import importlib

from tilewright._native import InputError, variable

SWITCH = "TILEWRIGHT_IN_ENGINES"
_SMALLEST_MAGNITUDE = 1e-10


def any_given(*options: object) -> bool:
    return any(each is not None and each is not False for each in options)


def require_quantising(eps: float, **unsupported: object) -> None:
    if eps != _SMALLEST_MAGNITUDE or any_given(*unsupported.values()):
        raise NotImplementedError(
            f"Tilewright quantises only with eps=1e-10, and no {', '.join(unsupported)}"
        )


def block_sizes(block_size: list[int]) -> tuple[int, int]:
    if len(block_size) != 2:
        raise InputError(f"block_size is {block_size}, but must be [block_n, block_k]")
    return block_size[0], block_size[1]


def _register_if_asked(engine: str) -> None:
    if variable(SWITCH) not in ("", "0"):
        importlib.import_module(f"tilewright.{engine}._plugin").register()


def sglang_plugin() -> None:
    _register_if_asked("sglang")


def vllm_plugin() -> None:
    _register_if_asked("vllm")

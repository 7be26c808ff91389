"""Puts the back ends into SGLang."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

import functools
from collections.abc import Callable
from typing import Any

from sglang.srt.plugins.hook_registry import HookRegistry, HookType

from tilewright._engines.choice import register_each

_BACK_ENDS = {
    "_linear": "linear layers",
    "_weight_only": "linear layers with only their weights quantised",
    "_moe": "MoE layers",
    "_attention": "attention",
    "_lora": "LoRA",
}


def around(target: str, hook: Callable[..., Any]) -> None:
    """The hook's first argument is SGLang's own function, for the calls that it leaves."""
    HookRegistry.register(f"sglang.srt.{target}", hook, HookType.AROUND)


@functools.cache
def register() -> None:
    """SGLang applies the hooks once every plugin has had its turn."""
    register_each("tilewright.sglang", _BACK_ENDS)


def enable() -> None:
    register()
    HookRegistry.apply_hooks()

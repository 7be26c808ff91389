"""Lets us adjust one of vLLM's layers once it is built."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

from collections.abc import Callable
from typing import Any

from vllm.model_executor.custom_op import PluggableLayer, op_registry_oot

from tilewright._engines.choice import report


def after_building(base: Any, adjust: Callable[[Any], None]) -> None:
    if base.__name__ in op_registry_oot:
        report(f"vLLM's {base.__name__}", "another plugin has replaced it")
        return

    class Adjusted(base):
        def __init__(self, *arguments: Any, **keywords: Any) -> None:
            super().__init__(*arguments, **keywords)
            adjust(self)

    # vLLM goes by the class's name in places, and pickle finds it by that.
    Adjusted.__name__ = Adjusted.__qualname__ = base.__name__
    globals()[base.__name__] = Adjusted
    PluggableLayer.register_oot(Adjusted, name=base.__name__)

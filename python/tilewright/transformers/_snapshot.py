"""Tells whether a model has been moved, converted or given adapters. Every step asks, so it must be quick."""

from typing import Any

from torch.nn.modules import module

from tilewright.transformers._packed import is_packed

# The others, such as "dynamic" and "longrope", change the module as the positions grow.
_FIXED_ROPES = ("default", "linear", "llama3", "yarn")


def fixed_rope(model: Any) -> tuple[int, float] | None:
    """All that a graph would keep of the rotary module, or None if it has to be called at every step."""
    rotary, kind = model.rotary_emb, model.config.model_type
    # A patch may copy a function's `__module__`, but not its globals.
    functions = rotary.forward, getattr(rotary.forward, "__wrapped__", None)
    sources = [getattr(each, "__globals__", {}).get("__name__") for each in functions]
    is_fixed = (
        sources == ["transformers.modeling_rope_utils", f"transformers.models.{kind}.modeling_{kind}"]
        and not (rotary._forward_hooks or rotary._forward_pre_hooks)
        and not (module._global_forward_hooks or module._global_forward_pre_hooks)
        and rotary.rope_type in _FIXED_ROPES
        and rotary.inv_freq.device == model.norm.weight.device
        and isinstance(rotary.attention_scaling, int | float)
    )
    return (rotary.inv_freq.data_ptr(), rotary.attention_scaling) if is_fixed else None


class Snapshot:
    def __init__(self, model: Any) -> None:
        self._model, modules = model, list(model.modules())
        # The tables themselves are read in a tenth of the time of `modules()` and `parameters()`.
        self._children = [each._modules for each in modules]
        self._parameters = [each._parameters for each in modules]
        # We hold copies of these, so a write in place counts too.
        copied = (each for layer in filter(is_packed, modules) for each in layer.parameters())
        self._copied = [each for each in copied if not each.is_inference()]
        self._state = self._read()

    def _read(self) -> list[object]:
        return [
            [each for table in self._children for each in table.values()],
            [each.data_ptr() for table in self._parameters for each in table.values() if each is not None],
            [each._version for each in self._copied],
            fixed_rope(self._model),
        ]

    def is_current(self) -> bool:
        return self._read() == self._state

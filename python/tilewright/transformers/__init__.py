"""Runs a model that transformers has loaded on our kernels."""

from typing import Any

from tilewright._native import InputError
from tilewright.transformers._decoder import Decoder
from tilewright.transformers._packed import keep_packed

__all__ = ["switch"]

_MODEL_TYPES = ("llama", "qwen3", "qwen3_moe")


def switch(model: Any) -> Any:
    """Changes the model in place, and gives it back."""
    base = getattr(model, "base_model", model)
    if base.config.model_type not in _MODEL_TYPES:
        raise InputError(
            f"the model is a {base.config.model_type}, and only {', '.join(_MODEL_TYPES)} can be switched"
        )
    if not isinstance(base.forward, Decoder):
        base.forward = Decoder(base)
        keep_packed(model, base.layers)
    return model

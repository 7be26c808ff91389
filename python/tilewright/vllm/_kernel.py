"""What all our linear kernels tell vLLM's selection code."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

from typing import TypeAlias

import torch
from vllm.config import get_current_vllm_config
from vllm.platforms import current_platform

from tilewright._engines.choice import Objections, objection_to

Answer: TypeAlias = tuple[bool, str | None]


def answer(what: str, objections: Objections, slower: str = "") -> Answer:
    objection = objection_to(what, current_platform.device_type, objections, slower)
    return not objection, objection or None


def model_dtype() -> torch.dtype:
    model = get_current_vllm_config().model_config
    return torch.get_default_dtype() if model is None else model.dtype


class OnAnyDevice:
    """`can_implement` judges the device too, since it knows what to call the layer in the log."""

    @classmethod
    def is_supported(cls, compute_capability: int | None = None) -> Answer:
        return True, None

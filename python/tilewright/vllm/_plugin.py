"""Puts the back ends into vLLM."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found"

import functools
import logging

from vllm import envs

from tilewright._engines import SWITCH
from tilewright._engines.choice import LOG, register_each
from tilewright._native import variable

_BACK_ENDS = {"_linear": "quantised linear layers", "_dense": "16-bit linear layers", "_moe": "MoE layers"}


@functools.cache
def register() -> None:
    LOG.parent = logging.getLogger("vllm")  # vLLM gives the root logger no handler.
    # These are the key of vLLM's compiled graphs, and one with our ops must not serve without them.
    envs.environment_variables[SWITCH] = lambda: variable(SWITCH)
    register_each("tilewright.vllm", _BACK_ENDS)

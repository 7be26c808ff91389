"""Which layers we take from an engine, and the log of that.

A choice rests on types, shapes and settings, never on catching a kernel's refusal, so `torch.compile` makes
it once, while tracing.
"""

import functools
import importlib
import logging
from collections.abc import Mapping
from typing import TypeAlias

import torch

from tilewright._engines import SWITCH
from tilewright._native import variable

Objections: TypeAlias = Mapping[str, object]
"""Reasons to leave a layer, each with whether it holds."""

LOG = logging.getLogger("tilewright")
HALVES = (torch.bfloat16, torch.float16)
NOT_HALVES = "the activations are neither bf16 nor f16"
NOT_INVARIANT = "our kernel's last bits depend on the batch, and the engine is deterministic"
UNKNOWN_OPTION = "the call has an option that our kernel lacks"
_HOPPER = (9, 0)


@functools.cache
def report(what: str, objection: str = "") -> None:
    if objection:
        LOG.warning("Tilewright leaves %s: %s", what, objection)
    else:
        LOG.info("Tilewright takes %s", what)


@functools.cache
def _is_timed(device_type: str) -> bool:
    """The CPU chooses as Hopper does, so that it can rehearse an engine."""
    return device_type == "cpu" or (not torch.version.hip and torch.cuda.get_device_capability() == _HOPPER)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _settle(what: str, device_type: str, objection: str, slower: str) -> str:
    if not objection and device_type not in ("cpu", "cuda"):
        objection = f"we do not run on {device_type}"
    if not objection and variable(SWITCH) != "all":
        slower = slower if _is_timed(device_type) else "only Hopper has been timed"
        objection = slower and f"{slower}. {SWITCH}=all overrides that"
    report(what, objection)
    return objection


def objection_to(what: str, device_type: str, objections: Objections, slower: str = "") -> str:
    """The first that holds, or "" if we take the layer. `slower` is one about speed alone."""
    holding = [reason for reason, holds in objections.items() if holds]
    return str(_settle(what, device_type, holding[0] if holding else "", slower))


def takes(what: str, device_type: str, objections: Objections, slower: str = "") -> bool:
    return not objection_to(what, device_type, objections, slower)


def register_each(package: str, back_ends: Mapping[str, str]) -> None:
    """Calls each module's `register`. One that does not fit the engine's release spares the others."""
    for module, what in back_ends.items():
        try:
            importlib.import_module(f"{package}.{module}").register()
        except (ImportError, AttributeError) as error:
            report(what, f"we do not know this release of the engine ({error})")

"""Makes a custom op of a function, and goes through it only when something in PyTorch has to see the call."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from tilewright._native import InputError, needs_dispatcher
from tilewright.torch import _autograd, _host_copy
from tilewright.torch._autograd import LIBRARY
from tilewright.torch._schema import AddedTo, HostIntegers, Schema, Updated

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

# Inductor keeps an op with this tag out of its CUDA graphs. PyTorch has had it since 2.8.
_READS_ON_HOST = (torch.Tag.cudagraph_unsafe,) if hasattr(torch.Tag, "cudagraph_unsafe") else ()


def _define(
    name: str, schema: Schema, host_integers: str, run: Callable[..., Any], like: Callable[..., Any]
) -> Any:
    written, on_host = schema.positions_of(AddedTo, Updated), schema.position_of(HostIntegers)
    adds = schema.position_of(AddedTo) is not None
    tags = _READS_ON_HOST if on_host is not None and host_integers == "Tensor" else ()
    LIBRARY.define(name + schema.text(host_integers), tags=(torch.Tag.pt2_compliant_tag, *tags))
    overload = getattr(torch.ops.tilewright, name).default

    def kernel(*arguments: Any) -> Any:
        if on_host is not None:
            _host_copy.distrust(arguments[on_host])
        return run(*arguments) if len(arguments) == schema.required else run(**schema.for_function(arguments))

    def fake(*arguments: Any) -> Any:
        device = arguments[0].device
        for i, each in enumerate(arguments):
            if isinstance(each, Tensor) and each.device != device and i != on_host:
                raise InputError(
                    f"{schema.names[i]}: it is on {each.device}, and the first operand is on {device}"
                )
        return like(**schema.for_function(arguments))

    def with_autograd(*arguments: Any) -> Any:
        return (
            _autograd.call(overload, written, adds, arguments)
            if needs_dispatcher(arguments, {})
            else kernel(*arguments)
        )

    LIBRARY.impl(name, kernel, "CompositeExplicitAutograd")
    LIBRARY.impl(name, with_autograd, "Autograd")
    torch.library.register_fake(f"tilewright::{name}", fake, lib=LIBRARY)
    if written:
        for key in ("Negative", "Conjugate"):
            LIBRARY.impl(name, functools.partial(_with_bits_resolved, overload, written), key)
    return overload


def _with_bits_resolved(overload: Any, written: list[int], *arguments: Any) -> Any:
    """PyTorch's own fallback does this only for an op that returns what it writes."""
    resolved = torch.utils._pytree.tree_map_only(
        Tensor, lambda each: each.resolve_conj().resolve_neg(), arguments
    )
    result = overload(*resolved)
    for i in written:
        if arguments[i].is_neg() or arguments[i].is_conj():
            arguments[i].copy_(resolved[i])
    return result


def op(
    like: Callable[..., Any],
) -> Callable[[Callable[_Parameters, _Result]], Callable[_Parameters, _Result]]:
    """`like` takes the function's arguments by name, and allocates its results.

    A function with `HostIntegers` gets a second op, NAME_listed, which takes them as a list.
    """

    def decorate(run: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
        name, schema = run.__name__, Schema(run)
        usual = _define(name, schema, "Tensor", run, like)
        on_host = schema.position_of(HostIntegers)
        listed = usual if on_host is None else _define(f"{name}_listed", schema, "int[]", run, like)
        direct: Callable[..., Any] = run

        def call(*arguments: Any, **keywords: Any) -> Any:
            if is_dynamo_compiling() or needs_dispatcher(arguments, keywords):
                operands = schema.for_op(arguments, keywords)
                is_listed = on_host is not None and isinstance(operands[on_host], list | tuple)
                return (listed if is_listed else usual)(*operands)
            return direct(*arguments, **keywords) if keywords else direct(*arguments)  # `**` copies even {}.

        # `torch.compile` keeps its graphs, and limits their number, for each code object.
        call.__code__ = call.__code__.replace(co_name=name)
        return functools.wraps(run)(call)

    return decorate

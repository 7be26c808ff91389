"""Puts an op in autograd's graph, so that a gradient through it is an error, and is not lost."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from tilewright._native import Error

LIBRARY = torch.library.Library("tilewright", "DEF")


def _refuse(gradient: Tensor, size: Sequence[int], dtype: torch.dtype, name: str) -> Tensor:
    raise Error(f"{name} has no gradient. Detach its inputs, or call it under torch.no_grad().")


# `torch.compile` traces the backward pass ahead of time. As an op, the error waits until that is run.
LIBRARY.define("_no_gradient(Tensor gradient, SymInt[] size, ScalarType dtype, str name) -> Tensor")
LIBRARY.impl("_no_gradient", _refuse, "CompositeExplicitAutograd")
torch.library.register_fake(
    "tilewright::_no_gradient",
    lambda gradient, size, dtype, name: gradient.new_empty(size, dtype=dtype),
    lib=LIBRARY,
)


class _NoGradient(torch.autograd.Function):  # type: ignore[misc]
    """With no `compute`, it stands for writing the first operand. If it `adds`, that gradient passes."""

    @staticmethod
    def forward(
        context: Any, name: str, adds: bool, compute: Callable[..., Any] | None, *operands: Any
    ) -> Any:
        context.set_materialize_grads(False)
        context.op_name, context.adds = name, adds
        context.likes = [(each.shape, each.dtype) if isinstance(each, Tensor) else None for each in operands]
        if compute is not None:
            return compute(*operands)
        context.mark_dirty(operands[0])
        return operands[0]

    @staticmethod
    def backward(context: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        gradient = next((each for each in gradients if each is not None), None)
        results = [gradient] if context.adds else []
        for like, is_needed in list(zip(context.likes, context.needs_input_grad[3:], strict=True))[
            len(results) :
        ]:
            is_asked = is_needed and gradient is not None
            results.append(
                torch.ops.tilewright._no_gradient(gradient, *like, context.op_name) if is_asked else None
            )
        return None, None, None, *results

    @staticmethod
    def jvp(context: Any, *tangents: Tensor | None) -> Tensor:
        raise Error(f"{context.op_name} has no derivative. Give it inputs with no tangents.")


def call(op: Any, written: list[int], adds: bool, arguments: Sequence[Any]) -> Any:
    """The op's kernel for the Autograd key."""

    def compute(*operands: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return op(*operands)

    is_followed = forward_ad._current_level >= 0 or (
        torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)
    )
    for i in written:
        if is_followed:  # First, so that a tensor that must not be written is refused as it was.
            _NoGradient.apply(str(op), adds, None, arguments[i], *arguments[:i], *arguments[i + 1 :])
        torch.autograd.graph.increment_version(arguments[i])
    if is_followed and op._schema.returns:
        return _NoGradient.apply(str(op), False, compute, *arguments)
    with torch.set_grad_enabled(torch.is_grad_enabled() and not written):
        return compute(*arguments)

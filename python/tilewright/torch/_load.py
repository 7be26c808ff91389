"""Functions and ops from the descriptions of operations."""

import inspect
import math
import os
import re
import threading
from collections.abc import Callable, Mapping
from inspect import Parameter, Signature
from types import GenericAlias, SimpleNamespace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tilewright._native import InputError, Operation, load_operations
from tilewright.torch._operands import as_rows
from tilewright.torch._ops import op
from tilewright.torch._schema import Config, Updated

_DTYPES = {
    "bool": torch.bool,
    **{f"i{bits}": getattr(torch, f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"u{bits}": getattr(torch, f"uint{bits}") for bits in (8, 16, 32, 64)},
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    **{name: getattr(torch, f"float8_{name}") for name in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz")},
    "e8m0": getattr(torch, "float8_e8m0fnu", None),  # From PyTorch 2.7 on.
}
_PAIRS = getattr(torch, "float4_e2m1fn_x2", None)

_loaded: dict[str, SimpleNamespace] = {}
_loading = threading.Lock()


class _Operand(NamedTuple):
    name: str
    role: str
    extents: list[str]
    types: list[str]
    like: str
    is_optional: bool
    has_rule: bool
    """For its shape, or for whether it is read too, which only the library can ask."""
    may_be_column: bool


def _evaluate(formula: str, sizes: Mapping[str, Any]) -> Any:
    """As the library does. The sizes are symbolic under `torch.compile`, so it cannot be asked."""
    total, term, factor = 0, 0, 1
    for sign, word in re.findall(r"([-+*/]) *(\w+)", "+" + formula):
        value = int(word) if word.isdigit() else sizes.get(word, 0)  # Its operand was left out.
        if sign == "*":
            term *= value
        elif sign == "/":
            if value <= 0:
                raise InputError(f'"{formula}" divides by {value}')
            term = (term + value - 1) // value
        else:
            total, term, factor = total + factor * term, value, 1 if sign == "+" else -1
    return total + factor * term


class _Function:
    """Takes the inputs, then the type of each output that has a choice, and then the options by name."""

    def __init__(self, operation: Operation) -> None:
        self._name, self._batch, self.launch = operation.name, operation.batch, operation.for_torch()
        operands = [_Operand(*each) for each in operation.operands]
        self._parameters = dict(inspect.signature(self.launch).parameters)
        not_options = {"config", "stream", *(each.name for each in operands)}
        self._options = [name for name in self._parameters if name not in not_options]
        self._given = [each for each in operands if each.role in ("input", "in_place")]
        self._outputs = [each for each in operands if each.role == "output"]
        self._merging = {each.name for each in operands if each.extents[:-1] == [self._batch]}
        scratch = [each.name for each in operands if each.role == "scratch"]
        self._scratch = {name: operation.scratch_function(place) for place, name in enumerate(scratch)}
        self._type_names = {each.name: f"{each.name}_dtype" for each in self._outputs if len(each.types) > 1}
        self._require_expressible()
        self.signature = self._make_signature()
        parameters = self.signature.parameters.values()
        self._positional = [each.name for each in parameters if each.kind is not each.KEYWORD_ONLY]
        self._defaults = {each.name: each.default for each in parameters if each.default is not each.empty}

    def _require_expressible(self) -> None:
        name = self._name
        known = {*self._options, *(extent for each in self._given for extent in each.extents)}
        for each in self._given:
            # A compiled graph would not know that it changes.
            if each.role == "in_place" and each.is_optional:
                raise InputError(
                    f"{name}: an op cannot leave out {each.name}. Call it through tilewright.load."
                )
        for each in self._outputs:
            if each.is_optional or each.has_rule or not _DTYPES.get(each.types[0] if each.types else "f32"):
                raise InputError(
                    f"{name}: an op cannot allocate {each.name}. Call it through tilewright.load."
                )
            if unknown := set(re.findall(r"[A-Za-z]\w*", " ".join(each.extents))) - known:
                raise InputError(f"{name}: no input gives {min(unknown)} of {each.name}. Make it an option.")

    def _make_signature(self) -> Signature:
        by_place, by_name = Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY
        parameters = [
            self._parameters[each.name].replace(
                annotation=Tensor | None if each.is_optional else Tensor if each.role == "input" else Updated
            )
            for each in self._given
        ]
        parameters += [
            Parameter(name, by_place, default=_DTYPES[each.types[0]], annotation=torch.dtype)
            for each in self._outputs
            if (name := self._type_names.get(each.name))
        ]
        for option in (self._parameters[name] for name in self._options):
            parameters.append(
                option.replace(annotation=float | None if option.default is None else type(option.default))
            )
        parameters.append(Parameter("config", by_name, default=None, annotation=Config))
        count = len(self._outputs)
        result = GenericAlias(tuple, (Tensor,) * count) if count > 1 else Tensor if count else None
        return Signature(sorted(parameters, key=lambda each: each.kind), return_annotation=result)

    def _allocate(self, named: Mapping[str, Any]) -> dict[str, Tensor]:
        sizes = {name: named[name] for name in self._options}
        leading = None
        for name, _, extents, _, _, is_optional, has_rule, may_be_column in self._given:
            if has_rule or (is_optional and named[name] is None):
                continue
            if not isinstance(named[name], Tensor):
                raise InputError(f"{self._name}: {name} must be a tensor")
            shape = named[name].shape
            if named[name].dtype is _PAIRS:
                shape = (*shape[:-1], 2 * shape[-1])
            if may_be_column and len(shape) != 1:
                shape = (math.prod(shape),)
            elif name in self._merging and len(shape) not in (0, 2):
                leading = shape[:-1] if leading is None else leading
                shape = (math.prod(shape[:-1]), shape[-1])
            if len(shape) != len(extents):
                raise InputError(
                    f"{self._name}: {name} must be [{', '.join(extents)}], but its shape is {tuple(shape)}"
                )
            for extent, length in zip(extents, shape, strict=True):
                if extent.isidentifier():
                    sizes.setdefault(extent, length)
        first = next(named[each.name] for each in self._given if named[each.name] is not None)
        results: dict[str, Tensor] = {}
        for name, _, extents, types, like, *_ in self._outputs:
            shape = [sizes[each] if each in sizes else _evaluate(each, sizes) for each in extents]
            if leading is not None and name in self._merging:
                shape[:1] = leading
            if like:
                source = results[like] if like in results else named[like]
                if source is None:
                    raise InputError(f"{self._name}: {name} has the type of {like}, which was not given")
                dtype = source.dtype
            else:
                dtype = named[self._type_names[name]] if len(types) > 1 else _DTYPES[types[0]]
                if not isinstance(dtype, torch.dtype):
                    raise TypeError(f"{self._name} allocates {name}, and takes only its type: {name}_dtype")
            results[name] = first.new_empty(shape, dtype=dtype)
        return results

    def like(self, **named: Any) -> Any:
        return _as_result(self._allocate(named))

    def run(self, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> Any:
        named = {**self._defaults, **dict(zip(self._positional, arguments, strict=False)), **keywords}
        if (
            named.keys() != self.signature.parameters.keys()
            or len(arguments) > len(self._positional)
            or not keywords.keys().isdisjoint(self._positional[: len(arguments)])
        ):
            self.signature.bind(*arguments, **keywords)  # For its TypeError.
        outputs = self._allocate(named)
        given = {name: named[name] for name in self._options} | outputs
        for name, role, *_ in self._given:
            given[name] = as_rows(named[name]) if role == "input" and name in self._merging else named[name]
        if self._scratch:
            first = next(each for each in given.values() if isinstance(each, Tensor))
            given |= {
                name: first.new_empty(size(**given), dtype=torch.int8) for name, size in self._scratch.items()
            }
        self.launch(**given, config=named["config"])
        for name, role, *_ in self._given:
            if role == "in_place" and not named[name].is_inference():
                torch.autograd.graph.increment_version(named[name])
        return _as_result(outputs)


def _as_result(outputs: Mapping[str, Tensor]) -> Any:
    return tuple(outputs.values()) if len(outputs) > 1 else next(iter(outputs.values()), None)


def define(operation: Operation, name: str) -> Callable[..., Any]:
    """If it cannot be an op, the function says why, so that the others in its file still serve."""
    try:
        function = _Function(operation)
    except InputError as error:
        reason = str(error)

        def refuse(*_arguments: Any, **_keywords: Any) -> None:
            raise InputError(reason)

        return refuse

    def run(*arguments: Any, **keywords: Any) -> Any:
        return function.run(arguments, keywords)

    run.__name__ = run.__qualname__ = name
    run.__doc__ = function.launch.__doc__
    vars(run)["__signature__"] = function.signature
    return op(function.like)(run)


def load(file: str | os.PathLike[str]) -> SimpleNamespace:
    """The operations that a C++ source or a shared library exports, by name. They allocate their results."""
    digest, operations = load_operations(file)
    with _loading:
        if digest not in _loaded:
            # PyTorch cannot define an op again, and keeps graphs by its name, so other code gets another.
            _loaded[digest] = SimpleNamespace(
                **{each.name: define(each, f"{each.name}_{digest[:8]}") for each in operations}
            )
        return _loaded[digest]

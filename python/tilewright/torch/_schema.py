"""An op's schema, from the annotations of the function that runs it."""

import inspect
import json
import string
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypeAlias, get_args

import torch
from torch import Tensor

Config: TypeAlias = Mapping[str, int] | None
AddedTo: TypeAlias = Annotated[Tensor, "the op adds to it"]
Updated: TypeAlias = Annotated[Tensor, "the op changes it in a way of its own"]
BatchInt: TypeAlias = Annotated[int, "it varies with the batch, so a compiled graph is not tied to its value"]
HostIntegers: TypeAlias = Tensor | Sequence[int]

_TYPES: dict[object, str] = {
    Tensor: "Tensor",
    Tensor | None: "Tensor?",
    int: "int",
    BatchInt: "SymInt",
    Sequence[int]: "int[]",
    float: "float",
    float | None: "float?",
    bool: "bool",
    str: "str",
    torch.dtype: "ScalarType",
    None: "()",
}


class Schema:
    """Keyword-only parameters are the op's optional ones. An op takes no mapping, so `config` becomes two."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._signature = inspect.signature(function)
        self._parameters = [each for each in self._signature.parameters.values() if each.name != "config"]
        self._has_config = "config" in self._signature.parameters
        self.names = [each.name for each in self._parameters]
        self.required = sum(each.kind is not each.KEYWORD_ONLY for each in self._parameters)
        self._defaults = {
            each.name: each.default for each in self._parameters if each.default is not each.empty
        }

    def positions_of(self, *annotations: object) -> list[int]:
        return [i for i, each in enumerate(self._parameters) if each.annotation in annotations]

    def position_of(self, annotation: object) -> int | None:
        return next(iter(self.positions_of(annotation)), None)

    def text(self, host_integers: str) -> str:
        types = _TYPES | {HostIntegers: host_integers}
        words, aliases = [], iter(string.ascii_lowercase)
        for each in self._parameters:
            default = json.dumps(each.default) if isinstance(each.default, str) else each.default
            if isinstance(default, float):  # A schema cannot spell infinity, but this is that in 32 bits.
                default = max(-1e300, min(default, 1e300))
            kind = (
                f"Tensor({next(aliases)}!)"
                if each.annotation in (AddedTo, Updated)
                else types[each.annotation]
            )
            words.append(f"{kind} {each.name}")
            words[-1] += f"={default}" if each.kind is each.KEYWORD_ONLY else ""
        if self._has_config:
            words += ["str? knob_names=None", "int[]? knob_values=None"]
        result = self._signature.return_annotation
        returned = types.get(result) or f"({', '.join(types[each] for each in get_args(result))})"
        return f"({', '.join(words)}) -> {returned}"

    def for_op(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> list[Any]:
        """From a call of the function. `torch.compile` traces this."""
        rest = self.names[len(arguments) :]
        given = {**self._defaults, **keywords}
        known = [*rest, "config"] if self._has_config else rest
        wrong = [name for name in keywords if name not in known] + [
            name for name in rest if name not in given
        ]
        if wrong:
            raise TypeError(f"these arguments are unknown, repeated or missing: {', '.join(wrong)}")
        config = keywords.get("config")
        knobs = [] if config is None else [" ".join(config), list(config.values())]
        return [*arguments, *[given[name] for name in rest], *knobs]

    def for_function(self, arguments: Sequence[Any]) -> dict[str, Any]:
        """From a call of the op. The dispatcher leaves out the last ones if they have their defaults."""
        keywords = self._defaults | dict(zip(self.names, arguments, strict=False))
        if knobs := arguments[len(self.names) :]:
            keywords["config"] = dict(zip(knobs[0].split(), knobs[1], strict=True))
        return keywords

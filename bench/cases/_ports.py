"""What the corpus of ports shares: both sides of a case are tuned over the same configs."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from cases import _lessons
from harness.case import Case, Config, Operands, Setup, spell


def grid(**values: Sequence[int]) -> list[Config]:
    return [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())]


def twins(
    setup: Setup,
    name: str,
    size: str,
    configs: Sequence[Config],
    triton: Callable[[Config, Operands], Any],
    **fields: Any,
) -> Case:
    """`name` is the source's and then the operation's, as in "rows.softmax"."""
    source, operation = name.split(".")

    def launch(config: Config, o: Operands) -> None:
        triton(config, o)

    configs = configs[:1] if setup.rehearsal else configs
    return Case(
        title=f"{operation}, {size}",
        ours=getattr(_lessons.load(f"bench/ports/{source}.cpp"), operation),
        tuned_over=configs,
        peers={"Triton": {spell(each): functools.partial(launch, each) for each in configs}},
        **fields,
    )

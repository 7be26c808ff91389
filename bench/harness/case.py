"""What a module of cases/ is made of. README.md says how to write one."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch

from harness.checking import Expected
from tilewright_tuner.engine_files import read_version


class Operands(SimpleNamespace):
    """Made of our function's arguments, by name. What only a peer or the reference needs is set later."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.arguments = arguments


Outputs = Sequence[torch.Tensor]
Config = Mapping[str, int]
# It writes the case's `outputs` and returns None, or returns tensors that stand in for them.
Launcher = Callable[[Operands], "Outputs | torch.Tensor | None"]
Variants = Mapping[str, Launcher]


class Work(NamedTuple):
    bytes_moved: int  # The least that must be read and written. It also sets the number of operand sets.
    operations: float = 0
    element_bytes: int = 2  # Of what the tensor cores multiply.

    def floor(self) -> tuple[float, str]:
        """The least microseconds on an H100, and what sets them. It is computed, not measured."""
        launch = 1.7  # One that does nothing but wait for a load.
        peak = 1979e6 if self.element_bytes == 1 else 989e6  # The data sheet's dense rates.
        time, limit = max((self.bytes_moved / 3.0e6, "memory"), (self.operations / peak, "arithmetic"))
        return launch + time, limit


class Size(NamedTuple):
    """Of a matmul."""

    m: int
    n: int
    k: int
    layer: str = ""

    def __str__(self) -> str:
        return f"{self.layer}, {self.m} x {self.n} x {self.k}".removeprefix(", ")

    def work(self, element_bytes: int, out_bytes: int = 2) -> Work:
        m, n, k, _ = self
        return Work(element_bytes * (m + n) * k + out_bytes * m * n, 2 * m * n * k, element_bytes)


@dataclass(frozen=True)
class Setup:
    rehearsal: bool
    sglang_packages: tuple[Path, ...]
    sizes: tuple[Size, ...]  # Drawn or given, in place of a matmul's own.

    @property
    def sglang(self) -> dict[str, Path]:
        """Each release's package, by its name as a peer."""
        return {f"SGLang {read_version(package)}": package for package in self.sglang_packages}

    @property
    def device(self) -> str:
        return "cpu" if self.rehearsal else "cuda"

    @property
    def half(self) -> torch.dtype:
        """For what a Triton peer multiplies: its interpreter has no bf16 dot."""
        return torch.float16 if self.rehearsal else torch.bfloat16

    def empty(self, *shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

    def uniform(self, *shape: int, low: float, high: float) -> torch.Tensor:
        return self.empty(*shape, dtype=torch.float32).uniform_(low, high)

    def integers(self, values: Sequence[Any], dtype: torch.dtype = torch.int32) -> torch.Tensor:
        return torch.tensor(values, dtype=dtype, device=self.device)

    def normal(self, *shape: int, dtype: torch.dtype = torch.bfloat16, scale: float = 1) -> torch.Tensor:
        """Of any type, FP8 and integers too. Values past the range of an 8-bit type are clamped."""
        values = self.empty(*shape, dtype=dtype)
        if dtype.itemsize > 1:
            return values.normal_(0, scale)
        largest = (torch.finfo if dtype.is_floating_point else torch.iinfo)(dtype).max
        for part in values.view(-1).split(2**26):
            part.copy_(self.normal(len(part), scale=scale).clamp_(-largest, largest))
        return values

    def compiled(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`torch.compile` of a module's function, specialised on each shape. A rehearsal only traces it."""
        return _compile(function, "aot_eager" if self.rehearsal else "inductor")


@functools.cache
def _compile(function: Callable[..., Any], backend: str) -> Callable[..., Any]:
    torch._dynamo.config.recompile_limit = torch._dynamo.config.accumulated_recompile_limit
    # Inductor times several launch sizes. Its choice while other processes shared the GPU must not be kept.
    options = {"autotune_local_cache": False} if backend == "inductor" else None
    compiled: Callable[..., Any] = torch.compile(
        function, backend=backend, fullgraph=True, dynamic=False, options=options
    )
    return compiled


@dataclass(frozen=True, kw_only=True)
class Case:
    title: str
    work: Work
    size: Size | None = None
    groups: Sequence[str] = ()  # Further lines of the summary that it counts toward.

    make_operands: Callable[[], Operands]  # Called for each set that is rotated.
    outputs: Callable[[Operands], Outputs] = lambda o: [o.out]
    reference: Callable[[Operands], Expected]
    # Turns the outputs into what `reference` describes, where several results are right.
    judged: Callable[[Operands, Outputs], Outputs] = lambda o, outputs: outputs
    accumulates: bool = False  # Each launch adds what `reference` describes to `out`.

    ours: Callable[..., None]  # It is held to the target with no config, as a user calls it.
    tuned_over: Sequence[Config] = ()  # Unless there are these: then it is as fast as the best of them.
    # The first word of a peer's name is what --peers calls it. It is as fast as its best variant.
    peers: Mapping[str, Launcher | Variants] = field(default_factory=dict)
    # These two are timed only with --extras, and are no part of the case's ratio.
    configs: Sequence[Config] = ()
    extras: Mapping[str, Launcher] = field(default_factory=dict)


def calling(function: Callable[..., None], **options: Any) -> Launcher:
    """For one of our functions. `options` are added to the operands' arguments."""
    return lambda o: function(**o.arguments, **options)


def spell(config: Config) -> str:
    return " ".join(f"{knob}={value}" for knob, value in config.items())


class Comparison(NamedTuple):
    """How many times as fast `subject` is as the best of `rivals`, which are patterns as in a shell."""

    title: str
    rivals: Sequence[str]
    subject: str = "Ours"


class Target(NamedTuple):
    """For the ratios of the best peer's time to ours, or for those of a comparison."""

    geometric_mean: float
    lowest: float
    comparison: Comparison | None = None


AGAINST_SGLANG = Target(1.2, 0.95)
AGAINST_TORCH_COMPILE = Target(1.0, 1.0)


class Benchmark(NamedTuple):
    cases: Sequence[Case]
    target: Target | None = None
    comparisons: Sequence[Comparison] = ()  # Beside that with the best of all peers.

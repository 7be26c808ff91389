"""What a section of serving.py is made of.

To add one, write `serve/NAME.py` with a function `section`, and add NAME to `SECTIONS` in serving.py:

    @dataclass(frozen=True)
    class Operands:
        a: torch.Tensor
        b: torch.Tensor
        out: torch.Tensor

    def _case(setup: Setup, m: int, n: int) -> Case[Operands]:
        return Case(
            title=f"{m} x {n} x {n}",
            make_operands=lambda: Operands(setup.normal(m, n), setup.normal(n, n), setup.empty(m, n)),
            outputs=lambda o: [o.out],
            reference=lambda o: [within(o.a.float() @ o.b.float(), 2**-7)],
            ours=lambda o, config: tilewright.matmul(o.a, o.b, o.out, config=config),
            peers={"torch.compile": {"": lambda o: [setup.compiled(_product)(o.a, o.b)]}},
            bytes_moved=2 * (2 * m * n + n * n),
            operations=2 * m * n * n,
        )

    def section(setup: Setup) -> Section:
        sizes = [(3, 64)] if setup.rehearsal else [(1, 4096), (4096, 4096)]
        return Section([_case(setup, m, n) for m, n in sizes], AGAINST_TORCH_COMPILE)

- `section` is called in every process, so it must be quick and give the same cases each time. Allocate
  nothing in it, and load peers inside their launchers, through a `functools.cache`. Closures are fine.
- A launcher is captured in a CUDA graph, so it must not wait for the GPU. It is called once before that.
  It writes the operands' `outputs` and returns None, or returns a list of tensors that stand in for them.
  It must leave the inputs as they were, and give the same result each time.
- As many processes as there are cores each make one operand set at once, to compile with, so keep
  temporaries small. Sets may share a tensor that is far larger than the L2 cache.
- Try it with no GPU: `serving.py --rehearse --sections NAME --configs`. Tensors are then on the CPU, and
  Triton interprets, so choose tiny sizes.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch

from harness.checking import Expected
from harness.floor import OPERATIONS_PER_MICROSECOND_16_BIT

Operands = TypeVar("Operands")
Outputs = Sequence[torch.Tensor]
Config = Mapping[str, int]
Launcher = Callable[[Operands], Outputs | None]


@dataclass(frozen=True)
class Setup:
    rehearsal: bool
    sglang: tuple[Path | None, ...]  # Each is for `sglang_files.find_package`.

    @property
    def device(self) -> str:
        return "cpu" if self.rehearsal else "cuda"

    def empty(self, *shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)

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
class Case(Generic[Operands]):
    title: str
    make_operands: Callable[[], Operands]  # One set, of any type. Called for each set that is rotated.
    outputs: Callable[[Operands], Outputs]
    # The expected value and the tolerance of each element of each output.
    reference: Callable[[Operands], Expected]
    # Turns the outputs into what `reference` describes, where several results are right.
    judged: Callable[[Operands, Outputs], Outputs] = lambda operands, outputs: outputs
    # With None for the config, it runs as a user's call would. That is what is held to the target.
    ours: Callable[[Operands, Config | None], Outputs | None]
    configs: Sequence[Config] = ()  # Also timed, with --configs.
    # Each peer's variants, by name. Many are screened, and the best of them timed in full.
    peers: Mapping[str, Mapping[str, Launcher[Operands]]]
    bytes_moved: int  # The least that must be read and written. It also sets the number of operand sets.
    operations: float = 0
    operations_per_microsecond: float = OPERATIONS_PER_MICROSECOND_16_BIT


@dataclass(frozen=True)
class Target:
    """For the ratios of the best peer's time to ours."""

    geometric_mean: float
    lowest: float


AGAINST_SGLANG = Target(1.2, 0.95)
AGAINST_TORCH_COMPILE = Target(1.0, 1.0)


@dataclass(frozen=True)
class Section:
    cases: Sequence[Case[Any]]
    target: Target

"""Notes what a host function launches, and compiles that in other processes, into Triton's disk cache."""

import functools
import gc
import io
import multiprocessing
import os
import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
import triton

from tilewright_tuner.protocol import Rejected


@dataclass(frozen=True)
class Launch:
    name: str  # Of the kernel, among its module's globals.
    kernel: Any
    grid: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    def __call__(self) -> None:
        self.kernel[self.grid](*self.arguments, **self.keywords)


@dataclass(frozen=True)
class _Recorder:
    name: str
    kernel: Any
    launches: list[Launch]

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        return lambda *arguments, **keywords: self.launches.append(
            Launch(self.name, self.kernel, grid, arguments, keywords)
        )


@functools.cache
def _kernels_of(module: ModuleType) -> dict[str, Any]:
    kinds = ("JITFunction", "InterpretedFunction")
    return {name: value for name, value in vars(module).items() if type(value).__name__ in kinds}


def record_launches(module: ModuleType, host_function: Callable[[], None]) -> list[Launch]:
    """Runs `host_function` with the module's kernels put out of action."""
    launches: list[Launch] = []
    kernels = _kernels_of(module)
    vars(module).update({name: _Recorder(name, kernel, launches) for name, kernel in kernels.items()})
    try:
        host_function()
    finally:
        vars(module).update(kernels)
    if not launches:
        raise LookupError(f"the host function launched none of the Triton kernels in {module.__file__}")
    return launches


class Compilers:
    """Forked, so that they start at once with the engine loaded. They never touch the GPU."""

    def __init__(self, module: ModuleType, count: int) -> None:
        self.variants: set[str] = set()
        self._pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start, (module,))
        self._pool.submit(int).result()  # Forks them all now, before there are tensors for them to inherit.

    def compile(self, launches: Sequence[Launch], target: Any) -> Future[None]:
        job = io.BytesIO()
        _WithoutData(job).dump([(each.name, each.arguments, each.keywords) for each in launches])
        outcome: Future[None] = Future()

        def finish(done: Future[list[str] | str]) -> None:
            if done.exception() is not None:
                outcome.set_exception(RuntimeError(f"a compiler process was lost: {done.exception()}"))
            elif isinstance(result := done.result(), str):
                outcome.set_exception(Rejected("failed_to_compile", result))
            else:
                self.variants.update(result)
                outcome.set_result(None)

        self._pool.submit(_compile, job.getvalue(), target).add_done_callback(finish)
        return outcome


class _WithoutData(pickle.Pickler):
    """A variant depends on a tensor's type and alignment, and ours are all aligned."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            return _placeholder, (tuple(value.shape), value.stride(), value.dtype)
        return NotImplemented


def _placeholder(shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device="meta")


_kernels_to_compile: dict[str, Any] = {}


def _start(module: ModuleType) -> None:
    gc.freeze()  # Whatever is inherited belongs to the worker.
    os.nice(5)  # Below the process that times.
    _kernels_to_compile.update(_kernels_of(module))


def use_no_device(target: Any) -> None:
    """Lets Triton compile for `target`, and nothing else."""
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: target, get_current_device=lambda: 0, get_current_stream=lambda _: 0
        )
    )


def _compile(job: bytes, target: Any) -> list[str] | str:
    """The variants' hashes, or the compiler's message."""
    use_no_device(target)
    launches = pickle.loads(job)
    try:
        return [
            _kernels_to_compile[name].warmup(*arguments, grid=(1,), **keywords).hash
            for name, arguments, keywords in launches
        ]
    except OSError:
        raise  # A full disk is no config's fault.
    except Exception as error:
        return f"{type(error).__name__}: {str(error)[-1500:]}"

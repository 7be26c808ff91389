"""Compiles, checks and times a subject's candidates on one device. The CPU runs Triton's interpreter."""

import contextlib
import functools
from collections.abc import Sequence
from concurrent.futures import Future
from typing import ClassVar

import torch
import triton

from tilewright_tuner import timing
from tilewright_tuner.launches import Compilers, Launch, record_launches
from tilewright_tuner.problem import Problem, Weights
from tilewright_tuner.protocol import Rejected
from tilewright_tuner.space import Config
from tilewright_tuner.subject import Subject, Tensors


class TritonBench:
    """Times are the microseconds of one launch."""

    # They outlive a shape, since forking is best done before the GPU is in use.
    _compilers_by_file: ClassVar[dict[str | None, Compilers]] = {}

    def __init__(self, subject: Subject, device: str, threads: int) -> None:
        self._subject = subject
        self._is_on_gpu = device != "cpu"
        self._device = torch.device("cpu")
        self._compilers = None
        if self._is_on_gpu:
            if (file := subject.module.__file__) not in self._compilers_by_file:
                self._compilers_by_file[file] = Compilers(subject.module, threads)
            self._compilers = self._compilers_by_file[file]
            self._use_gpu(int(device.partition(":")[2]))
        torch.manual_seed(0)
        self._problems: dict[int, Problem] = {}
        self._weights: Weights | None = None

    @property
    def compiles(self) -> int:
        return len(self._compilers.variants) if self._compilers else 0

    def try_one_config(self) -> None:
        """If Triton cannot run here at all, that must stop the search and not count against each config."""
        with contextlib.suppress(Rejected):
            self.load(1)
            self.verify(1, self._subject.likely_configs(1)[0])

    def load(self, m: int) -> None:
        if self._is_on_gpu and torch.cuda.memory_allocated() > self._memory_kept:
            self._problems.clear()
        problem = self._problem(m)
        _ = problem.sets, problem.reference

    def compile(self, m: int, config: Config) -> Future[None]:
        if self._compilers:
            return self._compilers.compile(self._record(self._problem(m).operands, config), self._target)
        nothing_to_do: Future[None] = Future()
        nothing_to_do.set_result(None)
        return nothing_to_do

    def verify(self, m: int, config: Config) -> None:
        problem = self._problem(m)
        problem.poison_outputs()
        try:
            self._subject.launch(problem.operands, config)
        except triton.runtime.errors.OutOfResources as error:
            raise Rejected("too_large", str(error)) from error
        if mistake := problem.find_mistake():
            if problem.damaged_input():
                self._problems.clear()
                self._weights = None
            raise Rejected("wrong_output", mistake)

    def screen(self, m: int, config: Config, hopeless: float) -> float:
        sets = self._problem(m).sets
        if not self._is_on_gpu:
            return self.time(m, config)
        # Half the sets are still more than the cache holds.
        return timing.screen(self._launches(sets[: max(2, (len(sets) + 1) // 2)], config), hopeless)

    def time(self, m: int, config: Config) -> float:
        launches = self._launches(self._problem(m).sets, config)
        if not self._is_on_gpu:
            return timing.time_on_host(launches[0])
        launches[0]()  # A worker that has just started has yet to load the kernel.
        return timing.time_once(launches)

    def _use_gpu(self, index: int) -> None:
        self._device = torch.device("cuda", index)
        torch.cuda.set_device(index)
        timing.use_capturable_stream()
        torch.set_float32_matmul_precision("highest")
        self._memory_kept = torch.cuda.get_device_properties(index).total_memory // 2
        self._target = triton.runtime.driver.active.get_current_target()

    def _problem(self, m: int) -> Problem:
        if m not in self._problems:
            self._weights = self._weights or Weights(self._subject, self._device)
            self._problems[m] = Problem(self._subject, self._weights, m, self._device)
        return self._problems[m]

    def _record(self, operands: Tensors, config: Config) -> list[Launch]:
        return record_launches(self._subject.module, lambda: self._subject.launch(operands, config))

    def _launches(self, sets: Sequence[Tensors], config: Config) -> list[timing.Work]:
        """The Triton kernels alone, so that whatever else the host function does stays out of the graph."""
        return [functools.partial(_run_all, self._record(operands, config)) for operands in sets]


def _run_all(launches: Sequence[Launch]) -> None:
    for launch in launches:
        launch()

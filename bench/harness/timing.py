"""Times kernels as a server runs them: replayed from a CUDA graph, with the weights coming from memory."""

import functools
import itertools
import math
import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch

from tilewright_tuner.timing import capture

Operands = TypeVar("Operands")


@dataclass(frozen=True)
class Method:
    min_launches: int
    warm_up_replays: int
    timed_replays: int


FULL = Method(min_launches=12, warm_up_replays=2, timed_replays=5)
SCREENING = Method(min_launches=4, warm_up_replays=1, timed_replays=2)


class Recording:
    """A graph of launches that goes through the operand sets a whole number of times."""

    def __init__(self, launch: Callable[[Operands], None], sets: Sequence[Operands], method: Method) -> None:
        # Compiling, loading and allocating workspaces must all happen before the capture.
        for operands in sets:
            launch(operands)
        self.passes = math.ceil(method.min_launches / len(sets))
        self.launches = self.passes * len(sets)
        self._graph = capture(functools.partial(launch, operands) for operands in list(sets) * self.passes)

    def replay(self) -> None:
        self._graph.replay()


def time_interleaved(recordings: Sequence[Recording], method: Method) -> list[float]:
    """The median microseconds of one launch, for each recording.

    Clocks sag under load, so the recordings take turns, in a new order each round. Nothing waits for the GPU
    until the end, which keeps the host's launch latency out of the timed spans.
    """
    for _ in range(method.warm_up_replays):
        for recording in recordings:
            recording.replay()

    shuffler = random.Random(0)
    turns = [
        index
        for _ in range(method.timed_replays)
        for index in shuffler.sample(range(len(recordings)), len(recordings))
    ]
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(len(turns) + 1)]
    marks[0].record()
    for index, end in zip(turns, marks[1:], strict=True):
        recordings[index].replay()
        end.record()
    marks[-1].synchronize()

    samples: list[list[float]] = [[] for _ in recordings]
    for index, (start, end) in zip(turns, itertools.pairwise(marks), strict=True):
        samples[index].append(1000 * start.elapsed_time(end) / recordings[index].launches)
    return [statistics.median(values) for values in samples]

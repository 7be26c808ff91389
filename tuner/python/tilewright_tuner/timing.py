"""How long one launch takes, in microseconds, by the method that our own kernels are timed with."""

import gc
import math
import time
from collections.abc import Callable, Iterable, Sequence

import torch

Work = Callable[[], object]

# Three times an H100's L2 cache, so an operand has left the cache before it is used again.
ROTATED_BYTES = 150_000_000
MIN_OPERAND_SETS = 2
_MAX_OPERAND_SETS = 100
_CAREFUL_LAUNCHES = 12
_AGREEMENT = 1.03
_MOST_SCREENING_REPLAYS = 5


def operand_set_count(bytes_per_set: int) -> int:
    return min(max(math.ceil(ROTATED_BYTES / bytes_per_set), MIN_OPERAND_SETS), _MAX_OPERAND_SETS)


def use_capturable_stream() -> None:
    """Makes a new stream current, because the default one cannot be captured."""
    torch.cuda.set_stream(torch.cuda.Stream())


def capture(launches: Iterable[Work]) -> torch.cuda.CUDAGraph:
    """Compiling, loading and allocating workspaces must all have happened before."""
    graph = torch.cuda.CUDAGraph()
    # Not `torch.cuda.graph`, which empties the allocator's cache on every capture.
    graph.capture_begin()
    # The collector could destroy an earlier graph, which would spoil the capture.
    gc.disable()
    try:
        for launch in launches:
            launch()
    finally:
        try:
            graph.capture_end()
        finally:
            gc.enable()
    return graph


def screen(launches: Sequence[Work], hopeless: float) -> float:
    """The best of a few replays, stopping when two agree. `launches` has one for each set of operands."""
    graph = capture(launches)
    times = [_replay(graph) / len(launches)]
    while len(times) < _MOST_SCREENING_REPLAYS and times[0] <= 2 * hopeless:
        times = sorted([*times, _replay(graph) / len(launches)])
        if times[1] <= _AGREEMENT * times[0]:
            break
    return times[0]


def time_once(launches: Sequence[Work]) -> float:
    """Warm, and through all the sets."""
    repeated = list(launches) * math.ceil(_CAREFUL_LAUNCHES / len(launches))
    graph = capture(repeated)
    graph.replay()
    return _replay(graph) / len(repeated)


def time_on_host(launch: Work) -> float:
    start = time.perf_counter()
    launch()
    return (time.perf_counter() - start) * 1e6


def _replay(graph: torch.cuda.CUDAGraph) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # Keeps the device busy while the timed replay is submitted, so that the host's delay is not counted.
    graph.replay()
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return 1000 * float(start.elapsed_time(end))

"""The time of a step, and each kernel's part in it."""

import collections
import itertools
import statistics
import time
from collections.abc import Callable

import torch

Step = Callable[[], object]
WARM_UP, TIMED = 3, 20
_NAME_WIDTH = 60


def on_device(step: Step, device: str) -> float:
    """The median microseconds. Nothing waits until the end, so the host runs ahead if it can."""
    if device == "cpu":
        return on_host(step, device)
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(WARM_UP + TIMED)]
    for mark in marks:
        step()
        mark.record()
    marks[-1].synchronize()
    spans = itertools.pairwise(marks[WARM_UP - 1 :])
    return float(statistics.median(1000 * start.elapsed_time(end) for start, end in spans))


def on_host(step: Step, device: str) -> float:
    """The same for a caller who waits for each step, as one who samples a token does."""
    times = []
    warm_up, timed = (0, 1) if device == "cpu" else (WARM_UP, TIMED)  # Triton's interpreter is slow.
    for _ in range(warm_up + timed):
        start = time.perf_counter()
        step()
        getattr(torch, device).synchronize()
        times.append(1e6 * (time.perf_counter() - start))
    return statistics.median(times[warm_up:])


def breakdown(launches: list[tuple[str, float, float]]) -> list[str]:
    """Of kernels' names, starts and ends. A row is a kernel between the same two neighbours.

    Dependent launches overlap, so what one adds to the step is the time from the end before to its own.
    """
    launches = sorted(launches, key=lambda each: each[2])
    names = ["", *(name for name, _, _ in launches), ""]
    places = collections.defaultdict(list)
    for i, (_, start, end) in enumerate(launches):
        places[tuple(names[i : i + 3])].append((end - (launches[i - 1][2] if i else start), end - start))
    lines = ["| Kernel | Launches | Each adds, us | Each lasts, us | In all, us |", "|---|--:|--:|--:|--:|"]
    for (_, name, _), times in places.items():
        added, lasted = zip(*times, strict=True)
        means = f"{statistics.mean(added):.1f} | {statistics.mean(lasted):.1f}"
        lines.append(f"| {name[:_NAME_WIDTH]} | {len(times)} | {means} | {sum(added):.0f} |")
    return lines


def profiled(step: Step, device: str) -> list[str]:
    """A rehearsal lists PyTorch's operators."""
    activity, kind = (
        getattr(each, device.upper()) for each in (torch.profiler.ProfilerActivity, torch.autograd.DeviceType)
    )
    with torch.profiler.profile(activities=[activity]) as profile:
        step()
        getattr(torch, device).synchronize()
    events = (each for each in profile.events() if each.device_type == kind)
    return breakdown([(each.name, each.time_range.start, each.time_range.end) for each in events])

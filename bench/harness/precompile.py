"""Fills the peers' disk caches from many processes, since each peer compiles one kernel at a time."""

import contextlib
from collections.abc import Callable, Sequence

from harness.isolation import worker_context

Job = Callable[[], None]


def precompile(jobs: Sequence[Job], processes: int, seconds: float = 600) -> None:
    """Runs the picklable `jobs`, for at most `seconds`. All workers have left the GPU when this returns.

    Failures are dropped: the contest meets them again, and reports them against their case.
    """
    if processes < 2 or not jobs:
        return
    with worker_context().Pool(min(processes, len(jobs))) as pool:
        pool.map_async(_attempt, jobs, chunksize=1).wait(seconds)


def _attempt(job: Job) -> None:
    with contextlib.suppress(Exception):
        job()

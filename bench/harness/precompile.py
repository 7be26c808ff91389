"""Fills the peers' disk caches from many processes, since each peer compiles one kernel at a time."""

import contextlib
import multiprocessing
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor

Job = Callable[[], None]


def precompile(jobs: Sequence[Job], processes: int) -> None:
    """Runs the picklable `jobs`. All workers have left the GPU when this returns.

    Failures are dropped: the contest meets them again, and reports them against their case.
    """
    if processes < 2 or not jobs:
        return
    # A process that has used CUDA cannot fork, and a fresh one for each worker would import torch again.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch"])
    with ProcessPoolExecutor(min(processes, len(jobs)), mp_context=context) as pool:
        for job in jobs:
            pool.submit(_attempt, job)


def _attempt(job: Job) -> None:
    with contextlib.suppress(Exception):
        job()

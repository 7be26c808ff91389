"""Fills the peers' disk caches from many processes, since each peer compiles one kernel at a time."""

import contextlib
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection

import torch

from harness.isolation import worker_context

Job = Callable[[], None]


def precompile(jobs: Sequence[Job], processes: int, seconds: float = 600, patience: float = 600) -> int:
    """Runs the picklable `jobs` in order, for at most `seconds`, and returns how many were never started.

    Failures are dropped: the contest meets them again, and reports them against their case. A worker that
    faults, or spends `patience` seconds on a job, is replaced. All have left the GPU when this returns.
    """
    if processes < 2 or not jobs:
        return 0
    waiting, deadline = deque(jobs), time.monotonic() + seconds
    with ThreadPoolExecutor(processes) as threads:
        for feeder in [threads.submit(_feed, waiting, deadline, patience) for _ in jobs[:processes]]:
            feeder.result()
    return len(waiting)


def _feed(waiting: deque[Job], deadline: float, patience: float) -> None:
    context = worker_context()
    while waiting and time.monotonic() < deadline:
        ours, theirs = context.Pipe()
        process = context.Process(target=_work, args=(theirs,), daemon=True)
        process.start()
        theirs.close()
        try:
            # IndexError: no job is left. The others: the worker died.
            with contextlib.suppress(IndexError, EOFError, ConnectionError):
                while (left := deadline - time.monotonic()) > 0:
                    ours.send(waiting.popleft())
                    if not ours.poll(min(patience, left)):
                        break
                    ours.recv()
        finally:
            process.kill()
            process.join()


def _work(parent: Connection) -> None:
    while True:
        with contextlib.suppress(Exception):
            parent.recv()()
        if torch.cuda.is_initialized():
            # After a fault this ends the worker, which would otherwise fail every job that is left.
            torch.cuda.synchronize()
        parent.send(None)

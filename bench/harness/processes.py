"""Work in other processes: compiling on all cores, and timing where a fault on the GPU spoils only one."""

import contextlib
import multiprocessing
import textwrap
import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

Job = Callable[[Callable[[Any], None]], Any]  # Picklable. It is given a function that reports its progress.


class WorkerError(Exception):
    pass


def describe(error: Exception) -> str:
    """The start of the message; peers append pages of advice and stack frames."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {textwrap.shorten(first_line, 300)}"


class Worker:
    """One process serves job after job, since starting one takes seconds. A failure replaces it."""

    def __init__(self, patience: float, deadline: float) -> None:
        self._patience, self._deadline = patience, deadline
        self._process: BaseProcess | None = None
        self.progress: Any = None  # What the latest job reported last.

    def is_out_of_time(self) -> bool:
        return time.monotonic() >= self._deadline

    def run(self, job: Job) -> Any:
        """Raises WorkerError if it raises, dies, is silent for `patience` seconds or meets the deadline."""
        self.progress = None
        process = self._process = self._process or self._start()
        try:
            self._pipe.send(job)
            while self._pipe.poll(min(self._patience, self._deadline - time.monotonic())):
                kind, value = self._pipe.recv()
                if kind == "result":
                    return value
                if kind == "error":
                    break
                self.progress = value
            else:
                value = f"no progress for {self._patience:g} s"
        except (EOFError, ConnectionError):
            process.join(self._patience)
            value = f"the process ended with status {process.exitcode}"
        self.close()
        raise WorkerError(value)

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._process = None

    def _start(self) -> BaseProcess:
        # A process that has used CUDA cannot fork, and a fresh one for each worker would import torch again.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["torch", "triton"])
        self._pipe, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,), daemon=True)
        with theirs:
            process.start()
        return process


def _serve(parent: Connection) -> None:
    try:
        while True:
            job = parent.recv()
            parent.send(("result", job(lambda progress: parent.send(("progress", progress)))))
    except Exception as error:
        traceback.print_exc()
        parent.send(("error", describe(error)))


def precompile(jobs: Sequence[Job], processes: int, seconds: float, patience: float) -> int:
    """Runs the `jobs` in order, for at most `seconds`, and returns how many were never started.

    Failures are dropped: the contest meets them again, and reports them against their case. All workers have
    left the GPU when this returns.
    """
    if processes < 2:
        return 0
    waiting, deadline = deque(jobs), time.monotonic() + seconds

    def feed() -> None:
        with contextlib.closing(Worker(patience, deadline)) as worker:
            while waiting and not worker.is_out_of_time():
                with contextlib.suppress(WorkerError, IndexError):  # Another thread may take the last job.
                    worker.run(waiting.popleft())

    with ThreadPoolExecutor(processes) as threads:
        for feeder in [threads.submit(feed) for _ in range(processes)]:
            feeder.result()
    return len(waiting)

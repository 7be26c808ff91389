"""Work in other processes: compiling on all cores, and timing where a fault on the GPU spoils only one."""

import contextlib
import multiprocessing
import textwrap
import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from multiprocessing.context import ForkServerContext
from typing import Any

import torch

Job = Callable[[], None]
Send = Callable[[Any], None]


class WorkerError(Exception):
    pass


def describe(error: Exception) -> str:
    """The start of the message; peers append pages of advice and stack frames."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {textwrap.shorten(first_line, 300)}"


def _context() -> ForkServerContext:
    # A process that has used CUDA cannot fork, and a fresh one for each worker would import torch again.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "triton"])
    return context


def messages_from(work: Callable[[Send], None], patience: float) -> Generator[Any, None, None]:
    """Yields what the picklable `work` sends, which must not be None.

    Raises WorkerError if it raises, dies, or sends nothing for `patience` seconds.
    """
    context = _context()
    reader, writer = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(work, writer))
    process.start()
    writer.close()
    try:
        while reader.poll(patience):
            message = reader.recv()
            if message is None:
                return
            if isinstance(message, WorkerError):
                raise message
            yield message
        raise WorkerError(f"no progress for {patience:g} s")
    except EOFError:
        process.join(patience)
        raise WorkerError(f"the process ended with status {process.exitcode}") from None
    finally:
        process.kill()
        process.join()


def _serve(work: Callable[[Send], None], writer: Connection) -> None:
    try:
        work(writer.send)
        writer.send(None)
    except Exception as error:
        traceback.print_exc()
        writer.send(WorkerError(describe(error)))


def precompile(jobs: Sequence[Job], processes: int, seconds: float, patience: float) -> int:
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
    context = _context()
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

"""Runs work in a process of its own, since a fault on the GPU spoils a process for good."""

import multiprocessing
import traceback
from collections.abc import Callable, Generator
from multiprocessing.connection import Connection
from multiprocessing.context import ForkServerContext
from typing import Any

from harness.outcome import describe

Send = Callable[[Any], None]


class WorkerError(Exception):
    pass


def worker_context() -> ForkServerContext:
    # A process that has used CUDA cannot fork, and a fresh one for each worker would import torch again.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "triton"])
    return context


def messages_from(work: Callable[[Send], None], patience: float) -> Generator[Any, None, None]:
    """Yields what the picklable `work` sends, which must not be None.

    Raises WorkerError if it raises, dies, or sends nothing for `patience` seconds.
    """
    context = worker_context()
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

"""Answers the `tilewright` command on descriptor 3. tuner/workers/README.md describes the messages."""

import importlib
import json
import os
import queue
import resource
import signal
import socket
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from tilewright_tuner import space
from tilewright_tuner.engine import Engine, triton_version
from tilewright_tuner.protocol import Message, Rejected

if TYPE_CHECKING:  # It needs PyTorch and Triton, which some requests do without.
    from tilewright_tuner.bench import TritonBench

DESCRIPTOR = 3
PROTOCOL = 1


class Server:
    def __init__(self, subjects: object) -> None:
        self._subjects = subjects
        self._socket = socket.socket(fileno=DESCRIPTOR)
        self._socket.set_inheritable(False)
        # A compiler process that held on to it would keep the tuner from noticing this one's death.
        os.register_at_fork(after_in_child=lambda: os.dup2(sys.stderr.fileno(), DESCRIPTOR))
        self._sending = threading.Lock()
        self._requests: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._bench: TritonBench

    def run(self) -> NoReturn:
        threading.Thread(target=self._read, daemon=True).start()
        while True:
            request = self._requests.get()
            self._answer(request, getattr(self, f"_on_{request['action']}"), request)

    def _read(self) -> None:
        """A thread of its own, so that the tuner's end is noticed even while a kernel hangs."""
        try:
            for line in self._socket.makefile("rb"):
                self._requests.put(json.loads(line))
        finally:
            if os.getpgrp() == os.getpid():
                os.killpg(0, signal.SIGKILL)
            os._exit(0)

    def _send(self, message: Message) -> None:
        with self._sending:
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def _answer(self, request: Message, work: Callable[[Any], Message | None], argument: object) -> None:
        try:
            reply = work(argument)
        except Rejected as fault:
            reply = {"reason": fault.reason, "message": str(fault)}
        except Exception as error:
            reply = {"error": _explain(error)}
        if reply is not None:
            compiles = self._bench.compiles if hasattr(self, "_bench") else 0
            self._send({"id": request.get("id", 0), "compiles": compiles, "microseconds": 0} | reply)

    def _subjects_for(self, request: Message) -> Any:
        if request["device"] == "cpu":
            os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it as it is imported.
        return self._subjects or importlib.import_module("tilewright_tuner.subjects")

    def _on_locate(self, request: Message) -> Message:
        engine = Engine(request["engine"])
        try:
            in_use = engine.find_config_file(request["file"])
            return {"folder": str(engine.config_folder(request["file"])), "in_use": str(in_use or "")}
        except LookupError as no_loader:
            return {"unread": str(no_loader)}

    def _on_describe(self, request: Message) -> Message:
        engine = Engine(request["engine"])
        subject = self._subjects_for(request).make_space(engine, request["kernel"], request["parameters"])
        shipped = engine.find_config_file(request["file"])
        return {
            "release": f"{engine} with Triton {triton_version()}",
            "shipped": str(shipped or ""),
            "spaces": space.describe(subject, request["batch_sizes"], shipped),
        }

    def _on_spread(self, request: Message) -> Message:
        importlib.import_module("tilewright_tuner.cluster").spread(request, self._send)
        return {}

    def _on_open(self, request: Message) -> Message:
        if request["protocol"] != PROTOCOL:
            raise ValueError("the tuner and its worker are of different releases")
        engine = Engine(request["engine"], may_import=request["device"] != "cpu")
        self._bench = self._subjects_for(request).make_bench(
            engine, request["kernel"], request["parameters"], request["device"], request["threads"]
        )
        return {}

    def _on_load(self, request: Message) -> Message:
        self._bench.load(request["M"])
        return {}

    def _on_compile(self, request: Message) -> None:
        self._bench.compile(request["M"], request["config"]).add_done_callback(
            lambda done: self._answer(request, lambda future: future.result() or {}, done)
        )

    def _on_verify(self, request: Message) -> Message:
        self._bench.verify(request["M"], request["config"])
        return {}

    def _on_screen(self, request: Message) -> Message:
        self._on_verify(request)
        hopeless = request.get("hopeless_microseconds", float("inf"))
        return {"microseconds": self._bench.screen(request["M"], request["config"], hopeless)}

    def _on_time(self, request: Message) -> Message:
        return {"microseconds": self._bench.time(request["M"], request["config"])}


def _explain(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        return f"{sys.executable}: {error}. Install it, or set TILEWRIGHT_PYTHON to a Python that has it."
    is_ours = type(error) in (LookupError, ValueError, ConnectionError)
    return str(error) if is_ours else f"{type(error).__name__}: {error}"


def serve(subjects: object = None) -> NoReturn:
    """`subjects` stands in for the module of that name."""
    # Candidates are expected to crash now and then, and a core file would take gigabytes.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    Server(subjects).run()

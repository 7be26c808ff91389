"""Spreads shapes over a Ray cluster. Devices of one name share the work out, and each name does all of it."""

import hashlib
import json
import math
import sys
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tilewright_tuner import node
from tilewright_tuner.protocol import Message

_ATTEMPTS = 3
# Any other may have come of a short limit, a kill or a lack of memory, so a resumed run tries again.
_FINAL_REASONS = ("too_large", "wrong_output")
_SECONDS_TO_START = 120  # Ray keeps a worker waiting for as long as another job has its GPU.


@dataclass
class _Share:
    words: list[str]
    device_name: str
    stored: list[Message]  # Each is a `folder` here, and the `paths` in it of the files to be beaten.
    attempts: int = 0


@dataclass
class _Worker:
    node_id: str
    place: int
    places: int
    actor: Any
    label: str
    device_name: str = ""  # Empty until it has started.
    share: _Share | None = None
    created: float = field(default_factory=time.monotonic)


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


class _Spread:
    def __init__(self, request: Message, report: Callable[[Message], None]) -> None:
        self._request, self._report = request, report
        self._on_cpu = request["device"] == "cpu"
        self._began = time.monotonic()
        self._busy: dict[Any, _Worker] = {}  # By the answer that is awaited.
        self._idle: list[_Worker] = []
        self._waiting: dict[str, deque[_Share]] = {}
        self._worker_counts: Counter[str] = Counter()

    def run(self) -> None:
        for each in ray.nodes():
            resources = each["Resources"] if each["Alive"] else {}
            places = int(resources.get("CPU", 0) > 0) if self._on_cpu else int(resources.get("GPU", 0))
            for place in range(places):
                self._start(each["NodeID"], place, places)
        if not self._busy:
            raise LookupError("the cluster has no GPU. Give --device cpu to tune for its nodes' CPUs.")
        while self._busy:
            self._await_answer()
        if not self._idle:
            raise LookupError("no worker could be started on the cluster")

        self._divide()
        while any(self._waiting.values()) or any(worker.share for worker in self._busy.values()):
            self._hand_out()
            if not self._busy:
                break
            self._await_answer()
        for shares in self._waiting.values():
            for share in shares:
                self._fail(share, "no worker with that device is left")

    def _start(self, node_id: str, place: int, places: int) -> None:
        options = {
            "num_cpus": int(self._on_cpu),
            "num_gpus": int(not self._on_cpu),
            "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False),
        }
        actor_class = ray.remote(node.NodeWorker).options(**options)
        actor = actor_class.remote(self._request["program"], self._on_cpu, place, places)
        self._busy[actor.introduce.remote()] = _Worker(node_id, place, places, actor, f"node {node_id[:8]}")

    def _divide(self) -> None:
        """With fewer shapes than workers, they share out the batch sizes too."""
        shapes = self._request["shapes"]
        self._worker_counts.update(worker.device_name for worker in self._idle)
        for name, count in self._worker_counts.items():
            _say(f"{count} {'worker' if count == 1 else 'workers'} with {name}")
            parts = min(self._request["batch_size_count"], math.ceil(count / len(shapes)))
            self._waiting[name] = deque()
            for words, stored in zip(shapes, self._request["stored"], strict=True):
                for i in range(parts):
                    self._resume_or_queue(_Share([*words, f"--shard={i}/{parts}"], name, stored))

    def _resume_or_queue(self, share: _Share) -> None:
        try:
            answer = json.loads(self._receipt(share).read_bytes())
        except (FileNotFoundError, ValueError):
            answer = None
        if answer and all(each["reason"] in _FINAL_REASONS for each in answer["result"]["rejections"]):
            self._report(answer | {"resumed": True})
        else:
            self._waiting[share.device_name].append(share)

    def _receipt(self, share: _Share) -> Path:
        """Where the command keeps a share once it has saved it, to go on from there."""
        identity = json.dumps([share.words, share.device_name, self._request["space"]])
        return Path(self._request["folder"], hashlib.sha256(identity.encode()).hexdigest()[:32])

    def _hand_out(self) -> None:
        for worker in list(self._idle):
            if not (shares := self._waiting.get(worker.device_name)):
                continue
            limits = [f"--timeout={self._request['timeout']}"] if self._request["timeout"] else []
            if (seconds := self._request["budget"]) is not None:
                turns = math.ceil(len(shares) / self._worker_counts[worker.device_name])
                limits.append(f"--budget={max(0, seconds - (time.monotonic() - self._began)) / turns}")
            self._idle.remove(worker)
            worker.share = share = shares.popleft()
            share.attempts += 1
            stored = [
                {path: Path(each["folder"], path).read_bytes() for path in each["paths"]}
                for each in share.stored
            ]
            answer = worker.actor.tune.remote([*share.words, *limits], self._request["space"], stored)
            self._busy[answer] = worker
            _say(f"{worker.label}: tuning {' '.join(share.words)}")

    def _await_answer(self) -> None:
        ready, _ = ray.wait(list(self._busy), timeout=1)
        for answer in ready:
            worker = self._busy.pop(answer)
            try:
                self._take(worker, ray.get(answer))
            except ray.exceptions.RayError as error:
                self._lose(worker, str(getattr(error, "cause", None) or error).strip().partition("\n")[0])
        for answer, worker in list(self._busy.items()):
            if not worker.device_name and time.monotonic() - worker.created > _SECONDS_TO_START:
                self._lose(self._busy.pop(answer), f"it did not start in {_SECONDS_TO_START} s")

    def _take(self, worker: _Worker, answer: Message) -> None:
        share, worker.share = worker.share, None
        if share is None:
            worker.device_name, worker.label = answer["device_name"], answer["label"]
            if answer["version"] != self._request["version"]:
                self._lose(worker, f"it has {answer['version']}, and this is {self._request['version']}")
                return
        elif "failure" in answer:
            self._fail(share, answer["failure"])
        else:
            answer["result"] |= {"worker": worker.label, "attempts": share.attempts}
            self._report(answer | {"receipt": str(self._receipt(share))})
        self._idle.append(worker)

    def _lose(self, worker: _Worker, reason: str) -> None:
        _say(f"{worker.label}: lost: {reason}")
        ray.kill(worker.actor)
        if (share := worker.share) is None:
            return
        if share.attempts < _ATTEMPTS:
            self._waiting[share.device_name].appendleft(share)
        else:
            self._fail(share, f"{_ATTEMPTS} workers were lost on it. The last: {reason}")
        self._start(worker.node_id, worker.place, worker.places)

    def _fail(self, share: _Share, reason: str) -> None:
        self._report({"failure": f"{' '.join(share.words)} on {share.device_name}: {reason}"})


def spread(request: Message, report: Callable[[Message], None]) -> None:
    """Reports each share as it ends: its `result` and the texts of its files, or its `failure`."""
    ray.cloudpickle.register_pickle_by_value(node)
    ray.init(address=request["address"], logging_level="ERROR", log_to_driver=False)
    try:
        _Spread(request, report).run()
    finally:
        ray.shutdown()

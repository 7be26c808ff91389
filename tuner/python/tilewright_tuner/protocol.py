"""What the server and the subjects know of each other."""

from concurrent.futures import Future
from typing import Any, Protocol

from tilewright_tuner.engine import Engine
from tilewright_tuner.space import Config, Space

Message = dict[str, Any]


class Rejected(Exception):
    """A candidate's own fault, after which the worker can go on."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Bench(Protocol):
    """One subject on one device. Times are the microseconds of one launch."""

    @property
    def compiles(self) -> int: ...

    def load(self, m: int) -> None: ...

    def compile(self, m: int, config: Config) -> Future[None]: ...

    def verify(self, m: int, config: Config) -> None: ...

    def screen(self, m: int, config: Config, hopeless: float) -> float: ...

    def time(self, m: int, config: Config) -> float: ...


class Subjects(Protocol):
    """The part that needs PyTorch and Triton."""

    def make_space(self, engine: Engine, kernel: str, parameters: dict[str, str]) -> Space: ...

    def make_bench(
        self, engine: Engine, kernel: str, parameters: dict[str, str], device: str, threads: int
    ) -> Bench: ...

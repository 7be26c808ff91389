"""What the server and the subjects know of each other."""

from typing import Any

Message = dict[str, Any]


class Rejected(Exception):
    """A candidate's own fault, after which the worker can go on."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason

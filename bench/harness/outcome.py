"""What became of one contender on one case."""

import textwrap
from dataclasses import dataclass
from enum import StrEnum


class Status(StrEnum):
    TIMED = "timed"
    MISSING = "missing"  # It could not be loaded.
    REFUSED = "refused"  # It raised an error on this case.
    WRONG = "wrong"
    CRASHED = "crashed"  # It faulted or hung, and took its process with it.


@dataclass(frozen=True)
class Outcome:
    status: Status
    microseconds: float | None = None
    reason: str | None = None


def describe(error: Exception) -> str:
    """The start of the message; peers append pages of advice and stack frames."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {textwrap.shorten(first_line, 300)}"

"""What was measured in a section, as Markdown and JSON."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from harness.outcome import Outcome, Status
from harness.report import Summary, format_outcome, markdown_row, markdown_table
from serve.section import Target


class Contender(NamedTuple):
    who: str
    variant: str

    def __str__(self) -> str:
        return f"{self.who} {self.variant}".strip()


OURS = Contender("Ours", "")
TABLE_HEAD = markdown_table(
    ["Case", "Ours, us", "Best peer, us", "Ratio", "Floor, us", "Floor / ours", "The best peer"], []
)


@dataclass(frozen=True)
class Result:
    title: str
    outcomes: dict[Contender, Outcome]
    screened: Mapping[Contender, Outcome]
    floor_microseconds: float
    limit: str  # What sets the floor.

    @property
    def best_peer(self) -> Contender | None:
        peers = {name: each.microseconds for name, each in self.outcomes.items() if name.who != OURS.who}
        times = {name: time for name, time in peers.items() if time}
        return min(times, key=times.__getitem__, default=None)

    def ratio(self, ours: Contender = OURS) -> float | None:
        """How many times as fast we are as the best peer."""
        own = self.outcomes[ours].microseconds
        theirs = self.outcomes[self.best_peer].microseconds if self.best_peer else None
        return theirs / own if own and theirs else None

    def is_sound(self) -> bool:
        fine = all(each.status in (Status.TIMED, Status.REFUSED) for each in self.outcomes.values())
        return fine and self.ratio() is not None

    def to_markdown(self) -> str:
        """A row, and one more for each further config of ours."""
        return "\n".join(self._row(name) for name in self.outcomes if name.who == OURS.who)

    def notes(self) -> list[str]:
        notes = [
            f"- {self.title}: {name}: {each.status}: {each.reason}"
            for name, each in self.outcomes.items()
            if each.reason
        ]
        dropped = Counter((name.who, each.status) for name, each in self.screened.items() if each.reason)
        return notes + [
            f"- {self.title}: {who}: {count} {status} in screening"
            for (who, status), count in dropped.items()
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "title": self.title,
            "ratio": self.ratio(),
            "best_peer": self.best_peer and str(self.best_peer),
            "floor_microseconds": self.floor_microseconds,
            "limit": self.limit,
            "outcomes": {str(name): asdict(each) for name, each in self.outcomes.items()},
            "screened": {str(name): asdict(each) for name, each in self.screened.items()},
        }

    def _row(self, ours: Contender) -> str:
        own, peer, ratio = self.outcomes[ours], self.best_peer, self.ratio(ours)
        return markdown_row(
            [
                self.title if ours == OURS else f"... with {ours.variant}",
                format_outcome(own),
                format_outcome(self.outcomes[peer]) if peer else "",
                f"{ratio:.2f}" if ratio else "",
                f"{self.floor_microseconds:.2f} ({self.limit})",
                f"{self.floor_microseconds / own.microseconds:.2f}" if own.microseconds else "",
                str(peer) if peer and ours == OURS else "",
            ]
        )


@dataclass
class SectionResults:
    name: str
    target: Target
    cases: int
    results: list[Result] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def summary(self) -> Summary | None:
        return Summary.of([ratio for each in self.results if (ratio := each.ratio())], self.cases)

    def meets_target(self) -> bool:
        summary = self.summary()
        return (
            summary is not None
            and summary.compared_cases == self.cases
            and summary.geometric_mean >= self.target.geometric_mean
            and summary.minimum >= self.target.lowest
        )

    def is_sound(self) -> bool:
        return len(self.results) == self.cases and all(each.is_sound() for each in self.results)

    def verdict(self) -> str:
        return (
            f"{self.name}: geometric mean (and lowest) {self.summary() or 'unknown'}; the target of "
            f"{self.target.geometric_mean:.2f} ({self.target.lowest:.2f}) is "
            f"{'met' if self.meets_target() else 'MISSED'}."
        )

    def notes(self) -> list[str]:
        return [note for each in self.results for note in each.notes()] + [f"- {x}" for x in self.failures]

    def to_json(self) -> dict[str, Any]:
        summary = self.summary()
        return {
            "target": asdict(self.target),
            "summary": summary and asdict(summary),
            "met": self.meets_target(),
            "failures": self.failures,
            "cases": [each.to_json() for each in self.results],
        }

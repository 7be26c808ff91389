"""What was measured on a case, as Markdown."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from harness.outcome import Outcome, Status
from harness.report import format_outcome, markdown_table


@dataclass(frozen=True)
class Result:
    title: str
    target: float | None
    work: float  # Operations or bytes.
    unit: str  # Of 10^12 of them a second.
    ours: Sequence[str]  # The first has the default knobs.
    rivals: Sequence[str]
    outcomes: Mapping[str, Outcome]

    def fastest(self, names: Iterable[str]) -> str | None:
        times = {name: time for name in names if (time := self.outcomes[name].microseconds)}
        return min(times, key=times.__getitem__, default=None)

    def ratio(self, name: str | None) -> str:
        """How many times as fast it is as the fastest rival."""
        rival = self.fastest(self.rivals)
        if name is None or rival is None:
            return ""
        own, theirs = self.outcomes[name].microseconds, self.outcomes[rival].microseconds
        return f"{theirs / own:.3f}" if own and theirs else self.outcomes[name].status

    def is_sound(self) -> bool:
        """Whether there is a ratio to report, and nothing went wrong on the way."""
        timed = self.fastest(self.ours[:1]) is not None and self.fastest(self.rivals) is not None
        return timed and all(each.status in (Status.TIMED, Status.REFUSED) for each in self.outcomes.values())

    def to_markdown(self) -> str:
        lines = [
            [name, format_outcome(outcome), f"{self.work / time / 1e6:.4g}", self.ratio(name)]
            for name, outcome in self.outcomes.items()
            if (time := outcome.microseconds)
        ]
        notes = [
            f"- {name}: {each.status}: {each.reason}" for name, each in self.outcomes.items() if each.reason
        ]
        table = markdown_table(["Contender", "us", self.unit, "Ratio"], lines)
        return "\n\n".join(filter(None, [f"## {self.title}", table, "\n".join(notes)]))


def summary(results: Sequence[Result]) -> str:
    lines = [
        [
            result.title,
            "" if result.target is None else f"{result.target:.2f}",
            result.ratio(result.ours[0]),
            result.ratio(result.fastest(result.ours)),
            result.fastest(result.ours) or "",
            result.fastest(result.rivals) or "",
        ]
        for result in results
    ]
    headings = ["Case", "Target", "Default knobs", "Best knobs", "Which are", "Against"]
    return "## Summary\n\n" + markdown_table(headings, lines)

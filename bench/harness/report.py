"""Turns outcomes into Markdown tables and JSON."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from harness.outcome import Outcome, Status


@dataclass(frozen=True)
class Row:
    """One case. `groups` are the summary lines that it counts toward."""

    label: str
    parameters: Mapping[str, Any]
    groups: Sequence[str]
    outcomes: Mapping[str, Outcome]

    def best_time(self, columns: Sequence[str]) -> float | None:
        times = (self.outcomes[column].microseconds for column in columns if column in self.outcomes)
        return min((time for time in times if time is not None), default=None)

    def passed(self, *ours: str) -> bool:
        """Whether these columns were timed, and no one's result was wrong."""
        timed = all(self.outcomes[column].status is Status.TIMED for column in ours)
        return timed and all(outcome.status is not Status.WRONG for outcome in self.outcomes.values())


@dataclass(frozen=True)
class Comparison:
    """How many times as fast the `subject` column is as the best of the `rivals`."""

    title: str
    subject: str
    rivals: Sequence[str]

    def ratio(self, row: Row) -> float | None:
        subject, rival = row.best_time([self.subject]), row.best_time(self.rivals)
        return None if subject is None or rival is None else rival / subject


@dataclass(frozen=True)
class Summary:
    geometric_mean: float
    minimum: float
    compared_cases: int
    cases: int

    @staticmethod
    def of(ratios: Sequence[float], cases: int) -> "Summary | None":
        return Summary(statistics.geometric_mean(ratios), min(ratios), len(ratios), cases) if ratios else None

    def __str__(self) -> str:
        coverage = "" if self.compared_cases == self.cases else f" on {self.compared_cases} of {self.cases}"
        return f"{self.geometric_mean:.2f} ({self.minimum:.2f}){coverage}"


@dataclass
class Report:
    environment: Mapping[str, str]
    case_heading: str
    column_titles: Mapping[str, str]
    comparisons: Sequence[Comparison]
    groups: Sequence[str]
    rows: list[Row] = field(default_factory=list)

    def to_markdown(self) -> str:
        sections = [
            ", ".join(f"{name} {value}" for name, value in self.environment.items()) + ".",
            "Microseconds for one launch, then speed ratios; above 1, the first named is faster.",
            self._case_table(),
        ]
        if self._comparisons_made():
            sections += ["Geometric mean (and minimum) of the ratios:", self._summary_table()]
        if notes := self._notes():
            sections.append(notes)
        return "\n\n".join(sections)

    def to_json(self) -> dict[str, Any]:
        return {
            "environment": self.environment,
            "cases": [
                {**row.parameters, "outcomes": {name: asdict(each) for name, each in row.outcomes.items()}}
                for row in self.rows
            ],
            "summary": {
                comparison.title: {
                    group: asdict(summary)
                    for group in self.groups
                    if (summary := self._summarise(comparison, group))
                }
                for comparison in self._comparisons_made()
            },
        }

    def _comparisons_made(self) -> list[Comparison]:
        """A comparison is left out if one of its columns was never timed, as its title would mislead."""
        timed = {name for row in self.rows for name in row.outcomes if row.best_time([name]) is not None}
        return [each for each in self.comparisons if {each.subject, *each.rivals} <= timed]

    def _columns_run(self) -> list[str]:
        return [name for name in self.column_titles if any(name in row.outcomes for row in self.rows)]

    def _summarise(self, comparison: Comparison, group: str) -> Summary | None:
        rows = [row for row in self.rows if group in row.groups]
        return Summary.of([ratio for row in rows if (ratio := comparison.ratio(row)) is not None], len(rows))

    def _case_table(self) -> str:
        columns, comparisons = self._columns_run(), self._comparisons_made()
        titles = [self.column_titles[name] for name in columns] + [each.title for each in comparisons]
        lines = [
            [row.label]
            + [format_outcome(row.outcomes.get(name)) for name in columns]
            + [f"{ratio:.2f}" if (ratio := each.ratio(row)) else "" for each in comparisons]
            for row in self.rows
        ]
        return markdown_table([self.case_heading, *titles], lines)

    def _summary_table(self) -> str:
        comparisons = self._comparisons_made()
        lines = [
            [group] + [str(self._summarise(each, group) or "") for each in comparisons]
            for group in self.groups
            if any(group in row.groups for row in self.rows)
        ]
        return markdown_table(["Cases"] + [each.title for each in comparisons], lines)

    def _notes(self) -> str:
        labels: dict[tuple[str, Outcome], list[str]] = defaultdict(list)
        for row in self.rows:
            for name, outcome in row.outcomes.items():
                if outcome.reason is not None:
                    labels[name, outcome].append(row.label)
        return "\n".join(
            f"- {self.column_titles[name]}, {outcome.status} "
            f"({'every case' if len(cases) == len(self.rows) else ', '.join(cases)}): {outcome.reason}"
            for (name, outcome), cases in labels.items()
        )


def format_outcome(outcome: Outcome | None) -> str:
    if outcome is None:
        return ""
    return outcome.status if outcome.microseconds is None else f"{outcome.microseconds:.2f}"


def markdown_table(headings: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    rule = ["---"] + ["---:"] * (len(headings) - 1)
    return "\n".join(map(markdown_row, [headings, rule, *lines]))


def markdown_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"

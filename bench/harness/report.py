"""What was measured, as Markdown and JSON."""

import fnmatch
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from harness.case import Benchmark, Case, Comparison
from harness.measure import Contender, Outcomes, Status

OURS = "Ours"
LARGE = "M >= 256"
BEST_PEER = Comparison("vs the best peer", ())
FLOOR = Comparison("Floor / ours", ())


class Result(NamedTuple):
    case: Case
    outcomes: Outcomes
    screened: Outcomes

    @property
    def entrants(self) -> list[str]:
        return list(dict.fromkeys(name.who for name in self.outcomes))

    @property
    def groups(self) -> list[str]:
        return ["All", *([LARGE] if self.case.size and self.case.size.m >= 256 else []), *self.case.groups]

    def best(self, patterns: Iterable[str]) -> Contender | None:
        """The fastest of those that match, even if none was timed."""
        names = [name for each in patterns for name in self.outcomes if fnmatch.fnmatchcase(name.who, each)]
        return min(names, key=lambda name: self.outcomes[name].microseconds or math.inf, default=None)

    def time(self, *patterns: str) -> float | None:
        return self.outcomes[best].microseconds if (best := self.best(patterns)) else None

    def ratio(self, comparison: Comparison = BEST_PEER) -> float | None:
        own = self.time(comparison.subject)
        rivals = comparison.rivals or self.case.peers
        theirs = self.case.work.floor()[0] if comparison is FLOOR else self.time(*rivals)
        return theirs / own if own and theirs else None

    def cell(self, who: str) -> str:
        best = self.best([who])
        return "" if best is None else _number(self.time(who)) or self.outcomes[best].status

    def rows(self, peers: Sequence[str]) -> list[list[str]]:
        """One, and one more for each extra."""
        floor, limit = self.case.work.floor()
        amount, unit = self.case.work.operations, "TFLOP/s"
        if limit == "memory":
            amount, unit = self.case.work.bytes_moved, "TB/s"
        rows = []
        for who in [OURS, *(each for each in self.entrants if each not in (OURS, *peers))]:
            time = self.time(who)
            rate = f"{amount / time / 1e6:.4g} {unit}" if time else ""
            own = [self.case.title if who == OURS else f"... {who}", self.cell(who), rate]
            own.append(_number(time and floor / time))
            if peers:
                own.append(_number(self.ratio(BEST_PEER._replace(subject=who))))
                own += [self.cell(peer) if who == OURS else "" for peer in peers]
                own.append(str(self.best(peers)) if who == OURS and self.time(*peers) else "")
            rows.append(own)
        return rows

    def to_json(self) -> dict[str, Any]:
        size, (floor, limit) = self.case.size, self.case.work.floor()
        winners = [self.best([who]) for who in self.entrants if self.time(who)]
        return {
            "title": self.case.title,
            **({"M": size.m, "N": size.n, "K": size.k} if size else {}),
            "groups": self.groups,
            "microseconds": {who: self.time(who) for who in self.entrants},
            "ratio": self.ratio(),
            "floor_microseconds": floor,
            "limit": limit,
            "winners": {each.who: each.variant for each in winners if each and each.variant},
            "outcomes": {str(name): asdict(each) for name, each in self.outcomes.items()},
            "screened": {str(name): asdict(each) for name, each in self.screened.items()},
        }


class Summary(NamedTuple):
    geometric_mean: float
    lowest: float
    compared_cases: int
    cases: int

    def __str__(self) -> str:
        coverage = "" if self.compared_cases == self.cases else f" on {self.compared_cases} of {self.cases}"
        return f"{self.geometric_mean:.2f} ({self.lowest:.2f}){coverage}"


@dataclass
class Report:
    """Of one kernel."""

    name: str
    benchmark: Benchmark
    results: list[Result] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def is_complete(self) -> bool:
        return len(self.results) == len(self.benchmark.cases)

    def is_sound(self) -> bool:
        """Whether we were timed on every case, no one was wrong or crashed, and a target can be judged."""
        statuses = {each.status for result in self.results for each in result.outcomes.values()}
        timed = self.is_complete() and all(result.time(OURS) for result in self.results)
        contested = [each for each in self.results if self.benchmark.target and each.best(each.case.peers)]
        compared = all(result.ratio() for result in contested)
        return timed and compared and not statuses & {Status.WRONG, Status.CRASHED}

    def summary(self, comparison: Comparison, group: str = "All") -> Summary | None:
        results = [result for result in self.results if group in result.groups]
        ratios = [ratio for result in results if (ratio := result.ratio(comparison))]
        cases = len(self.benchmark.cases if group == "All" else results)
        return Summary(statistics.geometric_mean(ratios), min(ratios), len(ratios), cases) if ratios else None

    def summaries(self) -> dict[str, dict[str, Summary | None]]:
        """By group and comparison. One with a rival never timed is left out: its title would mislead."""
        made = [
            comparison
            for comparison in (BEST_PEER, *self.benchmark.comparisons, FLOOR)
            if self.summary(comparison)
            and all(any(result.time(rival) for result in self.results) for rival in comparison.rivals)
        ]
        groups = dict.fromkeys(group for result in self.results for group in result.groups)
        return {group: {each.title: self.summary(each, group) for each in made} for group in groups}

    def verdict(self) -> str:
        target = self.benchmark.target
        summary = target and self.summary(target.comparison or BEST_PEER)
        if target is None or summary is None:
            return ""
        met = summary.geometric_mean >= target.geometric_mean and summary.lowest >= target.lowest
        word = "met" if met and summary.compared_cases == summary.cases else "MISSED"
        return f"{target.geometric_mean:.2f} ({target.lowest:.2f}), {word}"

    def notes(self) -> list[str]:
        titles: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
        for result in self.results:
            for name, each in (result.screened | result.outcomes).items():
                if each.reason:
                    who = f"Variants of {name.who}" if result.time(name.who) else name.who
                    titles[f"{who}, {each.status}", each.reason][result.case.title] = None
        return [
            f"- {what} ({'every case' if len(cases) == len(self.results) else '; '.join(cases)}): {reason}"
            for (what, reason), cases in titles.items()
        ] + [f"- {failure}" for failure in self.failures]

    def to_markdown(self) -> str:
        peers = [who for result in self.results for who in result.entrants if who in result.case.peers]
        peers = list(dict.fromkeys(peers))
        headings = ["Case", OURS, "Rate", FLOOR.title, *(["Ratio", *peers, "The best peer"] if peers else [])]
        rows = [row for result in self.results for row in result.rows(peers)]
        parts = [f"## {self.name}", _table(headings, rows)]
        if summaries := self.summaries():
            rows = [[group, *(str(each or "") for each in row.values())] for group, row in summaries.items()]
            parts.append(_table(["Cases", *summaries["All"]], rows))
        return "\n\n".join([*parts, "\n".join(self.notes())]).strip()

    def to_json(self) -> dict[str, Any]:
        summaries = {
            group: {title: each._asdict() for title, each in row.items() if each}
            for group, row in self.summaries().items()
        }
        cases = [result.to_json() for result in self.results]
        return {"summary": summaries, "target": self.verdict(), "failures": self.failures, "cases": cases}


def overview(reports: Sequence[Report]) -> str:
    columns = [(BEST_PEER, "All"), (BEST_PEER, LARGE), (FLOOR, "All"), (FLOOR, LARGE)]
    rows = [
        [report.name, "yes" if report.is_sound() else "NO", report.verdict()]
        + [str(report.summary(*column) or "") for column in columns]
        for report in reports
    ]
    headings = ["Kernel", "Sound", "Target", BEST_PEER.title, "From M = 256", FLOOR.title, "From M = 256"]
    return f"## Summary\n\nGeometric means, with the lowest in brackets.\n\n{_table(headings, rows)}"


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rule = ["---"] + ["---:"] * (len(headings) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [headings, rule, *rows])

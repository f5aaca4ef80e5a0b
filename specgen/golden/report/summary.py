"""How the metrics of many goldens moved, on one screen."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from specgen.core.wording import listing, plural, printable
from specgen.golden.compare.verdict import percent
from specgen.golden.update.shift import COLUMNS, Shift
from specgen.output.terminal import Paint, table

FILES_IN_FULL = 5
"""With more files than this, each one's table is shown only on request."""
MORE_HINT = "--verbose shows every file"
_EDGES = (0.0001, 0.001, 0.01, 0.1)
_SIZES = ("<0.01%", "<0.1%", "<1%", "<10%", "10%+")
COUNT_COLUMNS = ("METRIC", "FILES", *_SIZES, "OTHER", "BEYOND TOLERANCE")
WORST_COLUMNS = ("METRIC", "AVERAGE", "LARGEST", "WORST FILE")
_METRICS_SHOWN = 7
_SCREEN_LINES = 24

Files = Iterable[tuple[str, Sequence[Shift]]]
"""The goldens that have an old and a new version, each with its path."""


class MetricSummary(NamedTuple):
    name: str
    moves: list[tuple[str, Shift]]
    """The files in which it moved, the worst first."""

    @property
    def beyond(self) -> int:
        return sum(shift.state == "beyond tolerance" for _, shift in self.moves)

    @property
    def large_and_not_compared(self) -> int:
        return sum(shift.large_and_not_compared for _, shift in self.moves)

    def counts(self) -> list[str]:
        """OTHER is a change without a size: of text, or steps or a metric added or removed."""
        sizes = Counter(bisect_right(_EDGES, s.size) if s.size else None for _, s in self.moves)
        cells = [f"{sizes[key]:,}" if sizes[key] else "" for key in (*range(len(_SIZES)), None)]
        compared = any(shift.compared for _, shift in self.moves)
        beyond = f"{self.beyond:,}" if compared else "not compared"
        return [self.name, f"{len(self.moves):,}", *cells, beyond]

    def worst(self) -> list[str]:
        path, shift = self.moves[0]
        average = percent(shift.size).removeprefix("+") if shift.size else ""
        other = f"{shift.counts} changed" if shift.changed else shift.counts or shift.state
        return [self.name, average, shift.largest or other, path]


def summarise(files: Files) -> list[MetricSummary]:
    """The metrics that moved: first those beyond tolerance, then by the size of the worst move."""
    by_metric: dict[str, list[tuple[str, Shift]]] = {}
    for path, shifts in files:
        for shift in shifts:
            if shift.state != "unchanged":
                by_metric.setdefault(shift.metric, []).append((path, shift))
    metrics = [
        MetricSummary(name, sorted(moves, key=lambda move: -move[1].size))
        for name, moves in by_metric.items()
    ]
    return sorted(metrics, key=lambda metric: (not metric.beyond, -metric.moves[0][1].size))


def remarks(files: Files) -> list[str]:
    """What the tables do not make plain."""
    files = list(files)
    large = [
        f"{metric.name} ({plural(metric.large_and_not_compared, 'file')})"
        for metric in summarise(files)
        if metric.large_and_not_compared
    ]
    lines = [f"moved by 10% or more where not compared: {listing(large, 6)}"] if large else []
    for verb, sign in (("removed from", -1), ("added to", 1)):
        names = Counter(s.metric for _, found in files for s in found if s.placeholders * sign > 0)
        if counted := [f"{name} ({plural(count, 'file')})" for name, count in names.items()]:
            lines.append(f"nan placeholders {verb} {listing(counted, 6)}")
    return lines


def summary_lines(files: Files, paint: Paint, *, verbose: bool) -> list[str]:
    """Each block ends in an empty line."""
    files = list(files)
    metrics = summarise(files)
    shown = metrics if verbose else metrics[:_METRICS_SHOWN]
    lines = []
    if shown:
        counts = [metric.counts() for metric in shown]
        lines += table(COUNT_COLUMNS, counts, right=COUNT_COLUMNS[1:], paint=paint)
        if hidden := metrics[len(shown) :]:
            lines.append(printable(f"also moved: {listing((each.name for each in hidden), 4)}"))
        worst = [metric.worst() for metric in shown]
        lines += ["", *table(WORST_COLUMNS, worst, right=("AVERAGE",), paint=paint), ""]
    said = [paint(printable(remark), "yellow") for remark in remarks(files)]
    return [*lines, *said, ""] if said else lines


def shift_lines(found: Sequence[Shift], paint: Paint) -> list[str]:
    """One file's table."""
    rows = [shift.cells() for shift in found if shift.state != "unchanged"]
    lines = table(COLUMNS, rows, right=("MEAN",), paint=paint) if rows else []
    if same := [shift.metric for shift in found if shift.state == "unchanged"]:
        lines.append(printable(f"unchanged: {listing(same)}"))
    return [f"  {line}" for line in lines]


def grouped(pairs: Iterable[tuple[str, str]]) -> Mapping[str, list[str]]:
    """The paths under each heading, in the order in which the headings first come."""
    groups: dict[str, list[str]] = {}
    for heading, path in pairs:
        groups.setdefault(heading, []).append(path)
    return groups


def path_lines(heading: str, paths: Sequence[str], most: int | None = None) -> list[str]:
    lines = [heading, *(f"  {printable(path)}" for path in paths[:most])]
    left = len(paths) - len(lines) + 1
    return [*lines, f"  and {left:,} more"] if left else lines


def framed(headline: str, lines: Sequence[str], *, opens: bool) -> str:
    """The headline opens a summary. It also closes one that is longer than a screen."""
    body = "\n".join(lines).strip("\n")
    closes = not opens or len(lines) > _SCREEN_LINES
    return "\n\n".join(filter(None, (headline if opens else "", body, headline if closes else "")))

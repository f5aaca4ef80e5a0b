"""How the metrics of many goldens moved, on one screen."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from specgen.core.grouping import grouped
from specgen.core.wording import listing, plural
from specgen.golden.compare.verdict import percent
from specgen.golden.update.shift import COLUMNS, Shift
from specgen.output.blocks import Block, Paragraph, Table, as_text
from specgen.output.terminal import Paint

FILES_IN_FULL = 5
"""With more files than this, each one's table is shown only on request."""
MORE_HINT = Paragraph("--verbose shows every file", "dim")
PATHS_SHOWN = 5
_EDGES = (0.0001, 0.001, 0.01, 0.1)
_SIZES = ("<0.01%", "<0.1%", "<1%", "<10%", "10%+")
_COUNT_COLUMNS = ("Metric", "Files", *_SIZES, "Other", "Beyond tolerance")
_WORST_COLUMNS = ("Metric", "Average", "Largest", "Worst file")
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
        """Return its row. "Other" counts changes without a size, such as added steps."""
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
    moved = ((path, each) for path, shifts in files for each in shifts if each.state != "unchanged")
    by_metric = grouped((shift.metric, (path, shift)) for path, shift in moved)
    metrics = [
        MetricSummary(name, sorted(moves, key=lambda move: -move[1].size))
        for name, moves in by_metric.items()
    ]
    return sorted(metrics, key=lambda metric: (not metric.beyond, -metric.moves[0][1].size))


def remarks(files: Files) -> list[str]:
    """Name the large moves that are not compared, and the added or removed placeholders."""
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


def summary_blocks(files: Files, *, verbose: bool = True) -> list[Block]:
    files = list(files)
    metrics = summarise(files)
    shown = metrics if verbose else metrics[:_METRICS_SHOWN]
    blocks: list[Block] = []
    if shown:
        blocks.append(Table(_COUNT_COLUMNS, [each.counts() for each in shown], _COUNT_COLUMNS[1:]))
        if hidden := metrics[len(shown) :]:
            blocks.append(Paragraph(f"also moved: {listing((each.name for each in hidden), 4)}"))
        blocks.append(Table(_WORST_COLUMNS, [each.worst() for each in shown], ("Average",)))
    return [*blocks, *(Paragraph(remark, "yellow") for remark in remarks(files))]


def shift_blocks(found: Sequence[Shift]) -> list[Block]:
    """One file's table."""
    rows = [shift.cells() for shift in found if shift.state != "unchanged"]
    blocks: list[Block] = [Table(COLUMNS, rows, ("Mean",))] if rows else []
    if same := [shift.metric for shift in found if shift.state == "unchanged"]:
        blocks.append(Paragraph(f"unchanged: {listing(same)}"))
    return blocks


def with_headline(headline: str, blocks: Sequence[Block], paint: Paint, *, opens: bool) -> str:
    """Print the blocks with the headline above if it `opens`, and below if not or if long."""
    body, headline = as_text(blocks, paint), paint(headline, "bold")
    closes = not opens or body.count("\n") >= _SCREEN_LINES
    return "\n\n".join(filter(None, (headline if opens else "", body, headline if closes else "")))

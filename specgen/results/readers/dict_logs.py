"""Reads logs whose lines hold a printed Python dict: those of slime and ms-swift."""

from __future__ import annotations

import re
from collections.abc import Iterator

from specgen.results.readers import step_table
from specgen.results.readers.curves import Curves
from specgen.results.readers.numbers import PRINTED
from specgen.results.readers.source import ResultsSource
from specgen.results.values import Values

_ITEM = re.compile(rf"[{{ ]'([^']+)': (?:{PRINTED}|'([^']*)'|)")
_SLIME_LINE = re.compile(
    r"(?:step|rollout|perf|eval|passrate|multi_turn) ([0-9]{1,15}): (?=\{'[^'/]+/)"
)
_SLIME_COUNTERS = ("train/step", "rollout/step", "eval/step")
_SWIFT_STEP = re.compile(r"'(?:global_step/max_steps|iteration)': '[0-9]+/[0-9]+'")


def read_slime(source: ResultsSource) -> Values | None:
    """Read slime's log. `train/` metrics count optimizer steps, and the others rollouts."""
    curves, cut = Curves(source.shown), 0
    for line, text in source.log_lines(": {'"):
        if not (found := _SLIME_LINE.search(text)):
            continue
        if (end := text.rfind("}")) < found.end():
            cut = line if line == source.unended else 0
            continue
        for name, number, _ in _ITEM.findall(text, found.end(), end + 1):
            if not number:
                curves.add_unread(name, line)
            elif name not in _SLIME_COUNTERS:
                curves.add(name, int(found[1]), float(number), line)
    if not curves:
        return None
    run = curves.finish(cut=cut)
    run.counted_apart = ("train/",)
    return run


def read_swift(source: ResultsSource) -> Values | None:
    """Read ms-swift's console, which shows the same rows as logging.jsonl."""
    remarks = step_table.TableRemarks()

    def rows() -> Iterator[step_table.Row]:
        for line, text in source.log_lines("max_steps': '", "'iteration': '"):
            # The last line repeats every row, in `log_history`.
            if not _SWIFT_STEP.search(text) or "'log_history'" in text:
                continue
            if line == source.unended and "}" not in text:
                remarks.cut = line
            else:
                yield line, {name: number or word for name, number, word in _ITEM.findall(text)}

    return step_table.from_rows(rows(), source.shown, remarks) if next(rows(), None) else None

"""Reads logs whose lines hold a printed Python dict: those of slime and ms-swift."""

from __future__ import annotations

import re
from collections.abc import Iterator

from specgen.results.readers import step_table
from specgen.results.readers.curves import Curves, cut_off
from specgen.results.readers.numbers import PRINTED
from specgen.results.readers.source import Source
from specgen.results.values import Values

_ITEM = re.compile(rf"[{{ ]'([^']+)': (?:{PRINTED}|'([^']*)')")
_SLIME_LINE = re.compile(
    r"(?:step|rollout|perf|eval|passrate|multi_turn) ([0-9]{1,15}): (\{'[^'/]+/.*\})"
)
_SLIME_COUNTERS = ("train/step", "rollout/step", "eval/step")
_SWIFT_STEP = re.compile(r"'(?:global_step/max_steps|iteration)': '[0-9]+/[0-9]+'")


def read_slime(source: Source) -> Values | None:
    """`train/` metrics count optimizer steps, and the others count rollouts."""
    curves = Curves(source.shown)
    for line, text in source.log_lines(": {'"):
        if found := _SLIME_LINE.search(text):
            for name, number, _ in _ITEM.findall(found[2]):
                if number and name not in _SLIME_COUNTERS:
                    curves.add(name, int(found[1]), float(number), line)
    return curves.finish() if curves else None


def read_swift(source: Source) -> Values | None:
    """The console shows the same rows as logging.jsonl."""
    notes: list[str] = []

    def rows() -> Iterator[step_table.Row]:
        for line, text in source.log_lines("max_steps': '", "'iteration': '"):
            # The last line repeats every row, in `log_history`.
            if not _SWIFT_STEP.search(text) or "'log_history'" in text:
                continue
            if line == source.unended and "}" not in text:
                notes.append(cut_off(line))
            else:
                yield line, {name: number or word for name, number, word in _ITEM.findall(text)}

    return step_table.from_rows(rows(), source.shown, notes) if next(rows(), None) else None

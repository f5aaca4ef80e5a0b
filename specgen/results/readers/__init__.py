"""Reads a run's results, whatever form they have."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.wording import listing
from specgen.files.text import decode, refuse_archive, refuse_pointer
from specgen.results.readers import (
    dict_logs,
    json_document,
    megatron_log,
    step_table,
    tensorboard,
    verl_log,
)
from specgen.results.readers.ending import failure_after_steps
from specgen.results.readers.patterns import Patterns, read_curves
from specgen.results.readers.source import TABLE_SUFFIXES, ResultsSource
from specgen.results.values import NoResults, Values

_LOG_SUFFIXES = (".log", ".out", ".txt")
_USUAL_STEMS = ("metrics", "results", "logging")
_FORMS = (
    "results are JSON, CSV or JSON Lines with steps, TensorBoard events, or a log of Megatron, "
    "verl, slime or ms-swift; other logs need a regular expression"
)


class ResultsReader(NamedTuple):
    accepts: Callable[[ResultsSource], bool]
    """A quick look at the file's name and head."""
    read: Callable[[ResultsSource], Values | None]
    """None if the file turns out to have another format."""


def _is_log(source: ResultsSource) -> bool:
    return not source.is_table


def _as_data(accepts: Callable[[ResultsSource], bool]) -> Callable[[ResultsSource], bool]:
    """Limit `accepts` to files of the size of data. One with a log's name may be data too."""
    return lambda source: source.size <= limits.DATA_BYTES and accepts(source)


READERS = {
    "tensorboard": ResultsReader(tensorboard.accepts, tensorboard.read),
    "megatron": ResultsReader(_is_log, megatron_log.read),
    "verl": ResultsReader(_is_log, verl_log.read),
    "slime": ResultsReader(_is_log, dict_logs.read_slime),
    "ms-swift": ResultsReader(_is_log, dict_logs.read_swift),
    "json-lines": ResultsReader(_as_data(step_table.is_json_lines), step_table.read_json_lines),
    "json-document": ResultsReader(_as_data(json_document.accepts), json_document.read),
    "step-table": ResultsReader(_as_data(lambda source: True), step_table.read_csv),
    "megatron-as-table": ResultsReader(lambda source: source.is_table, megatron_log.read),
}
"""Tried in this order."""


def read_run(path: Path, shown: str, patterns: Patterns = ()) -> Values:
    """The results in a file, or in a folder that holds those of one run.

    With `patterns`, the results are what they match in a log, and no other format is tried.
    """
    if path.is_dir():
        return _read_folder(path, shown, patterns)
    source = ResultsSource(path, shown)
    if patterns:
        return _with_ending(read_curves(source, patterns), source)
    for reader in READERS.values():
        if reader.accepts(source) and (run := reader.read(source)):
            return _with_ending(run, source)
    refuse_pointer(source.start, shown)
    refuse_archive(source.start, shown)
    decode(source.head.encode(), shown)  # Names merge-conflict markers as the cause.
    if source.suffix in (".csv", ".tsv"):
        hint = f"call it one of {listing(step_table.STEP_NAMES)}"
        raise SpecgenError("no header names a step column", Span(shown), hint=hint)
    raise NoResults("the file holds no results", Span(shown), hint=_FORMS)


def _with_ending(run: Values, source: ResultsSource) -> Values:
    if (
        run.last_line
        and not source.is_table
        and (fault := failure_after_steps(source, run.last_line))
    ):
        run.faults += (fault,)
    return run


def walk(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its files, level by level. Hidden folders and links are not entered."""
    level = [folder]
    for _ in range(limits.FOLDER_DEPTH):
        below: list[Path] = []
        for each in level:
            with suppress(PermissionError), os.scandir(each) as listed:
                entries = sorted(listed, key=lambda entry: entry.name)
                visible = [entry for entry in entries if not entry.name.startswith(".")]
                below += [each / e.name for e in visible if e.is_dir(follow_symlinks=False)]
                yield each, [entry.name for entry in visible if entry.is_file()]
        level = below


def event_files(folder: Path, shown: str) -> tuple[list[Path], str]:
    """The event files of the one run under `folder`, if any, and the name of their folder."""
    found = {
        where: [where / name for name in names]
        for where, files in walk(folder)
        if (names := list(filter(tensorboard.is_event_file, files)))
    }
    if not found:
        return [], shown
    top = next(iter(found))
    if others := [where for where in found if not where.is_relative_to(top)]:
        several = listing((where.relative_to(folder) for where in (top, *others)), 5)
        hint = "name one of them; in a recipe, with `results`"
        raise SpecgenError(f"several folders hold event files: {several}", Span(shown), hint=hint)
    return found[top], os.path.normpath(os.path.join(shown, top.relative_to(folder)))


def _read_folder(folder: Path, shown: str, patterns: Patterns) -> Values:
    paths, where = ([], shown) if patterns else event_files(folder, shown)
    if paths:
        return tensorboard.merge(tensorboard.read_event_files(paths, where), where)
    names = next((files for _, files in walk(folder)), [])
    unread: list[str] = []
    for suffixes in (_LOG_SUFFIXES,) if patterns else (TABLE_SUFFIXES, _LOG_SUFFIXES):
        fitting = [name for name in names if Path(name).suffix.lower() in suffixes]
        usual = [name for name in fitting if Path(name).stem in _USUAL_STEMS]
        if run := _only_run(folder, usual or fitting, shown, patterns, None if usual else unread):
            return run
    raise NoResults(
        "the folder holds no results", Span(shown), hint="; ".join(unread[:3]) or _FORMS
    )


def _only_run(
    folder: Path, names: list[str], shown: str, patterns: Patterns, unread: list[str] | None
) -> Values | None:
    """Read the one file with results. Others' errors go to `unread`, or raise without it."""
    runs = {}
    for name in names:
        try:
            runs[name] = read_run(folder / name, os.path.join(shown, name), patterns)
        except SpecgenError as error:
            if unread is None:
                raise
            if not isinstance(error, NoResults):
                unread.append(f"{name}: {error.message}")
    if len(runs) > 1:
        hint = "name one of them; in a recipe, with `results`"
        raise SpecgenError(
            f"several files hold results: {listing(runs, 5)}", Span(shown), hint=hint
        )
    return next(iter(runs.values()), None)

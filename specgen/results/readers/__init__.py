"""Reads a run's results, whatever form they have."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.wording import listing
from specgen.files.text import decode, read_bytes
from specgen.results.readers import megatron_log, step_table, tensorboard
from specgen.results.values import NoResults, Values, from_json, parse_stored

LOG_BYTES = 256 * 2**20
FOLDER_DEPTH = 12
_TABLES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")
_LOGS = (".log", ".out", ".txt")
_USUAL_STEMS = ("metrics", "results")
_FORMS = "golden-shaped JSON, TensorBoard events, a Megatron log, or CSV or JSON Lines with a step"


def read_run(path: Path, shown: str) -> Values:
    """The results in a file, or in a folder that holds those of one run."""
    if path.is_dir():
        return _read_folder(path, shown)
    if tensorboard.is_event_file(path.name):
        return tensorboard.merge(tensorboard.read_event_files([path], shown), shown)
    table = path.suffix.lower() in _TABLES
    data = read_bytes(path, shown, limits.DATA_BYTES if table else LOG_BYTES)
    if not table and (run := _from_log(data.decode(errors="replace"), shown)):
        return run
    return _from_text(decode(data, shown), shown, path.suffix.lower())


def _from_log(text: str, shown: str) -> Values | None:
    curves = megatron_log.parse_log(text)
    return Values(shown, curves=curves, printed=True) if curves else None


def _from_text(text: str, shown: str, suffix: str) -> Values:
    if len(text) > limits.DATA_BYTES:
        raise NoResults("the file holds no iteration lines", Span(shown))
    first, _, rest = text.strip().partition("\n")
    one_a_line = first.rstrip().endswith("}") and rest.lstrip().startswith("{")
    if first.startswith("{") and (one_a_line or (rest and suffix in (".jsonl", ".ndjson"))):
        return step_table.parse_json_lines(text, shown)
    if suffix == ".json" or re.match(r'\s*(\{|\[\s*\{|"\{|\Z)', text):
        data = parse_stored(text, shown)
        if isinstance(data, list):
            return step_table.from_objects([(1, row) for row in data], shown)
        if isinstance(data, dict) and isinstance(
            data.get(step_table.step_column(data) or ""), int | float
        ):
            return step_table.from_objects([(1, data)], shown)
        return from_json(data, shown, text)
    if run := step_table.parse_csv(text, shown) or _from_log(text, shown):
        return run
    if suffix in (".csv", ".tsv"):
        hint = f"call it one of {listing(step_table.STEP_NAMES)}"
        raise SpecgenError("no header names a step column", Span(shown), hint=hint)
    raise NoResults("the file holds no results", Span(shown), hint=f"results are {_FORMS}")


def walk(folder: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its files, level by level. Hidden folders and links are not entered."""
    level = [folder]
    for _ in range(FOLDER_DEPTH):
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
    if rivals := [where for where in found if not where.is_relative_to(top)]:
        several = listing((where.relative_to(folder) for where in (top, *rivals)), 5)
        hint = "name one of them; in a recipe, with `results`"
        raise SpecgenError(f"several folders hold event files: {several}", Span(shown), hint=hint)
    return found[top], os.path.normpath(os.path.join(shown, top.relative_to(folder)))


def _read_folder(folder: Path, shown: str) -> Values:
    paths, where = event_files(folder, shown)
    if paths:
        return tensorboard.merge(tensorboard.read_event_files(paths, where), where)
    names = next((files for _, files in walk(folder)), [])
    for suffixes in (_TABLES, _LOGS):
        fitting = [name for name in names if Path(name).suffix.lower() in suffixes]
        usual = [name for name in fitting if Path(name).stem in _USUAL_STEMS]
        if run := _only_run(folder, usual or fitting, shown, certain=bool(usual)):
            return run
    raise NoResults("the folder holds no results", Span(shown), hint=f"results are {_FORMS}")


def _only_run(folder: Path, names: list[str], shown: str, *, certain: bool) -> Values | None:
    """Files that do not read as results are passed over, unless their name says they are."""
    runs = {}
    for name in names:
        try:
            runs[name] = read_run(folder / name, os.path.join(shown, name))
        except SpecgenError:
            if certain:
                raise
    if len(runs) > 1:
        hint = "name one of them; in a recipe, with `results`"
        raise SpecgenError(
            f"several files hold results: {listing(runs, 5)}", Span(shown), hint=hint
        )
    return next(iter(runs.values()), None)

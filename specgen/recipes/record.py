"""The file in which `specgen cover` records its choice, and the rows that it stands for."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from specgen.core.diagnostics import Diagnostic, Note, Span, SpecgenError
from specgen.core.wording import plural
from specgen.files.nodes import Document, ListNode, MapNode, Node, elements
from specgen.recipes.matrix import Row
from specgen.recipes.sweeps import STRENGTHS, Labels, Splitter, Sweep, flow, label, quoted

STALE_COVER = "stale-cover"
SUFFIX = ".lock"
ReadRecord = Callable[[str], Document | None]
"""Reads the file at a path. None if there is no such file."""


class RecordedRow(NamedTuple):
    """What was chosen for one sweep."""

    where: Labels
    axes: Mapping[str, Sequence[str]]
    jobs: Sequence[Labels]
    """Each has the axes with several values."""
    deleted: int = 0
    """How many more jobs the row had when it was written."""

    def has_axes_of(self, sweep: Sweep) -> bool:
        return {name: set(values) for name, values in self.axes.items()} == {
            name: set(values) for name, values in sweep.axes.items()
        }


class Record(NamedTuple):
    cover: str | None
    entries: list[RecordedRow]


def record_path(recipe: str) -> str:
    """Return the record's path. With the suffix .yaml, it would be taken for a recipe."""
    return recipe + SUFFIX


def record_text(recipe: str, record: Record) -> str:
    name = quoted(posixpath.basename(recipe))
    lines = [
        f"# The combinations that `specgen cover` chose for {name}. Commit this file.",
        "version: 1",
        f"cover: {record.cover}",
        "rows:" if record.entries else "rows: []",
    ]
    for (axes, jobs), entries in groupby(record.entries, lambda entry: (entry.axes, entry.jobs)):
        lines += ["  - where:", *(f"      - {flow(entry.where)}" for entry in entries), "    axes:"]
        lines += [f"      {quoted(name)}: [{', '.join(values)}]" for name, values in axes.items()]
        lines += [f"    count: {len(jobs)}", "    jobs:", *(f"      - {flow(job)}" for job in jobs)]
    return "\n".join(lines) + "\n"


def read_record(recipe: str, read: ReadRecord) -> Record | None:
    """Read the record, if any. Raises if it is damaged, as a new one would have other jobs."""
    try:
        document = read(record_path(recipe))
        return None if document is None else _parse(document.root)
    except SpecgenError as error:
        hint = (
            "restore the record, or after a merge take either side, then run `specgen cover`; "
            "without the file, it chooses all the jobs anew"
        )
        raise SpecgenError(error.message, error.span, hint=hint, rule=STALE_COVER) from None


def _parse(node: Node) -> Record:
    root = _mapping(node)
    if root.text("version") != "1":
        raise SpecgenError("this is not version 1 of the record of `specgen cover`", root.span)
    entries: list[RecordedRow] = []
    for row in map(_mapping, _items(root, "rows")):
        written = _mapping(row.get("axes") or row).values
        axes = {name: [*map(label, elements(values))] for name, values in written.items()}
        jobs = {frozenset(job.items()): job for job in map(_labels, _items(row, "jobs"))}
        count = row.get("count")
        deleted = count.data - len(jobs) if count and type(count.data) is int else 0
        places = map(_labels, _items(row, "where"))
        entries += (RecordedRow(where, axes, [*jobs.values()], deleted) for where in places)
    return Record(root.text("cover"), entries)


def _items(parent: MapNode, key: str) -> list[Node]:
    if key not in parent.values:
        raise SpecgenError(f"the record lacks `{key}` here", parent.span)
    return node.items if isinstance(node := parent.get(key), ListNode) else []


def _mapping(node: Node) -> MapNode:
    if not isinstance(node, MapNode):
        raise SpecgenError("the record of `specgen cover` needs a mapping here", node.span)
    return node


def _labels(node: Node) -> Labels:
    return {name: label(value) for name, value in _mapping(node).values.items()}


class Cover:
    """A recipe's `cover`. `rows` is given each row of the matrix in turn, and fills it in."""

    def __init__(self, path: str, root: MapNode, read: ReadRecord) -> None:
        self.path, self.spec, self.span = path, root.mapping("spec"), root.values["cover"].span
        self.kind = root.text("cover") or ""
        self.record = read_record(path, read)
        self.sweeps: list[Sweep] = []
        self.chosen: list[Sequence[Labels]] = []
        """For each sweep. It is complete only if nothing is `stale`."""
        self.used_excludes: set[MapNode] = set()
        self._splitter = Splitter(self.spec, STRENGTHS[self.kind])
        self._unused = list(self.record.entries) if self.record else []
        self._stale: list[Diagnostic] = []

    def rows(self, row: Row) -> Iterator[Row]:
        """A row for each recorded job."""
        if (sweeps := self._splitter.sweeps(row)) is None:
            yield row
        for sweep in sweeps or ():
            exclusions = list(sweep.exclusions(self.spec))
            self.used_excludes.update(rule for rule, _ in exclusions)
            if all(each for _, each in exclusions):
                jobs = self._jobs(sweep)
                for rule, each in exclusions:
                    if any(all(job[name] in each[name] for name in each) for job in jobs):
                        self._stale.append(self.error("has a job that is excluded", rule.span))
                self.sweeps.append(sweep)
                self.chosen.append(jobs)
                yield from (sweep.narrowed(job)._replace(covered=True) for job in jobs)

    def _jobs(self, sweep: Sweep) -> Sequence[Labels]:
        here = [entry for entry in self._unused if entry.where == sweep.where]
        entry = next((each for each in here if each.has_axes_of(sweep)), None)
        if entry is None:
            lacks = "was made for other axes or values" if here else "has nothing for this row"
        else:
            self._unused.remove(entry)
            lacks, varied = "has no job for this row", set(sweep.varied)
            for job in entry.jobs:
                if job.keys() != varied or any(job[n] not in sweep.axes[n] for n in varied):
                    lacks = f"has a job that does not fit this row: {flow(job)}"
                    break
            else:
                if entry.deleted > 0:
                    lacks = f"is incomplete: it lacks {plural(entry.deleted, 'job')} of this row"
                elif entry.jobs:
                    return entry.jobs
        self._stale.append(self.error(lacks, sweep.row.span, Note(f"in {flow(sweep.where)}")))
        return ()

    @property
    def stale(self) -> list[Diagnostic]:
        """Why the record does not fit the recipe."""
        if self.record is None:
            return [self.error("does not exist", self.span)] if self.sweeps else []
        if self.record.cover != self.kind:
            return [self.error(f"was not made for {self.kind}", self.span)]
        if self._unused and not self._stale:
            gone = flow(self._unused[0].where)
            return [self.error(f"has a row that the recipe no longer has: {gone}", self.span)]
        return list({each.span: each for each in reversed(self._stale)}.values())[::-1]

    def error(self, what: str, span: Span, *notes: Note) -> Diagnostic:
        message = f"the record {record_path(self.path)} {what}"
        hint = f"run `specgen cover {shlex.quote(self.path)}`, and commit the record"
        return Diagnostic(STALE_COVER, "error", message, span, notes, hint)

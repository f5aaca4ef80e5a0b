"""Splits an entry of a recipe's `products` in two, and joins the two again."""

from __future__ import annotations

import re
from collections.abc import Iterator

from specgen.edit.outline import Outline, Splice, walk
from specgen.files.yaml import Extent

REASON = re.compile(r" *# Disabled in (?P<scopes>[^:\n]+): (?P<reason>.*)\n")
CONTINUED = "The entry above, for the rest of its"
_CONTINUED = f"# {CONTINUED} `{{}}`.\n"
_NO_AXES = ("cadence", "exclude")


def entries(holder: Extent) -> Iterator[Extent]:
    """Every entry below `holder`, each before its inner ones."""
    rows = holder.get("products")
    for entry in rows.children if rows and rows.kind == "list" else ():
        if entry.kind == "mapping":
            yield entry
            yield from entries(entry)


def axes(entry: Extent) -> Iterator[tuple[str, Extent]]:
    """The lists that an entry can be split along. Its inner rows are one of them."""
    for key, value in entry.pairs():
        if value.kind == "list" and key.text not in _NO_AXES:
            yield key.text, value


def reasons_start(outline: Outline, line: int) -> int:
    """Where the reasons begin that `disable` wrote above this line."""
    while line and REASON.fullmatch(outline.text, outline.line_start(line - 1), line):
        line = outline.line_start(line - 1)
    return line


def entry_bounds(outline: Outline, entry: Extent) -> tuple[int, int]:
    if outline.parent(entry).flow:
        return entry.start, entry.end
    start, end = outline.item_lines(entry)
    return reasons_start(outline, start), end


def split(outline: Outline, entry: Extent, key: str, index: int, *, marked: bool) -> Outline:
    """Move the values of an axis from `index` on into a copy of the entry.

    `marked` puts a comment between the two, by which `rejoined` knows them.
    """
    outline.refuse_anchors(walk(entry))
    values, text = dict(axes(entry))[key], outline.text
    start, end = entry_bounds(outline, entry)
    first, last = _values_bounds(outline, values)
    before, after = values.children[index - 1].end, values.children[index].start
    if not values.flow:
        before = after = outline.line_end(before)
    elif "#" in text[before:after]:
        raise outline.refusal(before, "this list would have to be split at a comment")
    between = ", " if outline.parent(entry).flow else ""
    if marked and not between:
        between = outline.indent(start) + _CONTINUED.format(key)
    copies = text[start:before] + text[last:end], text[start:first] + text[after:end]
    return outline.spliced(Splice(start, end, between.join(copies)))


def rejoined(outline: Outline) -> Outline:
    """Undo each marked split whose two parts differ in nothing else."""
    while join := next(filter(None, (_join(outline, e) for e in entries(outline.root))), None):
        outline = outline.spliced(join)
    return outline


def _join(outline: Outline, entry: Extent) -> Splice | None:
    siblings, text = outline.parent(entry), outline.text
    index = siblings.children.index(entry)
    if siblings.flow or not index:
        return None
    above = siblings.children[index - 1]
    (top, middle), (start, end) = entry_bounds(outline, above), entry_bounds(outline, entry)
    for key, values in axes(entry):
        others = dict(axes(above)).get(key)
        if text[middle:start].lstrip(" ") == _CONTINUED.format(key) and others:
            if not (values.children and others.children):
                return None
            (a, b), (c, d) = _values_bounds(outline, others), _values_bounds(outline, values)
            if (text[top:a], text[b:middle]) == (text[start:c], text[d:end]):
                return Splice(b, c, ", " if values.flow else "")
    return None


def _values_bounds(outline: Outline, values: Extent) -> tuple[int, int]:
    """Return where a list's values start and end. In a block list, that includes comments."""
    first, last = values.children[0], values.children[-1]
    if values.flow:
        return first.start, last.end
    mapping = outline.parent(values)
    key = mapping.children[mapping.children.index(values) - 1]
    return outline.line_end(key.end), outline.line_end(last.end)

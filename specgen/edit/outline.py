"""Where each value of a YAML text starts and ends, and the small edits that build on that."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from specgen.core.diagnostics import Span, SpecgenError
from specgen.files.yaml import Extent, extents, line_starts

_MARK, _REST_OF_LINE = re.compile(r"(?<!\S)#"), re.compile(r".*\n")


class Splice(NamedTuple):
    start: int
    end: int
    text: str = ""


class Outline:
    """One version of a file's text. An edit returns the next version."""

    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text
        self.root = extents(text)
        self._lines = line_starts(text)

    def offset(self, span: Span) -> int:
        return self._lines[span.line - 1] + span.column - 1

    def line_start(self, at: int) -> int:
        return self.text.rfind("\n", 0, at) + 1

    def line_end(self, at: int) -> int:
        """The start of the next line."""
        return self.text.index("\n", at) + 1

    def indent(self, at: int) -> str:
        line = self.text[self.line_start(at) : self.line_end(at)]
        return line[: len(line) - len(line.lstrip(" "))]

    def around(self, at: int) -> list[Extent]:
        """The values that hold this place, the outermost first."""
        return [each for each in walk(self.root) if each.start <= at < each.end]

    def parent(self, part: Extent) -> Extent:
        return next(each for each in walk(self.root) if any(c is part for c in each.children))

    def item_lines(self, item: Extent) -> tuple[int, int]:
        """The lines of an item in a block list, from its dash."""
        line = self.line_start(item.start)
        while line and not self.text[line : item.start].lstrip(" ").startswith("-"):
            line = self.line_start(line - 1)
        return line, self.line_end(item.end)

    def refusal(self, at: int, why: str) -> SpecgenError:
        span = Span(self.path, self.text.count("\n", 0, at) + 1, at - self.line_start(at) + 1)
        hint = "nothing was changed; make this edit by hand"
        return SpecgenError(why, span, hint=hint, rule="unsafe-edit")

    def refuse_anchors(self, parts: Iterable[Extent]) -> None:
        for part in parts:
            if part.anchored:
                raise self.refusal(part.start, "this has a YAML anchor, so other jobs may share it")

    def spliced(self, *splices: Splice) -> Outline:
        """Return the next version of the text. Insertions at one place keep their order."""
        text = self.text
        for start, end, new in sorted(dict.fromkeys(splices), key=lambda each: each[:2])[::-1]:
            text = text[:start] + new + text[end:]
        return Outline(self.path, text)

    def set_key(self, mapping: Extent, key: str, value: str) -> Splice:
        """Replace the value of a key, or add the key at the end."""
        if old := mapping.get(key):
            self.refuse_anchors(walk(old))
            if old.kind == "scalar" and old.start == old.end:
                return Splice(old.start, old.end, f" {value}")
            if old.kind in ("scalar", "alias") or old.flow:
                return Splice(old.start, old.end, value)
            name = mapping.children[mapping.children.index(old) - 1]
            return Splice(name.end, old.end, f": {value}")
        if not mapping.children:
            return Splice(mapping.start, mapping.end, f"{{{key}: {value}}}")
        first, end = mapping.children[0], mapping.children[-1].end
        if mapping.flow:
            return Splice(end, end, f", {key}: {value}")
        indent = " " * (first.start - self.line_start(first.start))
        return Splice(self.line_end(end), self.line_end(end), f"{indent}{key}: {value}\n")

    def comments(self, start: int, end: int) -> list[re.Match[str]]:
        """The comments that begin between two places, each from its `#` to the end of its line."""
        scalars = [each for each in walk(self.root) if each.kind == "scalar" and each.end > start]
        found: list[re.Match[str]] = []
        for mark in _MARK.finditer(self.text, start, end):
            at = mark.start()
            quoted = any(self._text_start(each) <= at < each.end for each in scalars)
            if not quoted and not (found and at < found[-1].end()):
                found += filter(None, [_REST_OF_LINE.match(self.text, at)])
        return found

    def _text_start(self, scalar: Extent) -> int:
        """A comment may follow the `|` that begins a text of several lines."""
        is_block = self.text.startswith(("|", ">"), scalar.start)
        return self.line_end(scalar.start) if is_block else scalar.start

    def delete_key(self, mapping: Extent, key: Extent) -> Splice:
        """Delete a key and its value. The comments in and behind them stay."""
        index = mapping.children.index(key)
        value, following = mapping.children[index + 1], mapping.children[index + 2 :]
        self.refuse_anchors(walk(value))
        line, indent = self.line_start(key.start), " " * (key.start - self.line_start(key.start))
        if mapping.flow and not following:
            start, end = mapping.children[index - 1].end if index else key.start, value.end
            return Splice(
                start, end, "".join(f" {c[0]}{indent}" for c in self.comments(start, end))
            )
        if mapping.flow or (following and self.text[line : key.start].strip()):
            start, end = key.start, following[0].start
            kept = "".join(c[0] + indent for c in self.comments(start, end))
            return Splice(start, end, f" {kept}" if kept and self.text[start - 1] != " " else kept)
        end = self.line_end(value.end)
        return Splice(line, end, "".join(indent + c[0] for c in self.comments(line, end)))

    def delete_item(self, item: Extent) -> Splice:
        """Delete an item of a list that has others too."""
        items = self.parent(item)
        if not items.flow:
            return Splice(*self.item_lines(item))
        index = items.children.index(item)
        if index:
            return Splice(items.children[index - 1].end, item.end)
        return Splice(item.start, items.children[1].start)


def walk(part: Extent) -> Iterator[Extent]:
    yield part
    for child in part.children:
        yield from walk(child)

"""The one module that imports the YAML library.

Nodes are built from parser events, without recursion: that is many times faster than
`safe_load`, keeps positions, source text and repeated keys, and lets limits be counted.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import yaml

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.files.nodes import Document, ListNode, MapNode, Node, Repeat, Scalar, elements
from specgen.files.text import read_text

_PARSER: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def read_yaml(path: Path, shown: str) -> Document:
    return parse_yaml(read_text(path, shown), shown)


def parse_yaml(text: str, shown: str) -> Document:
    builder = _Builder(shown)
    try:
        root = builder.build(_PARSER(text))
    except yaml.YAMLError as error:
        raise _explain(error, text, shown) from None
    except (ValueError, OverflowError):
        raise SpecgenError("an escape names no valid character", Span(shown)) from None
    return Document(shown, text, root, tuple(builder.repeats), builder.size)


def dump_yaml(data: object) -> str:
    """Block-style YAML with keys in their order, no anchors, and scripts as literal blocks."""

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: object) -> bool:
            return True

    def text(dumper: Dumper, value: str) -> yaml.ScalarNode:
        style = "|" if "\n" in value else None
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, style)

    Dumper.add_representer(str, text)
    return yaml.dump(data, Dumper=Dumper, sort_keys=False, width=10_000)


def dump_scalar(text: str) -> str:
    """The text as a YAML value on one line, in quotes unless it is plainly safe without."""
    return text if re.fullmatch(r"[-+]*\w[\w./+-]*", text, re.ASCII) else json.dumps(text)


def dump_node(root: Node) -> str:
    """YAML in which each value keeps its text, and its lack of quotes where YAML allows that."""
    events = [yaml.StreamStartEvent(), yaml.DocumentStartEvent(), *_events(root)]
    events += [yaml.DocumentEndEvent(), yaml.StreamEndEvent()]
    return str(yaml.emit(events, width=limits.TEXT_BYTES, allow_unicode=True))


def _events(node: Node) -> Iterator[yaml.Event]:
    if isinstance(node, Scalar):
        style = "|" if "\n" in node.text else None if node.plain else '"'
        yield yaml.ScalarEvent(None, None, (node.plain, True), node.text, style=style)
    elif isinstance(node, MapNode):
        yield yaml.MappingStartEvent(None, None, True)
        for key, value in node.values.items():
            yield from _events(node.keys[key])
            yield from _events(value)
        yield yaml.MappingEndEvent()
    else:
        yield yaml.SequenceStartEvent(None, None, True, flow_style=True)
        for item in elements(node):
            yield from _events(item)
        yield yaml.SequenceEndEvent()


class Extent(NamedTuple):
    """A value as it is written: from which character of the text to which."""

    start: int
    end: int
    kind: Literal["scalar", "alias", "list", "mapping"]
    text: str = ""
    children: tuple[Extent, ...] = ()
    """A mapping has its keys and values in turn."""
    flow: bool = False
    anchored: bool = False

    def pairs(self) -> list[tuple[Extent, Extent]]:
        both = self.children if self.kind == "mapping" else ()
        return list(zip(both[::2], both[1::2], strict=True))

    def get(self, key: str) -> Extent | None:
        return {name.text: value for name, value in self.pairs()}.get(key)


def line_starts(text: str) -> list[int]:
    """The offset of each line, as YAML counts lines."""
    return [0, *(match.end() for match in re.finditer("[\n\x85\u2028\u2029]", text))]


def extents(text: str) -> Extent:
    """Find where each value starts and ends in valid YAML. Aliases are not followed."""
    stack: list[tuple[Any, list[Extent]]] = [(None, [])]
    parser = _PARSER(text)
    lines = [*line_starts(text), len(text)]

    def at(mark: Any) -> int:
        return int(lines[mark.line] + mark.column)

    try:
        while (event := parser.get_event()) is not None:
            start, end = at(event.start_mark), at(event.end_mark)
            if isinstance(event, yaml.CollectionStartEvent):
                stack.append((event, []))
            elif isinstance(event, yaml.CollectionEndEvent):
                opened, inner = stack.pop()
                flow = bool(opened.flow_style)
                whole = Extent(at(opened.start_mark), end if flow else inner[-1].end, "list")
                if isinstance(event, yaml.MappingEndEvent):
                    whole = whole._replace(kind="mapping")
                whole = whole._replace(children=tuple(inner), flow=flow)
                stack[-1][1].append(whole._replace(anchored=bool(opened.anchor)))
            elif isinstance(event, yaml.ScalarEvent):
                end = start + len(text[start:end].rstrip())
                scalar = Extent(start, end, "scalar", event.value, anchored=bool(event.anchor))
                stack[-1][1].append(scalar)
            elif isinstance(event, yaml.AliasEvent):
                stack[-1][1].append(Extent(start, end, "alias"))
    except yaml.YAMLError:
        raise SpecgenError("the edit would give invalid YAML, so nothing was changed") from None
    return max(stack[0][1], key=lambda each: each.end - each.start, default=Extent(0, 0, "scalar"))


class _Builder:
    def __init__(self, path: str) -> None:
        self.path, self.size = path, 0
        self.repeats: list[Repeat] = []
        self.anchors: dict[str, tuple[Node, int, int]] = {}  # with its size and height

    def build(self, parser: Any) -> Node:
        path, get_event, scalar_event = self.path, parser.get_event, yaml.ScalarEvent
        stack: list[tuple[ListNode | MapNode, list[Node], str | None, int, int]] = []
        children: list[Node] = []
        size = deepest = 0
        long_text = limits.VALUE_CHARACTERS
        while (event := get_event()) is not None:
            kind, mark = type(event), event.start_mark
            if kind is scalar_event:
                text, plain = event.value, not event.style and event.tag is None
                node: Node = Scalar(text, plain, path, mark.line + 1, mark.column + 1)
                children.append(node)
                size += (weight := 1 + len(text) // long_text)
                if event.anchor:
                    self.anchors[event.anchor] = (node, weight, 0)
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                make = MapNode if kind is yaml.MappingStartEvent else ListNode
                opened = make(path, mark.line + 1, mark.column + 1)
                children.append(opened)
                stack.append((opened, children, event.anchor, size, deepest))
                children, size, deepest = [], size + 1, len(stack)
            elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                closed, siblings, anchor, size_before, deepest_before = stack.pop()
                self.fill(closed, children)
                if anchor:
                    self.anchors[anchor] = (closed, size - size_before, deepest - len(stack))
                children, deepest = siblings, max(deepest, deepest_before)
            elif kind is yaml.AliasEvent:
                node, copied, height = self.alias(event)
                children.append(node)
                size, deepest = size + copied, max(deepest, len(stack) + height)
            if size > limits.YAML_NODES or deepest > limits.YAML_DEPTH:
                raise _over_limit(size, Span(path, mark.line + 1, mark.column + 1))
        self.size = size
        return self.only(children)

    def alias(self, event: Any) -> tuple[Node, int, int]:
        if event.anchor not in self.anchors:
            span = Span(self.path, event.start_mark.line + 1, event.start_mark.column + 1)
            message = f"the alias *{event.anchor} has no finished anchor before it"
            raise SpecgenError(message, span, hint="quote a value that starts with *")
        return self.anchors[event.anchor]

    def only(self, documents: list[Node]) -> Node:
        written = [node for node in documents if not isinstance(node, Scalar) or node.text]
        if len(written) > 1:
            raise SpecgenError("the file holds more than one YAML document", written[1].span)
        return written[0] if written else Scalar("", True, self.path)

    def fill(self, node: ListNode | MapNode, children: list[Node]) -> None:
        if isinstance(node, ListNode):
            node.items = children
            return
        keys, values = node.keys, node.values
        merged: list[Node] = []
        pairs = iter(children)
        for key, value in zip(pairs, pairs):  # noqa: B905 (`strict` makes it slower)
            if not isinstance(key, Scalar):
                hint = "quote a value that starts with { or ["
                raise SpecgenError("a key must be plain text", key.span, hint=hint)
            name = key.text
            if name == "<<" and key.plain:
                merged += elements(value)
                continue
            if name in keys:
                self.repeats.append(Repeat(keys[name], values[name], key, value))
            keys[name] = key
            values[name] = value
        if merged:
            node.keys, node.values = {}, {}
            for base in reversed(merged):
                if not isinstance(base, MapNode):
                    raise SpecgenError("`<<` merges only mappings", base.span)
                node.keys |= base.keys
                node.values |= base.values
            node.keys |= keys
            node.values |= values


def _over_limit(size: int, span: Span) -> SpecgenError:
    if size > limits.YAML_NODES:
        message = f"the file expands to more than the limit of {limits.YAML_NODES:,} values"
    else:
        message = f"the file nests deeper than the limit of {limits.YAML_DEPTH} levels"
    return SpecgenError(message, span, rule="over-limit")


def _explain(error: yaml.YAMLError, text: str, shown: str) -> SpecgenError:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        bad = re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text)
        line = text.count("\n", 0, bad.start()) + 1 if bad else 1
        what = f" (U+{ord(bad[0]):04X})" if bad else ""
        return SpecgenError(f"the file holds a control character{what}", Span(shown, line))
    lines = text.split("\n")
    row = min(mark.line, len(lines) - 1)
    span = Span(shown, row + 1, mark.column + 1)
    if "nesting depth" in str(getattr(error, "problem", "")):  # libyaml scans ahead of its events.
        return _over_limit(0, span)
    indent = lines[row][: len(lines[row]) - len(lines[row].lstrip())]
    if "\t" in indent:
        return SpecgenError("a tab indents this line", span, hint="YAML indents with spaces")
    if "\xa0" in indent:
        return SpecgenError("a no-break space indents this line", span, hint="use plain spaces")
    if lines[row].startswith("```"):
        return SpecgenError("a Markdown fence was pasted in", span, hint="delete the ``` lines")
    for number in (row, row - 1)[: row + 1]:
        if gap := re.search("[:-]\xa0", lines[number]):
            place = Span(shown, number + 1, gap.end())
            return SpecgenError(
                f"a no-break space follows `{gap[0][0]}`", place, hint="use a plain one"
            )
    message = f"invalid YAML: {getattr(error, 'problem', error)}"
    context, start = getattr(error, "context", None), getattr(error, "context_mark", None)
    if context and start:
        message += f", {context} that starts on line {start.line + 1}"
    braced = re.search(r"[:,\[-] *\{\w+\}", lines[row])
    return SpecgenError(message, span, hint="quote a value that starts with {" if braced else None)

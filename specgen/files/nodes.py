"""YAML values that remember their source text and their place."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

from specgen.core.diagnostics import Span

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}


@lru_cache(maxsize=4096)
def resolve(text: str) -> str | int | float | bool | None:
    """The value of an unquoted scalar.

    It is a number only if it prints back as written, so `1.10`, `010` and `1:30` stay text, as
    do `no` and dates. Code that needs a number or a switch converts the text itself.
    """
    if text in _WORDS:
        return _WORDS[text]
    if text[-1].isdigit() and not text[0].isalpha() and len(text) < 30:
        for number in (int, float):
            try:
                if str(value := number(text)) == text:
                    return value
            except ValueError:
                continue
    return text


class Node:
    __slots__ = ("_column", "_line", "_path")
    _path: str
    _line: int
    _column: int

    @property
    def span(self) -> Span:
        return tuple.__new__(Span, (self._path, self._line, self._column))  # quicker than Span()

    @property
    def data(self) -> Any:
        """The value as plain lists, dicts and scalars."""
        raise NotImplementedError


class Scalar(Node):
    __slots__ = ("plain", "text")

    def __init__(self, text: str, plain: bool, path: str, line: int = 1, column: int = 1) -> None:
        self.text = text
        self.plain = plain
        self._path = path
        self._line = line
        self._column = column

    @property
    def data(self) -> Any:
        return resolve(self.text) if self.plain else self.text


class ListNode(Node):
    __slots__ = ("items",)

    def __init__(self, path: str, line: int, column: int) -> None:
        self.items: list[Node] = []
        self._path, self._line, self._column = path, line, column

    @property
    def data(self) -> list[Any]:
        return [item.data for item in self.items]


class MapNode(Node):
    """A mapping. Every key is its source text; `keys` holds where each was written."""

    __slots__ = ("keys", "values")

    def __init__(self, path: str, line: int = 1, column: int = 1) -> None:
        self.values: dict[str, Node] = {}
        self.keys: dict[str, Scalar] = {}
        self._path, self._line, self._column = path, line, column

    @property
    def data(self) -> dict[str, Any]:
        return {key: value.data for key, value in self.values.items()}

    def get(self, key: str) -> Node | None:
        """The value of `key`, or None if it is absent or null."""
        node = self.values.get(key)
        return None if node is None or is_null(node) else node

    def text(self, key: str) -> str | None:
        """The source text of a scalar value."""
        node = self.get(key)
        return node.text if isinstance(node, Scalar) else None

    def integer(self, key: str, default: int = 0) -> int:
        """Return a whole number that the schema has checked. It may be written as `8.0`."""
        return int(float(self.text(key) or default))

    def merged(self, other: MapNode | None = None) -> MapNode:
        """Return a copy, in which the keys of `other` replace its own."""
        copy, other = MapNode(*self.span), other or self
        copy.values, copy.keys = self.values | other.values, self.keys | other.keys
        return copy

    def mapping(self, key: str) -> MapNode:
        """A nested mapping, or an empty one."""
        node = self.values.get(key)
        return node if isinstance(node, MapNode) else MapNode(*self.span)

    def texts(self, key: str) -> tuple[str, ...]:
        """The source texts of a list of scalars, or of a single one."""
        return tuple(item.text for item in elements(self.get(key)) if isinstance(item, Scalar))


def is_null(node: Node) -> bool:
    return isinstance(node, Scalar) and node.plain and _WORDS.get(node.text, "") is None


def elements(node: Node | None) -> list[Node]:
    """The items of a list. Anything else stands for a list of itself."""
    if node is None:
        return []
    return node.items if isinstance(node, ListNode) else [node]


def is_on(value: object) -> bool:
    """Whether a switch is on, in any of YAML 1.1's spellings, quoted or not."""
    return str(value).lower() in ("true", "yes", "on", "1")


class Repeat(NamedTuple):
    """A key written twice in one mapping. The second value is the one kept."""

    first_key: Scalar
    first: Node
    second_key: Scalar
    second: Node


class Document(NamedTuple):
    path: str
    text: str
    root: Node
    repeats: tuple[Repeat, ...]
    size: int
    """In values, as the limits count them."""

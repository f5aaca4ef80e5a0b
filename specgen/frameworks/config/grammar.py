"""Why Hydra 1.3 cannot parse an override. A test compares this with Hydra's own parser."""

from __future__ import annotations

import re

from specgen.core import limits
from specgen.shell.bash.words import HOLE

_NAME = r"[A-Za-z_$][\w$-]*"
_PART = rf"(?:{_NAME}|0|[1-9](?:_?\d)*)"
_PACKAGE = rf"(?:{_PART}(?:\.{_PART})+|{_NAME})?"
_KEY = re.compile(rf"(?:[A-Za-z_][\w-]*(?:/[A-Za-z_][\w-]*)+|{_PACKAGE})(?:@{_PACKAGE})?", re.ASCII)
_TOKEN = re.compile(
    r"""(?P<quoted>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
    r"|(?P<reference>\$\{[^}]+\})"
    r"|(?P<sign>[ \t]*[(,:=][ \t]*|[\[{][ \t]*|[ \t]*[)\]}])"
    r"|(?P<text>\\[\\()\[\]{}:=, \t]|[A-Za-z_][\w-]*|[\d/\\+.$%*@?|-]|[ \t]+)",
    re.ASCII | re.DOTALL,
)
_FUNCTIONS = (
    *("bool", "choice", "extend_list", "float", "glob", "int", "interval", "json_str", "range"),
    *("shuffle", "sort", "str", "tag"),
)
_CLOSING = {"[": "]", "{": "}", "(": ")"}
_END, _UNKNOWN = "end", "unknown"
SWEEP = "a comma makes it a sweep; write a list as [a,b], or quote it"


class _Stop(Exception):
    """The message is the fault. It is empty where the rest cannot be judged."""


def is_key(key: str) -> bool:
    return bool(_KEY.fullmatch(key))


def value_fault(value: str) -> str:
    """Say why Hydra refuses the value.

    Empty if it takes it, or might once its unknown parts are filled in.
    """
    if not value or len(value) > limits.OVERRIDE_VALUE_CHARACTERS:
        return ""
    try:
        parser = _Parser(value)
        parser.element(0)
        if parser.kind == ",":
            while parser.take(","):
                parser.element(0)
            return SWEEP
        parser.expect(_END)
    except _Stop as stop:
        return str(stop)
    return ""


def mapping_items(value: str) -> dict[str, str] | None:
    """Return the text of each value in `{name:value,...}`, or None if Hydra cannot parse it."""
    if len(value) > limits.OVERRIDE_VALUE_CHARACTERS:
        return None
    try:
        parser = _Parser(value)
        items = parser.items(0)
        parser.expect(_END)
    except _Stop:
        return None
    return items


def _tokens(value: str) -> list[tuple[str, str]]:
    """Return each token with its kind, up to the first that is unknown or invalid."""
    known, hole, _ = value.partition(HOLE)
    tokens: list[tuple[str, str]] = []
    offset = 0
    while offset < len(known):
        found = _TOKEN.match(known, offset)
        unclosed = known.startswith(("'", '"', "${"), offset) and not (found and found[0][1:])
        if hole and (unclosed or known[offset:] in ("\\", "$")):
            break
        if not found:
            return [*tokens, ("odd", known[offset])]
        tokens.append((found[0].strip() if found["sign"] else str(found.lastgroup), found[0]))
        offset = found.end()
    return [*tokens, (_UNKNOWN if hole else _END, "")]


class _Parser:
    def __init__(self, value: str) -> None:
        self._tokens, self._index = _tokens(value), 0

    @property
    def kind(self) -> str:
        if (kind := self._tokens[self._index][0]) == _UNKNOWN:
            raise _Stop
        return kind

    def take(self, *kinds: str) -> bool:
        taken = self.kind in kinds
        self._index += taken
        return taken

    def expect(self, kind: str) -> None:
        if not self.take(kind):
            raise _Stop(_unexpected(*self._tokens[self._index]))

    def _name_before(self, sign: str) -> str:
        """Return the word here, if `sign` follows it."""
        pair = self._tokens[self._index : self._index + 2]
        return pair[0][1] if [kind for kind, _ in pair] == ["text", sign] else ""

    def element(self, depth: int) -> None:
        if depth > limits.NESTING:
            raise _Stop
        if self._name_before("(") in _FUNCTIONS:
            self._index += 1
            self.items(depth)
        elif self.kind in ("[", "{"):
            self.items(depth)
        elif not self.take("quoted"):
            if self.kind in (",", "]", "}", ")", _END):
                raise _Stop("an item is missing: a list or mapping has no comma at its end")
            self._run("text", "reference", ":")

    def _run(self, *kinds: str) -> None:
        if not self.take(*kinds):
            raise _Stop(_unexpected(*self._tokens[self._index]))
        while self.take(*kinds):
            pass

    def items(self, depth: int) -> dict[str, str]:
        """Read a list, a call or a mapping. Only a mapping has items to return."""
        opening, items = self.kind, {}
        self._index += 1
        more = self.kind not in (_CLOSING[opening], _END)
        while more:
            name = self._key() if opening == "{" else ""
            if opening == "(" and self._name_before("="):
                self._index += 2
            start = self._index
            self.element(depth + 1)
            if name:
                items[name] = self._since(start)
            more = self.take(",")
        self.expect(_CLOSING[opening])
        return items

    def _since(self, start: int) -> str:
        return "".join(text for _, text in self._tokens[start : self._index]).strip()

    def _key(self) -> str:
        start = self._index
        if self.kind == "quoted":
            raise _Stop("a key in a mapping takes no quotes, as in {name:value}")
        if self.kind != "}":
            self._run("text")
        name = self._since(start)
        if not self.take(":"):
            raise _Stop("a mapping is written {name:value,name:value}")
        return name


def _unexpected(kind: str, text: str) -> str:
    if kind in (_END, "]", "}"):
        return "its brackets do not match"
    if kind == "=":
        return "`=` needs quotes"
    if text == "~":
        return "the shell leaves this `~` as it is; write $HOME for the home folder"
    if text[0] in "'\"":
        return "a quote must be closed, and must enclose a whole value"
    if kind in ("text", "reference", ":"):
        return "text cannot follow a closing quote or bracket"
    shown = "a line break" if text == "\n" else f"`{text.strip(' ')}`"
    return f"{shown} needs quotes that reach Hydra, as in key=\"'text'\""

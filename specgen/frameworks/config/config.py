"""The values that a Hydra command line ends up with, each with the place where it was set."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from specgen.core.diagnostics import Note, Span
from specgen.core.sizes import Size, Unknown
from specgen.core.values import Setting
from specgen.files.nodes import MapNode, Node, Scalar, is_null
from specgen.frameworks.config.overrides import Override, Value
from specgen.frameworks.model_shape import FIELDS

_FOLLOWS = re.compile(r"\$\{([\w.]+)\}")
_PAIR = re.compile(r"\s*(\w+)\s*:\s*([^{}\[\]]*)")


class BadValue(Unknown):
    def __init__(self, value: Value, reader: str, expected: str) -> None:
        shown = value.text[:60] or "empty"
        super().__init__(f"{value.key} is {shown}, but {reader} needs {expected}")
        self.value = value


class Config:
    """A framework's subclass names itself, and may know defaults that no file lists."""

    reader = "the trainer"
    joiner = "="

    def __init__(self, defaults: Mapping[str, Value], unread: str) -> None:
        """`unread` says why a key that is not overridden cannot be known, if it cannot."""
        self.defaults = defaults
        self.values: dict[str, Value] = {}
        self.unread = unread

    def apply(self, override: Override) -> None:
        key, value = override.key, override.value
        if override.prefix == "~":
            self.values[key] = value._replace(text="null")
        elif value.text.startswith("{") and value.text.endswith("}") and not value.unknown:
            pairs = [_PAIR.fullmatch(item) for item in value.text[1:-1].split(",") if item.strip()]
            if not all(pairs):
                self.values[key] = value._replace(unknown=f"{key} is given as a nested mapping")
            for pair in filter(None, pairs if all(pairs) else []):
                inner = f"{key}.{pair[1]}"
                self.values[inner] = value._replace(text=pair[2].strip(), key=inner)
        else:
            self.values[key] = value

    def is_set(self, key: str) -> bool:
        return key in self.values

    def get(self, key: str) -> Value:
        """The value in force, after following `${other.key}`. A missing key is null."""
        value = self._written(key)
        for _ in range(8):
            text = value.text.strip("'\"")
            followed = _FOLLOWS.fullmatch(text)
            if value.unknown or "${" not in text:
                return value._replace(text=text)
            if not followed or followed[1].startswith("."):
                break
            target = self._written(followed[1])
            if value.span and not target.span and followed[1] not in self.defaults:
                break
            value = target
        return value._replace(unknown=f"{key} is an interpolation that specgen does not resolve")

    def _written(self, key: str) -> Value:
        if key in self.values:
            return self.values[key]
        parent = key
        while parent := parent.rpartition(".")[0]:
            if (whole := self.values.get(parent)) and (whole.unknown or "${" in whole.text):
                return Value("", key, whole.span, whole.unknown or f"{parent} is set as a whole")
        if self.unread:
            return Value("", key, None, self.unread)
        return self.defaults.get(key) or Value(self.implied(key), key)

    def implied(self, key: str) -> str:
        """The default of a key that `defaults` lacks."""
        return "null"

    def short(self, key: str) -> str:
        """The key as a note shows it."""
        return key

    def known(self, key: str) -> Value:
        value = self.get(key)
        if value.unknown:
            raise Unknown(f"{key} is unknown: {value.unknown}")
        return value

    def text(self, key: str) -> str | None:
        text = self.known(key).text
        return None if text.lower() == "null" else text

    def on(self, key: str) -> bool:
        return (self.text(key) or "").lower() not in ("", "false", "0")

    def note(self, key: str) -> Note:
        value = self.known(key)
        if value.key != key:
            default = "" if value.span else ", which is the default"
            return Note(
                f"{self.short(key)} follows {self.short(value.key)}={value.text}{default}",
                value.span,
            )
        if value.span is None:
            return Note(f"{self.short(key)} is not set, and defaults to {value.text}")
        return Note(f"{self.short(key)}{self.joiner}{value.text}", value.span)

    def size(self, key: str, least: int = 1) -> Size:
        value = self.known(key)
        if re.fullmatch(r"[-+]?\d{1,12}(?:_\d{3}){0,3}", value.text, re.ASCII):
            if int(value.text) >= least:
                return Size(int(value.text), (self.note(key),))
        elif re.fullmatch(r"[\d.]{1,20}(?:e\d+)?|\w+\(.*\)", value.text) or value.span is None:
            raise Unknown(f"{key} is {value.text[:60]}, which is not a plain whole number")
        raise BadValue(
            value, self.reader, "a whole number" + (f" of at least {least}" if least >= 0 else "")
        )

    def optional_size(self, key: str, least: int = 1) -> Size | None:
        return None if self.text(key) is None else self.size(key, least)

    def setting(self, key: str, launch: Span, least: int = 1) -> Setting:
        """A whole number, in the form that Megatron's rules read."""
        value = self.get(key)
        try:
            return Setting((str(self.size(key, least)),), value.span or launch, "", value.key)
        except Unknown as unknown:
            return Setting((), value.span or launch, value.unknown or str(unknown), value.key)

    def model_sizes(self, prefix: str, launch: Span) -> dict[str, Setting]:
        """The sizes of a model's config.json that the keys under `prefix` replace."""
        return {
            name: self.setting(key, launch, least=0)
            for key in self.starting(prefix)
            if (name := re.sub(r"^(?:text|model)_config\.", "", key[len(prefix) :])) in FIELDS
        }

    def may_be_on(self, key: str) -> bool:
        value = self.get(key)
        return bool(value.unknown) or (value.text not in ("[]", "{}") and self.on(key))

    def starting(self, *prefixes: str) -> list[str]:
        """The keys that are set under the prefixes."""
        return [key for key in self.values if key.startswith(prefixes)]


def flattened(node: Node, key: str) -> Iterator[tuple[str, Value]]:
    """Mappings are listed too, as `{}`."""
    if isinstance(node, Scalar):
        yield key, Value("null" if is_null(node) else node.text, key, node.span)
        return
    yield key, Value("{}" if isinstance(node, MapNode) else "[]", key, node.span)
    for name, child in node.values.items() if isinstance(node, MapNode) else ():
        yield from flattened(child, f"{key}.{name}" if key else name)

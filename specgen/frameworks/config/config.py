"""The values that a config and its overrides end up with, each with the place where it was set."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType

from specgen.core import limits
from specgen.core.diagnostics import Diagnostic, Note, Span
from specgen.core.registry import Rule
from specgen.core.sizes import Size, UnknownSize
from specgen.core.values import Setting
from specgen.files.nodes import MapNode, Node, Scalar, is_null
from specgen.frameworks.config.grammar import mapping_items
from specgen.frameworks.config.overrides import Override, Value
from specgen.frameworks.model_shape import FIELDS

_INNERMOST = re.compile(r"\$\{([^${}]*)\}")
_TYPED = re.compile(r"(?i)[-+.]?\d.*|true|false|null|\[\]|\{\}")
"""Texts that would have another type without their quotes."""
_HINTS = {"None": "Hydra spells it null", "": "is a shell variable empty, or misspelled?"}
_NUMBERS = re.compile(r"\s*(\d{1,12})\s*,\s*(\d{1,12})\s*")


class BadSize(UnknownSize):
    def __init__(self, value: Value, config: Config, expected: str) -> None:
        shown = value.text[:60] or "empty"
        super().__init__(f"{value.key} is {shown}, but {config.reader} needs {expected}")
        self.value, self.rule = value, config.value_rule

    def diagnostics(self, launch: Span) -> list[Diagnostic]:
        """Return the finding, if the framework has a rule for such a value."""
        span, hint = self.value.span or launch, _HINTS.get(self.value.text)
        return [self.rule.at(span, str(self), hint=hint)] if self.rule else []


class Config:
    """Values by dotted key, with OmegaConf's interpolations. A mapping has the value `{}`.

    A framework's subclass names itself, and may know defaults that no file lists.
    """

    reader = "the trainer"
    joiner = "="
    resolvers: Mapping[str, Callable[[int, int], int]] = MappingProxyType({})
    value_rule: Rule | None = None
    """Reports a size that is no whole number. Without it, such a size counts as unknown."""

    def __init__(
        self, defaults: Mapping[str, Value], unread: str, values: Mapping[str, Value] | None = None
    ) -> None:
        """`unread` says why a key that is not among `values` cannot be known, if it cannot."""
        self.defaults, self.values, self.unread = defaults, dict(values or {}), unread
        self._resolved: dict[str, Value] = {}

    def apply(self, override: Override) -> None:
        self._resolved.clear()
        removed = override.prefix == "~"
        self._set(override.key, override.value._replace(text="null") if removed else override.value)

    def _set(self, key: str, value: Value) -> None:
        """Replace what the key holds. A mapping is merged in."""
        if not value.text.startswith("{"):
            if (old := self.values.get(key)) and old.text == "{}":
                for inner in self.under(key):
                    del self.values[inner]
            self.values[key] = value
        elif value.unknown or (items := mapping_items(value.text)) is None:
            self.values[key] = value._replace(unknown=value.unknown or f"{key} cannot be read")
        else:
            for name, text in items.items():
                self._set(f"{key}.{name}", value._replace(text=text, key=f"{key}.{name}"))

    def is_set(self, key: str) -> bool:
        return key in self.values

    def has(self, key: str) -> bool:
        return key in self.values and self.values[key].text != "null"

    def under(self, section: str) -> list[str]:
        return self.starting(section + ".")

    def get(self, key: str) -> Value:
        """Return the value in force, after following `${other.key}`. A missing key is null."""
        return self._resolve(key, 0)

    def with_quotes(self, key: str) -> str | None:
        """Return the text in force, in quotes if it was written so. None if it is unknown."""
        value = self.get(key)
        quoted = self.values.get(value.key, value).text.startswith(("'", '"'))
        return None if value.unknown else f"'{value.text}'" if quoted else value.text

    def _resolve(self, key: str, depth: int) -> Value:
        if key not in self._resolved:
            value = self._written(key)
            if (bare := value.text.strip("'\"")) != value.text:
                value = value._replace(text=bare)
            if value.text == "???":
                value = value._replace(unknown=f"{key} is left for the caller to give")
            elif "${" in value.text and not value.unknown:
                reason = f"{key} is an interpolation that specgen does not resolve"
                self._resolved[key] = unresolved = value._replace(unknown=reason)
                followed = self._interpolated(value, depth) if depth < limits.NESTING else None
                value = followed or unresolved
            self._resolved[key] = value
        return self._resolved[key]

    def _interpolated(self, value: Value, depth: int) -> Value | None:
        """Resolve `${...}`. A reference gives the value that it names, so a finding points
        there."""
        text = value.text
        for _ in range(limits.NESTING):
            if not (found := _INNERMOST.search(text)):
                return None if "${" in text else value._replace(text=text)
            result = self._evaluated(found[1].strip(), value, depth)
            if result is None or result.unknown or found[0] == value.text:
                return result
            text = text[: found.start()] + result.text[:300] + text[found.end() :]
        return None

    def _evaluated(self, expression: str, holder: Value, depth: int) -> Value | None:
        name, colon, arguments = expression.partition(":")
        if name in self.resolvers and (numbers := _NUMBERS.fullmatch(arguments)):
            result = self.resolvers[name](int(numbers[1]), int(numbers[2]))
            return holder._replace(text=str(result))
        if colon and name != "oc.select":
            return None
        key, _, default = (arguments if colon else name).partition(",")
        key = _absolute(key.strip(), holder.key)
        target = self._resolve(key, depth + 1)
        if key not in self.values and key not in self.defaults and not target.unknown:
            if colon:
                return holder._replace(text=default.strip().strip("'\"") or "null")
            if holder.span:  # A default may follow a key whose own default is only implied.
                return None
        return None if target.text == "{}" else target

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
        """Return the default of a key that `defaults` lacks."""
        return "null"

    def short(self, key: str) -> str:
        """Return the key as a note shows it."""
        return key

    def known(self, key: str) -> Value:
        value = self.get(key)
        if value.unknown:
            raise UnknownSize(f"{key} is unknown: {value.unknown}")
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
            raise UnknownSize(f"{key} is {value.text[:60]}, which is not a plain whole number")
        raise BadSize(
            value, self, "a whole number" + (f" of at least {least}" if least >= 0 else "")
        )

    def optional_size(self, key: str, least: int = 1) -> Size | None:
        return None if self.text(key) is None else self.size(key, least)

    def setting(self, key: str, launch: Span, least: int = 1) -> Setting:
        """Return a whole number, in the form that Megatron's rules read."""
        value = self.get(key)
        try:
            return Setting((str(self.size(key, least)),), value.span or launch, "", value.key)
        except UnknownSize as unknown:
            return Setting((), value.span or launch, value.unknown or str(unknown), value.key)

    def model_sizes(self, prefix: str, launch: Span) -> dict[str, Setting]:
        """Return the sizes of a model's config.json that the keys under `prefix` replace."""
        return {
            name: self.setting(key, launch, least=0)
            for key in self.starting(prefix)
            if (name := re.sub(r"^(?:text|model)_config\.", "", key[len(prefix) :])) in FIELDS
        }

    def may_be_on(self, key: str) -> bool:
        value = self.get(key)
        return bool(value.unknown) or (value.text not in ("[]", "{}") and self.on(key))

    def starting(self, *prefixes: str) -> list[str]:
        """Return the keys that are set under the prefixes."""
        return [key for key in self.values if key.startswith(prefixes)]


def _absolute(name: str, holder: str) -> str:
    """Resolve a relative key. `.a` is beside the key that holds it, and `..a` one level up."""
    dots = len(name) - len(name.lstrip("."))
    return ".".join([*holder.split(".")[:-dots], name[dots:]]) if dots else name


def flattened(node: Node, key: str) -> Iterator[tuple[str, Value]]:
    """Yield each value under its dotted key. Mappings are listed too, as `{}`."""
    if isinstance(node, Scalar):
        text = f"'{node.text}'" if not node.plain and _TYPED.fullmatch(node.text) else node.text
        yield key, Value("null" if is_null(node) else text, key, node.span)
        return
    yield key, Value("{}" if isinstance(node, MapNode) else "[]", key, node.span)
    for name, child in node.values.items() if isinstance(node, MapNode) else ():
        yield from flattened(child, f"{key}.{name}" if key else name)

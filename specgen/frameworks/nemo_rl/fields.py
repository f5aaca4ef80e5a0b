"""Compares a recipe with the config classes that its entry script gives it to at start-up."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from specgen.core.diagnostics import Diagnostic, Note, Span
from specgen.core.registry import define
from specgen.files import reads
from specgen.frameworks.aspects import Aspect, Coverage
from specgen.frameworks.config.overrides import Value
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.nemo_rl.driver import driver_of
from specgen.frameworks.nemo_rl.launch import NemoRun
from specgen.frameworks.nemo_rl.recipe import compose
from specgen.frameworks.nemo_rl.source import ALGORITHMS, nemo_source

FIELD = define(
    "nemo-rl-field",
    "error",
    """A recipe lacks a required key, or has a value that NeMo-RL's config classes refuse.

The entry script gives the whole config to pydantic, which stops the job at start-up:

    logger: {wandb_enabled: maybe}

Add the key, or correct the value. The classes are read from the checkout, and only if the entry
script validates the config unchanged. The items of a list, and a class with a validator that may
change its input, are not checked. For a recipe without a driver this is a warning, because its
entry script and its overrides are not known.""",
    subject="NeMo-RL",
)
_SWITCH = r"[tfyn]|true|false|yes|no|on|off"
_NO_TEXT = r"null|true|false|\[\]|\{\}|(?:0|[1-9]\d*)(?:\.\d+)?"
_UNSURE = rf"(?s){_NO_TEXT}|[\[{{\s].*|.*\s"
"""Texts whose type is not known if they were quoted, or built by an interpolation."""
_ACCEPTED = {
    "int": ("a whole number", rf"{_SWITCH}|[-+]?(?:[\d_:]+\.?0*|\.0+|0[xob]\w+|[\d_.]+e[-+]?\d+)"),
    "float": ("a number", rf"{_SWITCH}|[-+]?(?:[\d_.:]+(?:e[-+]?\d+)?|0[xob]\w+|\.?(?:inf|nan).*)"),
    "bool": ("true or false", rf"{_SWITCH}|[-+]?[01_.]+(?:e[-+]?\d+)?|0[xob]\w+"),
    "str": ("a text", rf"(?!(?-i:{_NO_TEXT})\Z).*"),
    "NoneType": ("null", "null"),
    "list": ("a list", r"\[\]"),
    "dict": ("a mapping", r"\{\}"),
}
"""Each pattern matches all that pydantic may convert."""
_MATCHES = {name: re.compile(each[1], re.I | re.S).fullmatch for name, each in _ACCEPTED.items()}


class _Problem(NamedTuple):
    key: str
    message: str
    other_kind: bool = False
    """Whether a key such as `enabled` says that the mapping is not meant to be of this class."""


def refused_fields(run: NemoRun, coverage: Coverage) -> list[Diagnostic]:
    """Return what each entry script that may get the recipe refuses."""
    if run.config.unread or not (source := nemo_source(run.context)):
        return []
    project, fields = run.context.project, _Fields(run)
    common: list[_Problem] | None = None
    for entry in [project.relative(run.entry)] if run.entry else _likely_entries(run):
        reads.note(project.root / entry, reads.ENTRY)
        script = project.read_text(entry)
        if "Config(**config)" not in script:
            return []
        line, options = source.validated(script) or (1, None)
        if not options:
            coverage.skip(Aspect.START_UP, f"the config class of {entry} was not followed")
        found, place = fields.problems("", options), Span(entry, line)
        if not (common := [each for each in found if common is None or each in common]):
            break
    return [fields.diagnostic(each, place) for each in common or ()]


def _likely_entries(run: NemoRun) -> list[str]:
    """Return the entry script that a recipe's driver names, or else those of its algorithm."""
    project = run.context.project
    if run.script or not run.path:
        return []
    if driver := _driver(run):
        named = re.findall(r"examples/[\w/]*run_\w+\.py", project.read_text(driver))
        return list(filter(project.exists, named[:1]))
    name = next(filter(run.config.has, ALGORITHMS), None)
    return _entries(run.context, name) if name else []


def _driver(run: NemoRun) -> str | None:
    return None if run.script else driver_of(run.context.project, run.path or "")


@per_context
def _entries(context: Context, algorithm: str) -> list[str]:
    """The plainest name comes last, because a finding names the last."""
    found = context.project.glob(f"examples/**/run_*{algorithm}*.py")
    return sorted(found, key=len, reverse=True)


class _Fields:
    def __init__(self, run: NemoRun) -> None:
        self._run, self._config = run, run.config
        self._has_driver = bool(_driver(run))
        self._overrides = {each.key: each for each in run.line.overrides}
        self._sections = {key.rpartition(".")[0] for key in run.config.values}
        for key in self._overrides:  # `+a.b.c=1` adds the mappings above `c` too.
            while key := key.rpartition(".")[0]:
                self._sections.add(key)

    def problems(self, key: str, options: list[Any] | None) -> list[_Problem]:
        """Return why none of the `options`, from `pydantic.accepted`, takes the key's value."""
        if not options or (text := self._text(key)) is None:
            return []
        if text == "null" and not self._run.entry and not self._has_driver:
            return []  # It may be a blank for the launch to fill in.
        if text == "{}" and (classes := [each for each in options if type(each) is dict]):
            found = [list(self._in_mapping(key, each)) for each in classes]
            nearest = min(found, key=lambda f: (any(p.other_kind for p in f), len(f)))
            return [] if "dict" in options else [p._replace(other_kind=False) for p in nearest]
        if any(_takes(each, text) for each in options):
            return []
        shown = {"{}": "a mapping", "[]": "a list", "": "empty"}.get(text, text[:60])
        needs = " or ".join(dict.fromkeys(map(_shown, options)))
        is_tag = len(options) == 1 and type(options[0]) is list
        return [_Problem(key, f"{key} is {shown}, but NeMo-RL needs {needs}", is_tag)]

    def _in_mapping(self, section: str, cls: dict[str, Any]) -> Iterator[_Problem]:
        for name, (required, options) in cls["fields"].items():
            key = f"{section}.{name}" if section else name
            removed = key in self._overrides and self._overrides[key].prefix == "~"
            if key in self._sections or (not removed and key in self._config.values):
                yield from self.problems(key, options)
            elif required and (removed or key not in self._overrides):
                yield _Problem(key, f"{key} is missing, but NeMo-RL's {cls['name']} requires it")

    def _text(self, key: str) -> str | None:
        """Return the value, with `{}` for a mapping and `[]` for a list. None if it is unknown."""
        value, values = self._config.get(key), self._config.values
        given = self._overrides.get(value.key)
        if given and (given.prefix == "~" or re.match(r"\{|.*[(\\]", given.value.text)):
            return None
        if key in self._sections:
            return "{}" if key not in values or values[key].text == "{}" else None
        written = values.get(value.key, value).text
        is_quoted_or_built = written != value.text
        if value.unknown or (is_quoted_or_built and re.fullmatch(_UNSURE, value.text)):
            return None
        return "[]" if given and written.startswith("[") else value.text

    def diagnostic(self, problem: _Problem, entry: Span) -> Diagnostic:
        value = self._config.get(problem.key)
        notes = [Note("NeMo-RL validates the config here", entry)]
        if not self._run.entry:
            notes.append(Note("this is an error unless an override or a child recipe repairs it"))
        span = value.span or self._section(problem.key.rpartition(".")[0]).span or self._run.span
        severity = FIELD.severity if self._run.entry else "warning"
        return FIELD.at(span, problem.message, *notes, severity=severity, facts=[problem.key])

    def _section(self, key: str) -> Value:
        """Return a section in the file that sets most of it, which many recipes may share."""
        inside = (self._run.written.get(each) for each in self._config.under(key))
        paths = Counter(each.span.path for each in inside if each and each.span)
        values = (
            compose(self._run.context.project, max(paths, key=paths.__getitem__)) if paths else {}
        )
        return values.get(key) or self._config.get(key)


def _takes(option: Any, text: str) -> bool:
    if type(option) is not list:
        return type(option) is str and bool(_MATCHES[option](text))
    [constant] = option
    if type(constant) is bool:
        return bool(_MATCHES["bool"](text)) and text.lower() != str(not constant).lower()
    return text == constant if type(constant) is str else bool(_MATCHES["float"](text))


def _shown(option: Any) -> str:
    if type(option) is list:
        return str(option[0]).lower() if type(option[0]) is bool else str(option[0])
    return _ACCEPTED[option if type(option) is str else "dict"][0]

"""A recipe's values, once its parents, its overrides and its interpolations are applied."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from operator import add, mul

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.registry import define
from specgen.files import reads
from specgen.files.nodes import MapNode, Scalar, elements
from specgen.files.yaml import parse_yaml
from specgen.frameworks.hydra.config import Config, flattened
from specgen.frameworks.hydra.overrides import Override, Value
from specgen.project.project import Project

RECIPE = define(
    "nemo-rl-recipe",
    "error",
    """A recipe's `defaults` names a file that does not exist, or leads back to itself.

Each path is relative to the file that names it:

    defaults: ../grpo_math_1B.yaml

Correct the path. After a move, the number of `../` is the usual mistake.""",
    subject="NeMo-RL",
)
ROLE = "parent config"
_INNERMOST = re.compile(r"\$\{([^${}]*)\}")
_RESOLVERS: dict[str, Callable[[int, int], int]] = {"add": add, "mul": mul, "max": max}
Values = dict[str, Value]


def compose(project: Project, path: str) -> Values:
    """Every key, mappings included. `path` is as output shows it."""
    seen: list[str] = []

    def load(path: str, children: tuple[str, ...]) -> Values:
        seen.append(path)
        if len(seen) > limits.RECIPE_PARENTS:
            message = f"the recipe has more than the limit of {limits.RECIPE_PARENTS} parents"
            raise SpecgenError(message, Span(seen[0]), rule="over-limit")
        reads.note(project.root / path, ROLE)
        parents, own = _parsed(project.read_text(path), path)
        values: Values = {}
        for parent in parents:
            found = project.relative(project.root / os.path.dirname(path) / parent.text)
            reads.note(project.root / found, ROLE)
            if found in (*children, path):
                raise SpecgenError(f"{found} is its own parent", parent.span, rule=RECIPE.id)
            if not project.exists(found):
                raise SpecgenError(f"{found} does not exist", parent.span, rule=RECIPE.id)
            values = _merged(values, load(found, (*children, path)))
        return _merged(values, own) if parents else own

    return load(path, ())


@lru_cache(maxsize=1_024)
def _parsed(text: str, path: str) -> tuple[list[Scalar], Values]:
    root = parse_yaml(text, path).root
    if not isinstance(root, MapNode):
        return [], {}
    parents = [item for item in elements(root.get("defaults")) if isinstance(item, Scalar)]
    return parents, {k: v for k, v in flattened(root, "") if k and k != "defaults"}


def _merged(base: Values, child: Values) -> Values:
    """As OmegaConf merges. `_override_` works only in a section at the top."""
    values, replaced = dict(base), []
    for key, value in child.items():
        old = base.get(key)
        section, _, name = key.partition(".")
        if name == "_override_" and value.text.lower() == "true":
            replaced.append(section + ".")
        elif old and (value.text == "???" or (value.text == "{}" and "${" in old.text)):
            continue
        else:
            values[key] = value
            if old and old.text == "{}" != value.text:
                replaced.append(key + ".")
    gone = tuple(replaced)
    return (
        {k: v for k, v in values.items() if k in child or not k.startswith(gone)}
        if gone
        else values
    )


class Recipe(Config):
    reader = "NeMo-RL"

    def __init__(self, values: Values, unread: str) -> None:
        super().__init__({}, unread)
        self.values = dict(values)
        self._resolved: Values = {}

    def apply(self, override: Override) -> None:
        if override.prefix == "~" or not override.value.text.startswith("{"):
            for key in list(self.under(override.key)):
                del self.values[key]
        super().apply(override)

    def under(self, section: str) -> Iterator[str]:
        prefix = section + "."
        return (key for key in self.values if key.startswith(prefix))

    def has(self, key: str) -> bool:
        return key in self.values and self.values[key].text != "null"

    def on(self, key: str) -> bool:
        return super().on(key) and self.known(key).text.lower() not in ("no", "off")

    def get(self, key: str) -> Value:
        return self._resolve(key, 0)

    def _resolve(self, key: str, depth: int) -> Value:
        if key not in self._resolved:
            value = self._written(key)
            value = value._replace(text=value.text.strip("'\""))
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
        """A reference gives the value that it names, so that a finding points there."""
        text = value.text
        for _ in range(limits.NESTING):
            if not (found := _INNERMOST.search(text)):
                return None if "${" in text else value._replace(text=text)
            name, colon, arguments = found[1].strip().partition(":")
            if colon:
                numbers = re.fullmatch(r"\s*(\d{1,12})\s*,\s*(\d{1,12})\s*", arguments)
                if not numbers or name not in _RESOLVERS:
                    return None
                result = str(_RESOLVERS[name](int(numbers[1]), int(numbers[2])))
            else:
                target = self._resolve(_absolute(name, value.key), depth + 1)
                if target.span is None or target.text == "{}":
                    return None
                if target.unknown or found[0] == value.text:
                    return target
                result = target.text
            text = text[: found.start()] + result[:300] + text[found.end() :]
        return None


def _absolute(name: str, holder: str) -> str:
    """`.a` is beside the key that holds it, and `..a` one level up."""
    dots = len(name) - len(name.lstrip("."))
    return ".".join([*holder.split(".")[:-dots], name[dots:]]) if dots else name

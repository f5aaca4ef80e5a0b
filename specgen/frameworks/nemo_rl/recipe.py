"""A recipe's values, once its parents, its overrides and its interpolations are applied."""

from __future__ import annotations

import os
from functools import lru_cache
from operator import add, mul
from types import MappingProxyType

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.registry import define
from specgen.core.sizes import UnknownSize
from specgen.files import reads
from specgen.files.nodes import MapNode, Scalar, elements
from specgen.files.yaml import parse_yaml
from specgen.frameworks.config.config import Config, flattened
from specgen.frameworks.config.overrides import Value
from specgen.frameworks.scripts import script_files
from specgen.project.project import Project

RECIPE = define(
    "nemo-rl-recipe",
    "error",
    """A recipe's `defaults` names a file that does not exist, or leads back to itself.

Each path is relative to the file that names it:

    defaults: ../grpo_math_1B.yaml

Correct the path. After a move, the number of `../` is the usual mistake. A missing parent outside
the project is listed as not checked.""",
    subject="NeMo-RL",
)
ROLE = "parent config"
Values = dict[str, Value]


def compose(project: Project, path: str, added: list[str] | None = None) -> Values:
    """Return every key, mappings included. `path` is as output shows it.

    `added` collects the keys that the recipe has and its parents lack.

    Raises UnknownSize if a parent may exist only where the job runs.
    """
    seen: list[str] = []
    here = script_files(project, path).here

    def load(path: str, children: tuple[str, ...]) -> Values:
        seen.append(path)
        if len(seen) > limits.RECIPE_PARENTS:
            message = f"the recipe has more than the limit of {limits.RECIPE_PARENTS} parents"
            raise SpecgenError(message, Span(seen[0]), rule="over-limit")
        reads.note(project.root / path, ROLE)
        parents, own = _parsed(project.read_text(path), path)
        values: Values = {}
        for parent in parents:
            whole = os.path.join(project.root, os.path.dirname(path), parent.text)
            found = project.relative(here(whole))
            reads.note(project.root / found, ROLE)
            if found in (*children, path):
                raise SpecgenError(f"{found} is its own parent", parent.span, rule=RECIPE.id)
            if not project.exists(found):
                if _may_be_elsewhere(project, parent.text, found):
                    raise UnknownSize(
                        f"the parent {parent.text} was not found (see checkout_paths)"
                    )
                raise SpecgenError(f"{found} does not exist", parent.span, rule=RECIPE.id)
            values = _merged(values, load(found, (*children, path)))
        if not children and added is not None:
            added.extend(key for key in own if key not in values)
        return _merged(values, own) if parents else own

    return load(path, ())


def _may_be_elsewhere(project: Project, written: str, found: str) -> bool:
    """Whether it is outside the project, or in a submodule that is not checked out."""
    if os.path.isabs(found) or found.startswith("..") or "${" in written:
        return True
    folder = next(each for each in (project.root / found).parents if os.path.isdir(each))
    return not os.listdir(folder)


@lru_cache(maxsize=1_024)
def _parsed(text: str, path: str) -> tuple[list[Scalar], Values]:
    root = parse_yaml(text, path).root
    if not isinstance(root, MapNode):
        return [], {}
    parents = [item for item in elements(root.get("defaults")) if isinstance(item, Scalar)]
    return parents, {k: v for k, v in flattened(root, "") if k and k != "defaults"}


def _merged(base: Values, child: Values) -> Values:
    """Merge a child into its parent, as OmegaConf does.

    `_override_` works only in a section at the top.
    """
    if not base:
        return {key: value for key, value in child.items() if not key.endswith("._override_")}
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


class NemoConfig(Config):
    reader = "NeMo-RL"
    resolvers = MappingProxyType({"add": add, "mul": mul, "max": max})

    def on(self, key: str) -> bool:
        return super().on(key) and self.known(key).text.lower() not in ("no", "off")

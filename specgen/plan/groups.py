"""The `groups`, `labels` and `ignore_paths` of specgen.yaml."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import suggestion
from specgen.files.nodes import MapNode, Scalar, elements
from specgen.project.settings import Settings
from specgen.recipes.selection import Selection

Matcher = Callable[[str], bool]


class Group(NamedTuple):
    name: str
    select: Selection
    claims: Matcher


class Groups(NamedTuple):
    by_name: Mapping[str, Group]
    labels: Mapping[str, tuple[str, ...]]
    """Every label, the groups' own names included, to the groups that it picks."""
    ignores: Matcher


def split_labels(words: Iterable[str], known: Collection[str]) -> list[str]:
    """Comma lists as single labels. A known label may itself hold a comma."""
    labels: list[str] = []
    for word in words:
        labels += [part.strip() for part in word.split(",")]
        labels += [label for label in known if "," in label and f",{label}," in f",{word},"]
    return list(dict.fromkeys(filter(None, labels)))


def read_groups(settings: Settings) -> Groups:
    section = settings.root.mapping("groups")
    groups = {name: _group(name, section.mapping(name)) for name in section.values}
    labels: dict[str, tuple[str, ...]] = {name: (name,) for name in groups}
    stated = settings.root.mapping("labels")
    for label, node in stated.values.items():
        for item in elements(node):
            if isinstance(item, Scalar) and item.text not in groups:
                message = f"the label {label} names the group {item.text}, which does not exist"
                hint = suggestion(item.text, groups)
                raise SpecgenError(message, item.span, hint=hint, rule="invalid-shape")
        labels[label] = (*labels.get(label, ()), *stated.texts(label))
    return Groups(groups, labels, _matcher(settings.root, "ignore_paths"))


def _group(name: str, node: MapNode) -> Group:
    select = node.mapping("select")
    return Group(name, {key: select.texts(key) for key in select.values}, _matcher(node, "paths"))


def _matcher(node: MapNode, key: str) -> Matcher:
    items = [item for item in elements(node.get(key)) if isinstance(item, Scalar)]
    if not items:
        return lambda path: False
    from pathspec import GitIgnoreSpec

    patterns: list[Any] = []
    for item in items:
        if len(re.findall(r"\*+", item.text)) > limits.PATTERN_WILDCARDS:
            message = f"the pattern has more than the limit of {limits.PATTERN_WILDCARDS} wildcards"
            raise SpecgenError(message, item.span, rule="over-limit")
        # git would let "./src" match nothing, and nobody means that.
        text = re.sub(r"^(!?)\./", r"\1/", item.text)
        try:
            patterns += GitIgnoreSpec.from_lines([text]).patterns
        except (ValueError, re.error):
            message = f"{item.text!r} is not a .gitignore pattern"
            raise SpecgenError(message, item.span, rule="invalid-shape") from None
    return GitIgnoreSpec(patterns).match_file

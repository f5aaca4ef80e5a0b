"""The `groups`, `labels`, `ignore_paths` and `scopes.on_request` of specgen.yaml."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.wording import suggestion
from specgen.files.nodes import MapNode, Node, Scalar, elements
from specgen.project.settings import Settings
from specgen.recipes.selection import Selection

Matcher = Callable[[str], bool]


class Group(NamedTuple):
    name: str
    select: Selection
    claims: Matcher
    own: bool
    """False for a preset's group, which a fork or an old checkout may have no jobs for."""
    span: Span


class Groups(NamedTuple):
    by_name: Mapping[str, Group]
    labels: Mapping[str, tuple[str, ...]]
    """Every label, the groups' own names included, to the groups that it picks."""
    ignores: Matcher
    """The project's own `ignore_paths`, which pick no job at all."""
    harmless: Matcher
    """A preset's `ignore_paths`, which still pick a job that is seen to use them."""
    on_request: tuple[str, ...]


def split_labels(words: Iterable[str], known: Collection[str]) -> list[str]:
    """Comma lists as single labels. A known label may itself hold a comma."""
    labels: list[str] = []
    for word in words:
        labels += [part.strip() for part in word.split(",")]
        labels += [label for label in known if "," in label and f",{label}," in f",{word},"]
    return list(dict.fromkeys(filter(None, labels)))


def read_groups(settings: Settings) -> Groups:
    section = settings.root.mapping("groups")
    groups = {name: _group(name, section.mapping(name), settings) for name in section.values}
    labels: dict[str, tuple[str, ...]] = {name: (name,) for name in groups}
    stated = settings.root.mapping("labels")
    for label, node in stated.values.items():
        for item in elements(node):
            if isinstance(item, Scalar) and item.text not in groups:
                message = f"the label {label} names the group {item.text}, which does not exist"
                hint = suggestion(item.text, groups)
                raise SpecgenError(message, item.span, hint=hint, rule="invalid-shape")
        labels[label] = (*labels.get(label, ()), *stated.texts(label))
    ignored = settings.root.get("ignore_paths")
    own, preset = (ignored, None) if is_own(ignored, settings) else (None, ignored)
    on_request = settings.root.mapping("scopes").texts("on_request")
    return Groups(groups, labels, _matcher(own), _matcher(preset), on_request)


def is_own(node: Node | None, settings: Settings) -> bool:
    return bool(node and settings.document and node.span.path == settings.document.path)


def read_select(node: MapNode) -> Selection:
    select = node.mapping("select")
    return {key: select.texts(key) for key in select.values}


def _group(name: str, node: MapNode, settings: Settings) -> Group:
    select, place = node.mapping("select"), node.get("select") or node
    own = any(is_own(each, settings) for each in (place, *select.values.values()))
    return Group(name, read_select(node), _matcher(node.get("paths")), own, place.span)


def _matcher(node: Node | None) -> Matcher:
    items = [item for item in elements(node) if isinstance(item, Scalar)]
    if not items:
        return lambda path: False
    from pathspec import GitIgnoreSpec

    patterns: list[Any] = []
    for item in items:
        if len(re.findall(r"\*+", item.text)) > limits.PATTERN_WILDCARDS:
            message = f"the pattern has more than the limit of {limits.PATTERN_WILDCARDS} wildcards"
            raise SpecgenError(message, item.span, rule="over-limit")
        # git would let "./src" match nothing, and nobody means that.
        text = _hide_parents(re.sub(r"^(!?)\./", r"\1/", item.text))
        try:
            patterns += GitIgnoreSpec.from_lines([text]).patterns
        except (ValueError, re.error):
            message = f"{item.text!r} is not a .gitignore pattern"
            raise SpecgenError(message, item.span, rule="invalid-shape") from None
    spec = GitIgnoreSpec(patterns)
    return lambda path: spec.match_file(_hide_parents(path))


def _hide_parents(text: str) -> str:
    """Hide the ".." of a file outside the project, so that the pattern ".*" does not match it."""
    return re.sub(r"(?:^|(?<=[!/]))\.\.(?=/|$)", "\x01", text)

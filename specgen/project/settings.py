"""specgen.yaml. Keys that one command alone needs are read from `root` into a type of its own."""

from __future__ import annotations

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple

from specgen.core.diagnostics import InvalidInput, Span
from specgen.files.nodes import Document, MapNode, Scalar, is_null, is_on
from specgen.files.yaml import read_yaml

FILE_NAMES = ("specgen.yaml", "specgen.yml")
_PRESETS = Path(__file__).with_name("presets")


class Scopes(NamedTuple):
    known: tuple[str, ...] | None
    disabled: tuple[str, ...]
    aliases: Mapping[str, str]

    @property
    def vocabulary(self) -> tuple[str, ...] | None:
        """The known scopes with their aliases. None where any scope is allowed."""
        return None if self.known is None else (*self.known, *self.aliases)

    def canonical(self, scope: str) -> str:
        return self.aliases.get(scope, scope)

    def is_disabled(self, scope: str) -> bool:
        names = {scope, self.canonical(scope)}
        return any(fnmatchcase(name, pattern) for name in names for pattern in self.disabled)


class Settings(NamedTuple):
    """The project's settings. A list of known values that is None allows any value."""

    root: MapNode
    """All keys, the preset's under the project's own, already checked against the schema."""
    document: Document | None
    recipes: tuple[str, ...]
    model_config: str
    golden: str
    harness: str
    """The `driver` key: "megatron-lm", or "none"."""
    container_only: bool
    scopes: Scopes
    platforms: tuple[str, ...] | None
    environments: tuple[str, ...] | None
    cadences: tuple[str, ...] | None
    severities: Mapping[str, str]
    scripts: tuple[str, ...]
    checkout_paths: tuple[str, ...]
    baseline: str
    megatron: Scalar | None
    """The Megatron Core release, with its place."""

    def place(self, key: str) -> Span | None:
        """Where the project or its preset states `key`. None if it has its default."""
        node = self.root.get(key)
        return node.span if node else None


def detect_preset(folder: Path) -> str | None:
    """The preset that names one of the folder's own folders under `marked_by`."""
    for name in sorted(path.stem for path in _PRESETS.glob("*.yaml")):
        if any(os.path.isdir(folder / mark) for mark in _preset(name).texts("marked_by")):
            return name
    return None


@cache
def _preset(name: str) -> MapNode:
    root = read_yaml(_PRESETS / f"{name}.yaml", f"<{name} preset>").root
    assert isinstance(root, MapNode)
    return root


def load_settings(folder: Path, detected_preset: str | None) -> Settings:
    document = _own_document(folder)
    own = document.root if document and isinstance(document.root, MapNode) else None
    root = MapNode(FILE_NAMES[0])
    preset = (own and own.text("preset")) or detected_preset
    if preset and preset != "none":
        _overlay(root, _preset(preset))
    if own:
        _overlay(root, own)
    return _settings(root, document)


def _own_document(folder: Path) -> Document | None:
    name = next((name for name in FILE_NAMES if (folder / name).is_file()), None)
    if name is None:
        return None
    document = read_yaml(folder / name, name)
    if not is_null(document.root):
        from specgen.files.schema import check_shape

        # An unread key here would silently leave a check or a limit out of force.
        if found := check_shape(document, "specgen"):
            raise InvalidInput([diagnostic._replace(severity="error") for diagnostic in found])
    return document


def _overlay(base: MapNode, layer: MapNode) -> None:
    """Merge `layer` into `base`. Nested mappings are copied, as they may be a preset's."""
    for key, value in layer.values.items():
        below = base.values.get(key)
        if isinstance(below, MapNode) and isinstance(value, MapNode):
            base.values[key] = merged = below.merged()
            _overlay(merged, value)
        else:
            base.values[key], base.keys[key] = value, layer.keys[key]


def _settings(root: MapNode, document: Document | None) -> Settings:
    scopes = root.mapping("scopes")
    recipes, release = _vocabulary(root, "recipes"), root.get("megatron")
    return Settings(
        root=root,
        document=document,
        recipes=("test_cases/recipes/**/*.yaml", "test_cases/recipes/**/*.yml")
        if recipes is None
        else recipes,
        model_config=root.text("model_config")
        or "test_cases/{model}/{test_case}/model_config.yaml",
        golden=root.text("golden")
        or "golden_values/{model}/{test_case}/{environment}_{platforms}.json",
        harness=root.text("driver") or "none",
        container_only=is_on(root.text("container_only")),
        scopes=Scopes(
            _vocabulary(scopes, "known"),
            scopes.texts("disabled"),
            _texts(scopes.mapping("aliases")),
        ),
        platforms=_vocabulary(root, "platforms"),
        environments=_vocabulary(root, "environments"),
        cadences=_vocabulary(root, "cadences"),
        severities=_texts(root.mapping("rules")),
        scripts=root.texts("scripts"),
        checkout_paths=root.texts("checkout_paths"),
        baseline=root.text("baseline") or "specgen-baseline.json",
        megatron=release if isinstance(release, Scalar) and release.text else None,
    )


def _vocabulary(node: MapNode, key: str) -> tuple[str, ...] | None:
    return node.texts(key) if node.get(key) else None


def _texts(node: MapNode) -> dict[str, str]:
    return {key: text for key in node.values if (text := node.text(key))}

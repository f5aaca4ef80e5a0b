"""What the project's own Hydra files say, where it has them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from specgen.diagnostics import SpecgenError
from specgen.load.nodes import MapNode, Node, Scalar, elements, is_null
from specgen.load.yaml_io import read_yaml
from specgen.project.project import Project
from specgen.verl.defaults import CONFIGS
from specgen.verl.overrides import Value

_FOLDER = "verl/trainer/config"


class Layer(NamedTuple):
    """A config file that builds on one of verl's own."""

    base: str
    values: dict[str, Value]


def read_layer(project: Project, folder: str, name: str) -> Layer | None:
    """None unless the file is there, and its defaults list is one of verl's configs and itself."""
    root = _read(project.root, os.path.normpath(os.path.join(folder, name + ".yaml")))
    defaults = elements(root.get("defaults")) if root else []
    names = [item.text if isinstance(item, Scalar) else "" for item in defaults]
    if root is None or not names or names[0] not in CONFIGS or names[1:] not in ([], ["_self_"]):
        return None
    return Layer(names[0], dict(_flattened(root, "")))


def composed_keys(project: Project, engine: str) -> dict[str, Value] | None:
    """Every key of the checkout's PPO config, from the flattened copy that verl keeps current."""
    suffix = "" if engine == "dp" else "_" + engine
    node = _read(project.root, f"{_FOLDER}/_generated_ppo{suffix}_trainer.yaml")
    return None if node is None else _flat_file(node)


@lru_cache(maxsize=16)
def _flat_file(node: MapNode) -> dict[str, Value]:
    return dict(_flattened(node, ""))


def _read(root: Path, path: str) -> MapNode | None:
    if not os.path.isfile(root / path):
        return None
    return _parsed(root, path, os.stat(root / path).st_mtime_ns)


@lru_cache(maxsize=16)
def _parsed(root: Path, path: str, changed: int) -> MapNode | None:
    try:
        node = read_yaml(root / path, path).root
    except SpecgenError:
        return None
    return node if isinstance(node, MapNode) else None


def _flattened(node: Node, key: str) -> Iterator[tuple[str, Value]]:
    """Mappings are listed too, as `{}`."""
    if isinstance(node, Scalar):
        yield key, Value("null" if is_null(node) else node.text, key, node.span)
        return
    yield key, Value("{}" if isinstance(node, MapNode) else "[]", key, node.span)
    for name, child in node.values.items() if isinstance(node, MapNode) else ():
        yield from _flattened(child, f"{key}.{name}" if key else name)

"""What the project's own Hydra files say, where it has them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.files import reads
from specgen.files.nodes import MapNode, Scalar, elements
from specgen.files.text import read_text
from specgen.files.yaml import read_yaml
from specgen.frameworks.config.config import flattened
from specgen.frameworks.config.overrides import Value
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.verl.defaults import CONFIGS
from specgen.project.project import Project

_FOLDER = "verl/trainer/config"
_OLDEST_KNOWN = (0, 9)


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
    return Layer(names[0], dict(flattened(root, "")))


def older_version(project: Project) -> str:
    """The checkout's version, if it is from before the trainer whose rules specgen knows."""
    found = re.match(r"(\d{1,4})\.(\d{1,4})[\w.]*", _text(project, "verl/version/version"))
    return found[0] if found and (int(found[1]), int(found[2])) < _OLDEST_KNOWN else ""


def declared_config(project: Project, module: str) -> tuple[str, str]:
    """The folder and the name in the module's `@hydra.main`, each empty if it is not found."""
    source = _text(project, os.path.join(*module.split(".")) + ".py")
    call = re.search(r"(?m)^@hydra\.main\(([^()]*)", source)
    stated = dict(re.findall(r"config_(path|name)=[\"']([^\"']*)", call[1])) if call else {}
    return stated.get("path", ""), stated.get("name", "")


def config_folder(project: Project) -> str:
    return project.settings.root.text("verl_configs") or _FOLDER


def fork_keys(project: Project, folder: str, name: str) -> dict[str, Value] | None:
    """Every key of a fork's own config, from the flattened copy beside it."""
    for each in (folder, config_folder(project)):
        if node := _read(project.root, os.path.normpath(f"{each}/_generated_{name}.yaml")):
            return _flat_file(node)
    return None


def engines(project: Project) -> list[str]:
    """The choices of `model_engine` that the checkout has."""
    found = project.glob(f"{config_folder(project)}/model_engine/*.yaml")
    return sorted(Path(path).stem for path in found)


def as_defaults(keys: Mapping[str, Value]) -> dict[str, Value]:
    """Drop the places of a checkout's own values, so that no finding points at them."""
    return {key: Value(value.text.replace("???", "null"), key) for key, value in keys.items()}


@per_context
def composed_defaults(context: Context, engine: str) -> dict[str, Value]:
    return as_defaults(composed_keys(context.project, engine) or {})


def composed_keys(project: Project, engine: str) -> dict[str, Value] | None:
    """Every key of the checkout's PPO config, from the flattened copy that verl keeps current."""
    suffix = "" if engine == "dp" else "_" + engine
    node = _read(project.root, f"{config_folder(project)}/_generated_ppo{suffix}_trainer.yaml")
    if node is None:
        # Before verl had config groups, the config itself was flat.
        node = _read(project.root, f"{config_folder(project)}/ppo{suffix}_trainer.yaml")
    return None if node is None or node.get("defaults") else _flat_file(node)


@lru_cache(maxsize=16)
def _flat_file(node: MapNode) -> dict[str, Value]:
    return dict(flattened(node, ""))


def _text(project: Project, path: str) -> str:
    try:
        return read_text(project.root / path, path)
    except SpecgenError:
        return ""


def _read(root: Path, path: str) -> MapNode | None:
    if not reads.is_file(root / path):
        return None
    return _parsed(root, path, os.stat(root / path).st_mtime_ns)


@lru_cache(maxsize=16)
def _parsed(root: Path, path: str, changed: int) -> MapNode | None:
    try:
        node = read_yaml(root / path, path).root
    except SpecgenError:
        return None
    return node if isinstance(node, MapNode) else None

"""What the project's own Hydra files say, where it has them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.files.nodes import MapNode, Scalar, elements
from specgen.files.text import text_or_empty
from specgen.frameworks.config.config import flattened
from specgen.frameworks.config.overrides import Value
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.locate import pinned_version
from specgen.frameworks.program.entry import find_entry
from specgen.frameworks.verl.defaults import CONFIGS
from specgen.shell.commands.command import Command

_FOLDER = "verl/trainer/config"
_OLDEST_KNOWN = (0, 9)


class Layer(NamedTuple):
    """A config file that builds on one of verl's own."""

    base: str
    values: dict[str, Value]


class Declared(NamedTuple):
    """What an entry says in its `@hydra.main`. A part that is not found is empty."""

    path: str
    """Of the entry itself."""
    folder: str = ""
    name: str = ""


@per_context
def source_root(context: Context) -> str | None:
    """Return the folder that holds verl's source, relative to the project."""
    found = context.source("verl", "trainer/main_ppo.py")
    return context.project.relative(found.root) if found else None


def in_source(context: Context, path: str) -> str:
    return os.path.normpath(os.path.join(source_root(context) or "", path))


def read_layer(context: Context, folder: str, name: str) -> Layer | None:
    """Read a config whose defaults list is one of verl's configs and itself. None for any other."""
    root = _read(context, os.path.normpath(os.path.join(folder, name + ".yaml")))
    defaults = elements(root.get("defaults")) if root else []
    names = [item.text if isinstance(item, Scalar) else "" for item in defaults]
    if root is None or not names or names[0] not in CONFIGS or names[1:] not in ([], ["_self_"]):
        return None
    return Layer(names[0], dict(flattened(root, "")))


def older_version(command: Command, context: Context) -> str:
    """Say which verl the command runs, if that is from before the rules that specgen knows.

    A project may keep its copy of verl in a subfolder, together with the scripts.
    """
    entry = find_entry(command, context)
    return _older_version(context, () if isinstance(entry, str) else entry.search)


@per_context
def _older_version(context: Context, search: tuple[str, ...]) -> str:
    folders = (context.project.root / each for each in (*search, source_root(context) or ""))
    own = next(filter(None, (text_or_empty(each / "verl/version/version") for each in folders)), "")
    found = re.match(r"(\d{1,4})\.(\d{1,4})[\w.]*", own or pinned_version(context.project, "verl"))
    if not found or (int(found[1]), int(found[2])) >= _OLDEST_KNOWN:
        return ""
    return f"{'this checkout is' if own else 'the project pins'} verl {found[0]}"


def declared_config(command: Command, context: Context) -> Declared:
    entry = find_entry(command, context)
    if isinstance(entry, str):
        return Declared(os.path.join(*command.entry.split(".")) + ".py")
    return _declared(context, entry.path)


@per_context
def _declared(context: Context, path: str) -> Declared:
    call = re.search(r"(?m)^@hydra\.main\(([^()]*)", text_or_empty(context.project.root / path))
    stated = dict(re.findall(r"config_(path|name)=[\"']([^\"']*)", call[1])) if call else {}
    return Declared(path, stated.get("path", ""), stated.get("name", ""))


def config_folder(context: Context) -> str:
    return context.project.settings.root.text("verl_configs") or in_source(context, _FOLDER)


def fork_keys(context: Context, folder: str, name: str) -> dict[str, Value] | None:
    """Return every key of a fork's own config, from the flattened copy beside it."""
    for each in (folder, config_folder(context)):
        if node := _read(context, os.path.normpath(f"{each}/_generated_{name}.yaml")):
            return _flat_file(context, node)
    return None


@per_context
def engines(context: Context) -> list[str]:
    """Return the choices of `model_engine` that the checkout has."""
    found = context.project.glob(f"{config_folder(context)}/model_engine/*.yaml")
    return sorted(Path(path).stem for path in found)


def as_defaults(keys: Mapping[str, Value]) -> dict[str, Value]:
    """Drop the places of a checkout's own values, so that no finding points at them."""
    return {key: Value(value.text.replace("???", "null"), key) for key, value in keys.items()}


@per_context
def composed_defaults(context: Context, engine: str) -> dict[str, Value]:
    return as_defaults(composed_keys(context, engine) or {})


def composed_keys(context: Context, engine: str) -> dict[str, Value] | None:
    """Every key of the checkout's PPO config, from the flattened copy that verl keeps current."""
    suffix = "" if engine == "dp" else "_" + engine
    node = _read(context, f"{config_folder(context)}/_generated_ppo{suffix}_trainer.yaml")
    if node is None:
        # Before verl had config groups, the config itself was flat.
        node = _read(context, f"{config_folder(context)}/ppo{suffix}_trainer.yaml")
    return None if node is None or node.get("defaults") else _flat_file(context, node)


@per_context
def _flat_file(context: Context, node: MapNode) -> dict[str, Value]:
    return dict(flattened(node, ""))


@per_context
def _read(context: Context, path: str) -> MapNode | None:
    try:
        node = context.project.read_yaml(path).root if context.project.exists(path) else None
    except SpecgenError:
        return None
    return node if isinstance(node, MapNode) else None

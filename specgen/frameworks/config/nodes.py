"""Stands for OmegaConf: a whole config as the values that the Python reader computes with."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from specgen.frameworks.config.config import Config
from specgen.python.stand_ins import OPAQUE
from specgen.python.stand_ins.parsers import stand_in_class
from specgen.python.state import Run
from specgen.python.values import NOTHING, UNKNOWN, Object, may_be_missing

_WORDS = {"null": None, "true": True, "false": False}
_YAML_SWITCHES = ("yes", "no", "on", "off")
_FLOAT = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)


def _get(run: Run, node: Object, key: Any, default: Any = None) -> Any:
    if type(key) is not str or id(node.attrs) in run.lost:
        return run.unknown(node)
    found = node.attrs.get(key, default)
    return run.unknown(default) if may_be_missing(found) else found


DICT_CONFIG = stand_in_class(
    "DictConfig",
    [],
    {"get": _get, "__getitem__": lambda run, node, key: _get(run, node, key, UNKNOWN)},
)
DICT_CONFIG.opaque = True  # It is a mapping too, so `isinstance` cannot say no.
NAMES: dict[str, Any] = {
    "omegaconf.DictConfig": DICT_CONFIG,
    "omegaconf.MISSING": "???",
    **{f"omegaconf.OmegaConf.{name}": OPAQUE for name in ("to_yaml", "to_container", "save")},
    **{f"omegaconf.OmegaConf.{name}": NOTHING for name in ("resolve", "set_struct")},
}


def config_node(tree: Config) -> Any:
    """Return the config as a trainer gets it."""
    children: dict[str, dict[str, None]] = {}
    for key in tree.values:  # `+a.b.c=1` adds the mappings above `c` too.
        while key and key not in (siblings := children.setdefault(key.rpartition(".")[0], {})):
            siblings[key] = None
            key = key.rpartition(".")[0]
    return _node(tree, children, "")


def _node(tree: Config, children: Mapping[str, Mapping[str, None]], key: str) -> Any:
    written = tree.values.get(key)
    if written is None or (written.text == "{}" and not written.unknown):
        inside = children.get(key, ())
        values = {each.rpartition(".")[2]: _node(tree, children, each) for each in inside}
        return Object(DICT_CONFIG, values)
    value = tree.get(key)
    return UNKNOWN if value.unknown else _scalar(value.text, written.text.startswith(("'", '"')))


@lru_cache(maxsize=1_024)
def _scalar(text: str, quoted: bool) -> Any:
    if text.startswith(("[", "{")) or "(" in text or text.lower() in _YAML_SWITCHES:
        return UNKNOWN
    if quoted:  # A second shell may take the quotes off.
        return UNKNOWN if _FLOAT.fullmatch(text) or text.lower() in _WORDS else text
    if re.fullmatch(r"[-+]?\d{1,18}(?:_\d{3}){0,3}", text, re.ASCII):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else _WORDS.get(text.lower(), text)

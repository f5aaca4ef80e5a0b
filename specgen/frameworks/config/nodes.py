"""Stands for OmegaConf: a whole config as the values that the Python reader computes with."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from specgen.frameworks.config.config import Config
from specgen.python.stand_ins import OPAQUE
from specgen.python.stand_ins.parsers import stand_in_class
from specgen.python.state import Run
from specgen.python.values import NOTHING, UNKNOWN, Builtin, Class, Object, may_be_missing, raised

_WORDS = {"null": None, "true": True, "false": False}
_YAML_SWITCHES = ("yes", "no", "on", "off")
_FLOAT = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)


def _get(run: Run, node: Any, key: Any, default: Any = None) -> Any:
    if type(key) is not str or id(node.attrs) in run.lost:
        return run.unknown(node)
    found = node.attrs.get(key, default)
    return run.unknown(default) if may_be_missing(found) else found


def _item(run: Run, node: Any, key: Any) -> Any:
    return _get(run, node, key, UNKNOWN)


DICT_CONFIG = stand_in_class("DictConfig", [], {"get": _get, "__getitem__": _item})
DICT_CONFIG.opaque = True  # It is a mapping too, so `isinstance` cannot say no.
NAMES: dict[str, Any] = {
    "omegaconf.DictConfig": DICT_CONFIG,
    "omegaconf.MISSING": "???",
    **{f"omegaconf.OmegaConf.{name}": OPAQUE for name in ("to_yaml", "to_container", "save")},
    **{f"omegaconf.OmegaConf.{name}": NOTHING for name in ("resolve", "set_struct")},
}


def config_node(config: Config, on_missing: Callable[[Run, str], None] | None = None) -> Any:
    """Return the config as a trainer gets it.

    `on_missing` hears of each key that the trainer reads, and that is absent or `???`.
    """
    children: dict[str, dict[str, None]] = {}
    for key in config.values:  # `+a.b.c=1` adds the mappings above `c` too.
        while key and key not in (siblings := children.setdefault(key.rpartition(".")[0], {})):
            siblings[key] = None
            key = key.rpartition(".")[0]
    places: dict[int, str] = {}

    def absent(run: Run, node: Object, name: str) -> Any:
        if name.startswith(("_", "merge_with")) or hasattr(dict, name):
            return run.unknown(node)
        key = f"{places.get(id(node), '?')}.{name}".lstrip(".")
        if on_missing and id(node) in places:
            on_missing(run, key)
        if key in config.values:
            return run.unknown()
        raise raised(AttributeError, name)

    kind = Class("DictConfig", [DICT_CONFIG], {"__getattr__": Builtin(absent)})
    kind.opaque = True

    def node(key: str) -> Any:
        written = config.values.get(key)
        if written and (written.text != "{}" or written.unknown):
            value, quoted = config.get(key), written.text.startswith(("'", '"'))
            return UNKNOWN if value.unknown else scalar(value.text, quoted)
        inside = [each for each in children.get(key, ()) if not (on_missing and is_blank(each))]
        made = Object(kind, {each.rpartition(".")[2]: node(each) for each in inside})
        made.attrs |= {} if len(inside) == len(children.get(key, ())) else {"get": OPAQUE}
        places[id(made)] = key
        return made

    def is_blank(key: str) -> bool:
        return key in config.values and config.values[key].text == "???"

    return node("")


def is_node(value: Any) -> bool:
    return type(value) is Object and type(value.cls) is Class and DICT_CONFIG in value.cls.mro


@lru_cache(maxsize=1_024)
def scalar(text: str, quoted: bool) -> Any:
    if text.startswith(("[", "{")) or "(" in text or text.lower() in _YAML_SWITCHES:
        return UNKNOWN
    if quoted:  # A second shell may take the quotes off.
        return UNKNOWN if _FLOAT.fullmatch(text) or text.lower() in _WORDS else text
    if re.fullmatch(r"[-+]?\d{1,18}(?:_\d{3}){0,3}", text, re.ASCII):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else _WORDS.get(text.lower(), text)

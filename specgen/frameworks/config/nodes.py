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
_OTHER_NUMBER = re.compile(r"(?i)[-+]?(?:0[xob]\w+|\d[\d_.:]*|\.?(?:inf|nan))")
"""YAML and Hydra's grammar take many of these for numbers, but not the same ones."""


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
    return _Nodes(config, on_missing).node("")


class _Nodes:
    def __init__(self, config: Config, on_missing: Callable[[Run, str], None] | None) -> None:
        self._config, self._on_missing = config, on_missing
        self._children: dict[str, dict[str, None]] = {}
        for key in config.values:  # `+a.b.c=1` adds the mappings above `c` too.
            while key and key not in (own := self._children.setdefault(key.rpartition(".")[0], {})):
                own[key] = None
                key = key.rpartition(".")[0]
        self._keys: dict[int, str] = {}
        self._interpolated: list[tuple[dict[str, Any], str]] = []
        methods = {"__getattr__": Builtin(self._absent), "__setattr__": Builtin(self._store)}
        self._class = Class("DictConfig", [DICT_CONFIG], methods)
        self._class.opaque = True

    def node(self, key: str) -> Any:
        written = self._config.values.get(key)
        if written and (written.text != "{}" or written.unknown):
            return scalar(self._config.with_quotes(key))
        made = Object(self._class)
        self._keys[id(made)] = key
        for child in self._children.get(key, ()):
            name, own = child.rpartition(".")[2], self._config.values.get(child)
            if own and own.text == "???" and self._on_missing:
                made.attrs["get"] = OPAQUE  # Releases differ on what it gives for such a key.
                continue
            made.attrs[name] = self.node(child)
            if own and "${" in own.text:
                self._interpolated.append((made.attrs, name))
        return made

    def _absent(self, run: Run, node: Object, name: str) -> Any:
        if (
            name.startswith(("_", "merge_with"))
            or hasattr(dict, name)
            or id(node) not in self._keys
        ):
            return run.unknown(node)
        key = f"{self._keys[id(node)]}.{name}".lstrip(".")
        if self._on_missing:
            self._on_missing(run, key)
        if key in self._config.values:
            return run.unknown()
        raise raised(AttributeError, name)

    def _store(self, run: Run, node: Object, name: str, value: Any) -> None:
        for attrs, other in self._interpolated:  # Any of them may refer to this key.
            run.write(attrs, other, UNKNOWN)
        run.write(node.attrs, name, value)


def is_node(value: Any) -> bool:
    return type(value) is Object and type(value.cls) is Class and DICT_CONFIG in value.cls.mro


@lru_cache(maxsize=1_024)
def scalar(written: str | None) -> Any:
    """Return the value that a text in a config or an override stands for."""
    if written is None:
        return UNKNOWN
    quoted = written.startswith(("'", '"'))
    text = written[1:-1] if quoted else written
    if text.startswith(("[", "{")) or "(" in text or text.lower() in _YAML_SWITCHES:
        return UNKNOWN
    if re.fullmatch(r"[-+]?0\d+", text):  # YAML reads it as octal, and Hydra's grammar as text.
        return UNKNOWN
    if re.fullmatch(r"[-+]?\d{1,18}(?:_\d{3}){0,3}", text, re.ASCII):
        value: Any = int(text)
    elif _FLOAT.fullmatch(text):
        value = float(text)
    else:
        value = UNKNOWN if _OTHER_NUMBER.fullmatch(text) else _WORDS.get(text.lower(), text)
    return UNKNOWN if quoted and value != text else value  # A second shell may take quotes off.

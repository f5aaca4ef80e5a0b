"""Follows the checkout's own `validate_config` with a launch's whole config."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from specgen.core.diagnostics import Finding, Note
from specgen.core.sizes import Unknown
from specgen.frameworks.aspects import Aspect, Coverage
from specgen.frameworks.config.config import Config
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.source import refusal_findings
from specgen.frameworks.verl.launch import Run, section_engine
from specgen.python import state
from specgen.python.files import Files
from specgen.python.objects import attribute, call
from specgen.python.outcome import Refusal
from specgen.python.reader import Reader
from specgen.python.stand_ins.dataclasses import fields_of
from specgen.python.values import UNKNOWN, Builtin, Class, Object, Partial, Site

_CONFIG, _TRAINER = "verl.utils.config", "verl.trainer.ppo.ray_trainer"
_WORDS = {"null": None, "true": True, "false": False}
_FLOAT = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)


class _NoSuchField(Exception):
    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


def check_source(
    run: Run, context: Context, coverage: Coverage, earlier: Sequence[Finding]
) -> Iterator[Finding]:
    overrides = run.line.overrides
    foreign = any(section_engine(each.key) not in (None, run.selected) for each in overrides)
    if run.config.unread or run.plugged_in or foreign or any("/" in o.key for o in overrides):
        return  # The config is not the flattened one. `hydra-override` says so.
    coverage.claim(Aspect.START_UP)
    tree = Config({}, "", {**(run.all_keys or {}), **run.added})
    for override in overrides:
        tree.apply(override)

    def stated(name: str) -> list[Note]:
        own = {each.key: each.value for each in overrides if f".{each.key}".endswith(f".{name}")}
        return [Note(f"{run.config.short(key)}={v.text[:60]}", v.span) for key, v in own.items()]

    reader = _reader(context)
    outcome = reader.follow(partial(_validate, reader, run, tree))
    if isinstance(outcome.value, Refusal):
        outcome = outcome._replace(refusals=[outcome.value])
    unknown = {each.key.rpartition(".")[2] for each in overrides if each.value.unknown}
    yield from refusal_findings(outcome, "verl", run.span, stated, unknown, earlier)


@per_context
def _reader(context: Context) -> Reader:
    def instantiate(python: state.Run, node: Any, *_: Any, **__: Any) -> Any:
        return _instantiated(reader, python, node, python.site)

    # verl's own base class guards its fields with a __setattr__, which the reader does not follow.
    known = {
        "omegaconf.MISSING": "???",
        "BaseConfig": Class("BaseConfig", (), {}),
        # It loads the model's files, which takes long to follow and decides nothing.
        "HFModelConfig": Builtin(lambda python, **fields: Object(None, Partial(fields))),
        "omega_conf_to_dataclass": Builtin(instantiate),
    }
    reader = Reader(Files(context.project.root), known)
    return reader


def _validate(reader: Reader, run: Run, tree: Config, python: state.Run) -> Refusal | None:
    config = _node(tree, _children(tree), "")
    reference = _truth(lambda: run.has_reference() and (UNKNOWN if run.uses_lora() else True))
    roles = {"use_reference_policy": reference, "use_critic": _truth(lambda: bool(run.critic()))}
    files, module = reader.files, _CONFIG.replace(".", "/") + ".py"
    if files.exists(module) and "def validate_config(" in files.text(module):
        try:
            reader.call(python, _CONFIG, "validate_config", config=config, **roles)
        except _NoSuchField as error:
            return error.refusal
    else:  # Up to verl 0.5 it was a method of the trainer.
        trainer = reader.find(python, _TRAINER, "RayPPOTrainer")
        instance = Object(None, Partial(config=config, **roles))
        call(python, attribute(python, trainer, "_validate_config"), [instance], {})
    return None


def _truth(read: Callable[[], Any]) -> Any:
    with suppress(Unknown):
        return read()
    return UNKNOWN


def _children(tree: Config) -> dict[str, dict[str, None]]:
    """By each mapping's key, the keys in it. `+a.b.c=1` adds the mappings above `c` too."""
    children: dict[str, dict[str, None]] = {}
    for key in tree.values:
        while key and key not in (siblings := children.setdefault(key.rpartition(".")[0], {})):
            siblings[key] = None
            key = key.rpartition(".")[0]
    return children


def _node(tree: Config, children: dict[str, dict[str, None]], key: str) -> Any:
    """Stands for OmegaConf's node."""
    written = tree.values.get(key)
    if written is None or (written.text == "{}" and not written.unknown):
        inside = children.get(key, ())
        values = {each.rpartition(".")[2]: _node(tree, children, each) for each in inside}
        values.update(_methods(values))
        return Object(None, values)
    value = tree.get(key)
    return UNKNOWN if value.unknown else _scalar(value.text, written.text.startswith(("'", '"')))


@lru_cache(maxsize=1_024)
def _scalar(text: str, quoted: bool) -> Any:
    if text.startswith(("[", "{")) or "(" in text:
        return UNKNOWN
    if quoted:  # A second shell may take the quotes off.
        return UNKNOWN if _FLOAT.fullmatch(text) or text.lower() in _WORDS else text
    if re.fullmatch(r"[-+]?\d{1,18}(?:_\d{3}){0,3}", text, re.ASCII):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else _WORDS.get(text.lower(), text)


def _methods(values: dict[str, Any]) -> dict[str, Any]:
    """`get` reads the node as it is when called, since a check may have changed it."""

    def get(python: state.Run, name: Any, default: Any = None) -> Any:
        if type(name) is not str or id(values) in python.lost:
            return python.unknown()
        return values.get(name, default)

    return {"get": Builtin(get)}


def _instantiated(reader: Reader, python: state.Run, node: Any, site: Site | None) -> Any:
    """As Hydra builds the dataclass that `_target_` names. Any other mapping becomes a dict."""
    if type(node) is not Object or "get" not in node.attrs:
        return node if type(node) is not Object else python.unknown()
    fields = {
        name: _instantiated(reader, python, value, site)
        for name, value in node.attrs.items()
        if name != "get"
    }
    if "_target_" not in fields:
        return fields
    target = fields.pop("_target_")
    if type(target) is not str or not target.startswith("verl."):
        return python.unknown()
    module, _, name = target.rpartition(".")
    made = reader.find(python, module, name)
    declared = fields_of(python, made)
    if type(declared) is tuple and site and not (python.uncertain or python.catching):
        for extra in sorted(fields.keys() - {each.name for each in declared}):
            message = f"{name} has no field {extra}"
            raise _NoSuchField(Refusal(site.path, site.node.lineno, message, [extra], [], True))
    instance = call(python, made, [], fields)
    if type(instance) is Object:
        instance.attrs.update(_methods(instance.attrs))
    return instance

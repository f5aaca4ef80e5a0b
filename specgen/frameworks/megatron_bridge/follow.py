"""Follows a recipe, and then Megatron-Bridge's own checks. Importing this loads the reader."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from specgen.core.diagnostics import Span
from specgen.frameworks.config.overrides import Value
from specgen.frameworks.megatron_bridge.fields import FieldNames
from specgen.frameworks.megatron_bridge.reading import UNKNOWN_VALUE, RecipeReading
from specgen.frameworks.megatron_bridge.roles import KEYS
from specgen.frameworks.megatron_bridge.stand_ins import FINALIZED, HOOKS, known_names
from specgen.python.files import Files
from specgen.python.objects import attribute, set_attribute
from specgen.python.outcome import Outcome, Refusal
from specgen.python.reader import Reader
from specgen.python.stand_ins.torch import machine
from specgen.python.state import Run, class_attribute
from specgen.python.values import (
    MISSING,
    SCALARS,
    Builtin,
    Class,
    GaveUp,
    Member,
    Object,
    Raised,
    Site,
    Symbol,
    Unknown,
)

_CHECKS = "megatron.bridge.training.config", "runtime_config_update"
_REPAIRS = (
    *("sync_finetuning_cp_invariants", "sync_offline_packing_alignment"),
    "sync_model_dataset_sequence_length",
)
_INLINE_REPAIR = "config.model.seq_length = config.dataset.seq_length"
"""An older `run_recipe.py` has this line in place of the last of those functions."""
_LEFT_TO_THE_USER = re.compile(r"(?:path|paths|checkpoint|dir|root|file|folder)$")
_ETP = "model.expert_tensor_parallel_size"
_SYMBOLS = {"embedding": "E", "decoder": "t", "mtp": "m", "loss": "L"}


class RecipeFollower:
    def __init__(self, files: Files, names: FieldNames) -> None:
        self.names = names
        self.reader = Reader(files, Reader(files).follow(known_names).value)

    def recipe(self, path: str, name: str, world: int | None) -> RecipeReading:
        module = self.reader.files.module_name(path).removesuffix(".__init__")

        def build(run: Run) -> Any:
            return self.reader.call(run, module, name)

        def build_and_repair(run: Run) -> Any:
            config = build(run)
            for each in _REPAIRS:
                if f"def {each}(" in self._text("recipe_runner"):
                    mode = {"mode": "finetune"} if "finetuning" in each else {}
                    self.reader.call(run, "recipe_runner", each, config, **mode)
            if _INLINE_REPAIR in self._text("run_recipe"):
                length = attribute(run, attribute(run, config, "dataset"), "seq_length")
                set_attribute(run, attribute(run, config, "model"), "seq_length", length)
            return config

        reading = RecipeRun(self, world).of_recipe(build)
        if reading.outcome.refusals:
            again = RecipeRun(self, world).of_recipe(build_and_repair)
            repaired = again.outcome.finished and not again.outcome.refusals
            reading = again if again.outcome.refusals else reading._replace(repaired=repaired)
        return reading

    def _text(self, module: str) -> str:
        path = self.reader.files.module_path(module)
        return self.reader.files.text(path) if path else ""


class RecipeRun:
    """One run of the reader, from a recipe to the end of the checks."""

    def __init__(self, follower: RecipeFollower, world: int | None) -> None:
        self.reader, self.names = follower.reader, follower.names
        self.externals = machine({}, open_env=True, world=world)
        self.values: dict[str, Any] = {}
        """By key, as the checks get them."""
        self.sites: dict[str, Site | Span] = {}
        """Where each key was set, in the order of setting."""
        self.unlisted: list[str] = []

    def of_recipe(self, build: Callable[[Run], Any]) -> RecipeReading:
        return self.follow(lambda run: self.check(run, build(run)), HOOKS, paths=True)

    def follow(self, start: Callable[[Run], Any], hooks: Any, *, paths: bool) -> RecipeReading:
        """Follow `start`. With `paths`, the user may still give the data and the checkpoint."""

        def recording(run: Run) -> None:
            run.places = {}
            try:
                start(run)
            except Raised as error:
                if error.error.cls is NotImplementedError and not self.values:
                    raise GaveUp("the recipe only says that it is not implemented") from None
                raise

        outcome = self.reader.follow(recording, hooks=hooks, externals=self.externals)
        refusals = [r for r in outcome.refusals if not (paths and self._asks_for_a_path(r))]
        if len(refusals) < len(outcome.refusals):  # What then crashes may only lack that path.
            refusals = [each for each in refusals if each.stated]
        return self._reading(outcome._replace(refusals=refusals))

    def _asks_for_a_path(self, refusal: Refusal) -> bool:
        names = filter(_LEFT_TO_THE_USER.search, refusal.read[:4])
        ends = tuple(f".{name}" for name in names)
        return any(key.endswith(ends) and each in (None, "") for key, each in self.values.items())

    def check(self, run: Run, config: Any) -> None:
        """Note the config's values, and follow Megatron-Bridge's checks of it."""
        if type(config) is not Object or not config.attrs:
            raise GaveUp("the recipe's config goes through code that specgen cannot follow")
        self._note(run, config)
        run.places, run.keep_going = None, True
        stated = self.values.get(_ETP)
        self.values[_ETP] = stated or Unknown()

        def finalized(run: Run) -> None:
            for key in KEYS:
                if (value := _at(run, config, key)) is not MISSING and type(value) is not Unknown:
                    self.values[key] = value

        # The recipe's variables apply unless the user has set others.
        variables = config.attrs.get("env_vars")
        for name, value in variables.items() if type(variables) is dict else ():
            if type(value) in SCALARS:
                run.externals["os.environ"].setdefault(name, str(value))
        run.externals[FINALIZED] = Builtin(finalized)
        self.reader.call(run, *_CHECKS, config)

    def _note(self, run: Run, config: Object) -> None:
        sections = dict(_sections(config, ""))
        prefixes = {id(_slots(each)): prefix for prefix, each in sections.items()}
        for prefix, section in sections.items():
            self.values |= {f"{prefix}{name}": each for name, each in _slots(section).items()}
        self.values |= {key: v for key in KEYS if (v := _at(run, config, key)) is not MISSING}
        for (slots, name), (site, _) in (run.places or {}).items():
            if slots in prefixes:
                key, cls = f"{prefixes[slots]}{name}", getattr(sections[prefixes[slots]], "cls", 0)
                self.sites[key] = site
                listed = key in KEYS or type(cls) is not Class or has_field(run, cls, name)
                if not listed and self.names.is_unknown(name):
                    self.unlisted.append(key)

    def _reading(self, outcome: Outcome) -> RecipeReading:
        refusals = outcome.refusals[:1]
        names = {name for each in refusals for name in (*each.read, *each.around)}
        wanted = {*KEYS, *self.unlisted}
        keys = [key for key in self.sites if key in wanted or key.rpartition(".")[2] in names]
        values = {key: self._value(key) for key in (*keys, *KEYS) if key in self.values}
        return RecipeReading(values, outcome._replace(refusals=refusals), self.unlisted)

    def _value(self, key: str) -> Value:
        text, site = _text(self.values[key]), self.sites.get(key)
        span = _span(site, key.rpartition(".")[2]) if isinstance(site, Site) else site
        return Value(text or "", key, span, UNKNOWN_VALUE if text is None else "")


def _slots(section: Any) -> dict[Any, Any]:
    return section.attrs if type(section) is Object else section


def _sections(section: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    yield prefix, section
    for name, each in _slots(section).items() if prefix.count(".") < 2 else ():
        if type(each) is Object or (name == "env_vars" and type(each) is dict):
            yield from _sections(each, f"{prefix}{name}.")


def _at(run: Run, value: Any, key: str) -> Any:
    """Return the value at a dotted key. One in a section that is not known is unknown."""
    for name in key.split("."):
        if type(value) in SCALARS or value is MISSING:
            return MISSING
        if type(value) is not Object or id(value.attrs) in run.lost:
            return Unknown()
        value = value.attrs[name] if name in value.attrs else class_attribute(run, value.cls, name)
    return Unknown() if id(value) in run.lost else value


def has_field(run: Run, cls: Class, name: str) -> bool:
    declared = any(name in each.annotations for each in cls.mro if type(each) is Class)
    return declared or name.startswith("_") or class_attribute(run, cls, name) is not MISSING


def _text(value: Any) -> str | None:
    """Return the value as an override would write it, or None if it is not known."""
    if value is None or type(value) is bool:
        return {None: "null", True: "true", False: "false"}[value]
    if type(value) in SCALARS:
        return str(value)
    if type(value) in (Symbol, Member):
        return str(value.name)
    if type(value) is Object:
        return value.cls.name if type(value.cls) is Class else None
    if type(value) not in (list, tuple):
        return None
    if value and all(type(stage) is list for stage in value):  # A pipeline's layout.
        with suppress(KeyError, TypeError):
            return "|".join("".join(_SYMBOLS[each] for each in stage) for stage in value)
    parts = [_text(each) for each in value]
    return None if None in parts else f"[{','.join(filter(None, parts))}]"


def _span(site: Site, name: str) -> Span:
    """Return the place of the value that the statement gives to `name`."""
    node: ast.expr | ast.stmt = getattr(site.node, "value", None) or site.node
    if not any(getattr(each, "attr", "") == name for each in getattr(site.node, "targets", ())):
        named = (each for each in ast.walk(node) if type(each) is ast.keyword)
        node = next((each.value for each in named if each.arg == name), node)
    return Span(site.path, node.lineno, node.col_offset + 1)

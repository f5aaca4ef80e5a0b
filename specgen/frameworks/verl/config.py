"""Reads the config of a verl launch, and tells which training engine it selects."""

from __future__ import annotations

import os
from functools import lru_cache, partial

from specgen.core.registry import define
from specgen.frameworks.config.compose import Composed, compose, registers_configs
from specgen.frameworks.config.config import Config
from specgen.frameworks.config.overrides import Override, Value, parse_command_line
from specgen.frameworks.framework import Context
from specgen.frameworks.verl import checkout
from specgen.frameworks.verl.defaults import (
    ACTOR,
    CONFIGS,
    ENTRIES,
    IMPLIED,
    INFERENCE,
    REF,
    REWARD,
    ROLLOUT,
    SECTIONS,
    TEACHERS,
    VerlEntry,
    default_values,
)
from specgen.frameworks.verl.models import RoleModels
from specgen.shell.bash.words import chars, place, why_unknown
from specgen.shell.commands.command import Command
from specgen.shell.commands.misspelled_variables import without_misspelled

BAD_VALUE = define(
    "verl-value",
    "error",
    """A size that verl computes with is not a whole number.

Hydra passes `None` and the empty text left by an empty shell variable on as strings, and verl
fails when it first multiplies them:

    actor_rollout_ref.actor.megatron.expert_tensor_parallel_size=None

Write `null` for "unset", or give a number.""",
    subject="verl",
)
_PPO_CONFIGS = ("ppo_trainer", "ppo_megatron_trainer")


class VerlConfig(Config):
    reader = "verl"
    value_rule = BAD_VALUE

    def implied(self, key: str) -> str:
        if key.startswith(TEACHERS):
            suffix = key.partition(".inference.")[2]
            return (INFERENCE | IMPLIED).get(suffix, "null")
        suffix = key.removeprefix(ROLLOUT).removeprefix(REWARD + "rollout.")
        return IMPLIED.get(suffix, "null")

    def short(self, key: str) -> str:
        return key.removeprefix("actor_rollout_ref.")


@lru_cache(maxsize=2_048)
def section_engine(key: str) -> str | None:
    """Return the engine whose selection creates `key`."""
    for engine, (section, critic) in SECTIONS.items():
        if key.startswith((f"{ACTOR}{section}.", f"{REF}{section}.", f"critic.{critic}.")):
            return engine
    return None


class ConfiguredRun:
    """A launch with its config: verl's defaults, the project's files and the overrides."""

    def __init__(self, command: Command, context: Context, *, forks: bool = True) -> None:
        """Without `forks`, a fork's own config is not read."""
        module, words = command.entry, list(command.words)
        if (script := command.script) and script.complete:
            words = without_misspelled(command.words, chars(script.files.read(script.files.script)))
        self.span, self.command, self.caller = command.span, command, context.caller
        entry = ENTRIES.get(module, VerlEntry("recipe", ""))
        self.kind, self.supervised = entry.kind, entry.kind.startswith("sft")
        self.only_hydra = command.strict
        """No other parser reads the command line, so an option that Hydra lacks is refused."""
        self.line = parse_command_line(words, command.remote)
        if command.forwards and not self.line.overrides:  # a wrapper, which runs nothing by itself
            self.line = self.line._replace(open="the script's caller gives the overrides")
        self.group = "engine" if self.supervised else "model_engine"
        self.plugged_in = "--config-dir" in self.line.options or any(
            override.key == "hydra.searchpath" or "@" in override.key
            for override in self.line.overrides
        )
        """Config groups are swapped, or may come from another package."""
        self.older = checkout.older_version(command, context)
        """Names the project's verl, if it is older than the rules."""
        self.own_engines = [] if self.supervised else checkout.engines(context)
        self.all_keys: dict[str, Value] | None = None
        """Every key that Hydra knows, where the checkout's own files tell."""
        self.config: VerlConfig
        self.added: dict[str, Value] = {}
        self.engine: str
        self.selected: str | None
        """The engine that Hydra selects. None where it cannot be known."""
        declared = checkout.declared_config(command, context)
        folder, name, layer = self._config_file(context, module, entry, declared)
        self.is_fork = bool(forks and not layer and self._read_fork(context, folder, name))
        if not self.is_fork:
            self._read_config(context, folder, name, layer, module)
        self.composed: Composed | None = None
        """What Hydra makes of the config's own files, where no flattened copy shows it."""
        # The flattened copy lacks a new key until someone generates it again.
        plain = {each.key for each in self.line.overrides if not each.prefix and "." in each.key}
        if self.all_keys is None or self.plugged_in or layer or plain - self.all_keys.keys():
            self._compose(context, declared, folder, forks=forks)
        for override in self.line.overrides:
            self.config.apply(override)
        self.shape = RoleModels(context.models, self.config, command, words).shape

    def _compose(
        self, context: Context, declared: checkout.Declared, folder: str, *, forks: bool
    ) -> None:
        named = self.line.options.get("--config-name", ())
        is_unknown = why_unknown(named + self.line.options.get("--config-path", ()))
        if is_unknown or not declared.name or "--config-dir" in self.line.options:
            return
        if not (context.project.root / folder).is_dir():
            return
        registers = partial(registers_configs, context, declared.path)
        name, span = chars(named) or declared.name, place(named) if named else None
        self.composed = compose(context, [folder], name, self.line.overrides, span, registers)
        keys = self.composed.values
        is_fork = self.kind == "recipe" and self.config.unread != self.line.open
        if not keys or (is_fork and not forks):
            return
        if is_fork or self.config.unread != self.line.open:
            self._take_engine_from(keys)
            self.is_fork = is_fork
        self.all_keys, self.added, self.plugged_in = keys, {}, False
        own = {} if is_fork else self.config.defaults
        self.config = VerlConfig({**own, **checkout.as_defaults(keys)}, self.line.open)

    @property
    def overrides(self) -> list[Override]:
        """Those that set a value, as far as that can be told from those that pick a group."""
        is_composed = self.composed and self.composed.values
        return self.composed.overrides if self.composed and is_composed else self.line.overrides

    def _read_config(
        self, context: Context, folder: str, name: str, layer: checkout.Layer | None, module: str
    ) -> None:
        base = CONFIGS.get(layer.base if layer else name)
        unread = f"its default is in a config that was not found ({name or module})"
        if base is None and checkout.fork_keys(context, folder, name):
            unread = f"the fork's own trainer may read {name} in another way than verl does"
        self.selected = self._selected_engine(base)
        self.engine = self._intended_engine()
        composed = {} if self.supervised else checkout.composed_defaults(context, self.engine)
        self.added = layer.values if layer else {}
        texts = default_values(self.supervised, self.engine)
        table, own = ({key: Value(each[key], key) for key in each} for each in (texts, base or {}))
        # Defaults have changed between releases, so the checkout's own win over the table.
        defaults = table | composed | own | self.added
        self.config = VerlConfig(defaults, unread if base is None else self.line.open)
        if composed and self.selected and (layer or name in _PPO_CONFIGS):
            self.all_keys = checkout.composed_keys(context, self.selected)

    def _read_fork(self, context: Context, folder: str, name: str) -> bool:
        """Read a fork's own config, and tell whether that worked.

        The flattened copy shows the config only as long as no config group is chosen.
        """
        groups = any("." not in each.key or "/" in each.key for each in self.line.overrides)
        if self.kind != "recipe" or name in CONFIGS or groups or self.plugged_in:
            return False
        if (keys := checkout.fork_keys(context, folder, name)) is None:
            return False
        self.all_keys = keys
        self._take_engine_from(keys)
        self.config = VerlConfig(checkout.as_defaults(keys), self.line.open)
        return True

    def _take_engine_from(self, keys: dict[str, Value]) -> None:
        """Take the engine whose section a whole config has."""
        present = (engine for engine, (section, _) in SECTIONS.items() if ACTOR + section in keys)
        self.engine = ["", *present][-1]
        self.selected = self.engine or None

    def _config_file(
        self, context: Context, module: str, entry: VerlEntry, declared: checkout.Declared
    ) -> tuple[str, str, checkout.Layer | None]:
        """Return the config's folder and name, and its values if it builds on one of verl's."""
        named, path = (self.line.options.get(f"--config-{word}", ()) for word in ("name", "path"))
        stated = (chars(named) or entry.config or declared.name).removesuffix(".yaml")
        if why_unknown(named + path):
            return "", stated if stated in CONFIGS else "", None
        name = stated or module.rpartition(".main_")[2] + "_trainer"
        folder = os.path.join(
            os.path.dirname(declared.path), chars(path) or declared.folder or "config"
        )
        layer = checkout.read_layer(context, folder, name)
        own = not stated or os.path.basename(folder.rstrip("/")) != "config"
        if entry.kind == "recipe" and own and not layer and name in CONFIGS:
            return folder, "", None  # it has a config of its own, under the name of one of verl's
        return folder, name, layer._replace(base=name) if layer and name in CONFIGS else layer

    def _selected_engine(self, base: dict[str, str] | None) -> str | None:
        chosen = [o.value for o in self.line.overrides if o.key == self.group]
        if chosen:
            text = chosen[-1].text.strip("'\"")
            engine = "dp" if text == "fsdp" and self.supervised else text
            return None if chosen[-1].unknown else engine
        return None if base is None or self.line.open else base.get("model_engine", "dp")

    def _intended_engine(self) -> str:
        """The engine that the keys are written for, so that a missing selection is one error."""
        keys = [override.key for override in self.line.overrides if not override.prefix]
        if ACTOR + "engine.tp" in keys or "engine.tp" in keys:
            return "external"
        named = [engine for key in keys if (engine := section_engine(key))]
        if self.selected == "dp" and "megatron" in named:
            return "megatron"
        return self.selected or next(iter(named), "")

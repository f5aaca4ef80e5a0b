"""One verl launch: its config, and the roles that it starts."""

from __future__ import annotations

import os
from functools import lru_cache, partial
from typing import NamedTuple

from specgen.core.diagnostics import Note
from specgen.core.sizes import Size, UnknownSize, product
from specgen.core.values import World
from specgen.core.wording import plural
from specgen.frameworks.config.compose import Composed, compose, registers_configs
from specgen.frameworks.config.overrides import Override, Value, parse_command_line
from specgen.frameworks.framework import Context
from specgen.frameworks.needs import gpus_of
from specgen.frameworks.verl import checkout
from specgen.frameworks.verl.config import VerlConfig
from specgen.frameworks.verl.defaults import (
    ACTOR,
    CONFIGS,
    ENTRIES,
    MODEL,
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

AXES = ("tp", "pp", "cp", "ep", "etp")
_PPO_CONFIGS = ("ppo_trainer", "ppo_megatron_trainer")
_AXIS_KEYS = {
    "megatron": {
        "tp": "tensor_model_parallel_size",
        "pp": "pipeline_model_parallel_size",
        "cp": "context_parallel_size",
        "ep": "expert_model_parallel_size",
    },
    "dp": {"cp": "ulysses_sequence_parallel_size"},
    "veomni": {"cp": "ulysses_parallel_size", "ep": "expert_parallel_size"},
    "torchtitan": {
        "tp": "tensor_parallel_size",
        "pp": "pipeline_parallel_size",
        "cp": "context_parallel_size",
        "ep": "expert_parallel_size",
    },
    "external": {axis: axis for axis in ("tp", "pp", "cp", "ep")},
    "automodel": {axis: f"{axis}_size" for axis in ("tp", "pp", "cp", "ep")},
}


class Trainer(NamedTuple):
    """A role that runs on the training engine."""

    name: str
    prefix: str
    section: str
    """The prefix of its engine's keys."""
    model: str


class Server(NamedTuple):
    """A role that runs on an inference engine."""

    name: str
    prefix: str
    model_path: str


@lru_cache(maxsize=2_048)
def section_engine(key: str) -> str | None:
    """The engine whose selection creates `key`."""
    for engine, (section, critic) in SECTIONS.items():
        if key.startswith((f"{ACTOR}{section}.", f"{REF}{section}.", f"critic.{critic}.")):
            return engine
    return None


class VerlRun:
    def __init__(self, command: Command, context: Context, *, forks: bool = True) -> None:
        """Without `forks`, a fork's own config is not read."""
        module, words = command.entry, list(command.words)
        if (script := command.script) and script.complete:
            words = without_misspelled(command.words, chars(script.files.read(script.files.script)))
        self.span, self._fallback = command.span, context.caller.world
        self._ranks = command.world if command.world.size else self._fallback or command.world
        entry = ENTRIES.get(module, VerlEntry("recipe", ""))
        self.kind, self.supervised = entry.kind, entry.kind.startswith("sft")
        self.only_hydra = command.strict
        """No other parser reads the command line, so an option that Hydra lacks is refused."""
        self.line = parse_command_line(words, command.remote)
        self.group = "engine" if self.supervised else "model_engine"
        self.plugged_in = "--config-dir" in self.line.options or any(
            override.key == "hydra.searchpath" or "@" in override.key
            for override in self.line.overrides
        )
        """Config groups are swapped, or may come from another package."""
        self.older = checkout.older_version(context)
        """Names the project's verl, if it is older than the rules."""
        self.own_engines = [] if self.supervised else checkout.engines(context)
        self.all_keys: dict[str, Value] | None = None
        """Every key that Hydra knows, where the checkout's own files tell."""
        self.config: VerlConfig
        self.added: dict[str, Value] = {}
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
            present = (each for each, (section, _) in SECTIONS.items() if ACTOR + section in keys)
            self.engine = ["", *present][-1]
            self.selected, self.is_fork = self.engine or None, is_fork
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
        defaults = self._defaults(composed, base or {}) | self.added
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
        present = (engine for engine, (section, _) in SECTIONS.items() if ACTOR + section in keys)
        self.all_keys, self.engine = keys, ["", *present][-1]
        self.selected = self.engine or None
        self.config = VerlConfig(checkout.as_defaults(keys), self.line.open)
        return True

    def _defaults(self, composed: dict[str, Value], base: dict[str, str]) -> dict[str, Value]:
        """Collect the defaults.

        They have changed between releases, so the checkout's own come first.
        """
        texts = default_values(self.supervised, self.engine)
        table, own = ({key: Value(each[key], key) for key in each} for each in (texts, base))
        return table | composed | own

    def _config_file(
        self, context: Context, module: str, entry: VerlEntry, declared: checkout.Declared
    ) -> tuple[str, str, checkout.Layer | None]:
        """Its folder, its name, and its values if it builds on one of verl's configs."""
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
            return (
                None if chosen[-1].unknown else "dp" if text == "fsdp" and self.supervised else text
            )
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

    def gpus(self, prefix: str, least: int = 1) -> Size:
        """The size of the pool whose `nnodes` and `n_gpus_per_node` are under `prefix`."""
        nodes = self.config.size(prefix + "nnodes", least)
        return product(nodes, self.config.size(prefix + "n_gpus_per_node", least))

    def world(self) -> World:
        keys = ("trainer.nnodes", "trainer.n_gpus_per_node")
        if self.kind == "sft":
            return self._ranks
        try:
            nodes, per_node = (self.config.size(key) for key in keys)
        except UnknownSize as unknown:
            return self._fallback or World(None, str(unknown))
        defaults = [key for key in keys if self.config.get(key).span is None]
        if self._fallback and len(defaults) == 2:
            return self._fallback
        origin = f"{plural(nodes, 'node')} x {per_node}"
        origin += f" (verl's default for {' and '.join(defaults)})" if defaults else ""
        span = nodes.notes[0].span or per_node.notes[0].span
        return World(nodes * per_node, origin, span, per_node)

    def world_size(self) -> Size:
        return gpus_of(self.world())

    def main(self) -> Trainer:
        if self.supervised:
            return Trainer("trainer", "", "engine.", "model.")
        return self._trainer("actor", ACTOR, MODEL)

    def _trainer(self, name: str, prefix: str, model: str) -> Trainer:
        section = SECTIONS.get(self.engine, ("engine", "engine"))[name == "critic"]
        return Trainer(name, prefix, f"{prefix}{section}.", model)

    def reference(self) -> list[Trainer]:
        if not self.has_reference() or self.uses_lora():
            return []
        return [self._trainer("reference", REF, MODEL)]

    def has_reference(self) -> bool:
        on = self.config.on
        return not self.supervised and (
            on(ACTOR + "use_kl_loss") or on("algorithm.use_kl_in_reward")
        )

    def uses_lora(self) -> bool:
        return any(
            self.config.on(MODEL + key) for key in ("lora_rank", "lora.rank", "lora_adapter_path")
        )

    def critic(self) -> list[Trainer]:
        if self.supervised:
            return []
        if self.config.text("critic.enable") is None:
            active = self.config.text("algorithm.adv_estimator") == "gae"
        else:
            active = self.config.on("critic.enable")
        return [self._trainer("critic", "critic.", "critic.model.")] if active else []

    def rollout(self) -> list[Server]:
        return [] if self.supervised else [Server("rollout", ROLLOUT, MODEL + "path")]

    def reward_model(self) -> list[Server]:
        active = not self.supervised and self.config.on(REWARD + "enable")
        return (
            [Server("reward model", REWARD + "rollout.", REWARD + "model_path")] if active else []
        )

    def teachers(self) -> list[Server]:
        if self.supervised or not self.config.on("distillation.enabled"):
            return []
        named = (key.split(".")[2] for key in self.config.values if key.startswith(TEACHERS))
        names = [name for name in dict.fromkeys(named) if name != "teacher_model"]
        return [
            Server(
                f"teacher {name}" if names else "teacher",
                f"{TEACHERS}{name}.inference.",
                f"{TEACHERS}{name}.model_path",
            )
            for name in names or ["teacher_model"]
        ]

    def roles(self) -> tuple[list[Trainer], list[Server], list[str]]:
        """The active roles, and the reasons why others may be active too."""
        if self.kind == "generation":
            return [], self.rollout(), []
        trainers, servers, uncertain = [self.main()], self.rollout(), []
        for find in (self.reference, self.critic, self.reward_model, self.teachers):
            try:
                for role in find():
                    if isinstance(role, Trainer):
                        trainers.append(role)
                    else:
                        servers.append(role)
            except UnknownSize as unknown:
                uncertain.append(
                    f"there may be a {find.__name__.replace('_', ' ').rstrip('s')}: {unknown}"
                )
        return trainers, servers, uncertain

    def axis(self, role: Trainer, name: str) -> Size:
        """`tp`, `pp`, `cp`, `ep` or `etp`. Ulysses sequence parallelism counts as `cp`."""
        if self.engine not in _AXIS_KEYS:
            raise UnknownSize(f"the training engine is {self.engine or 'unknown'}")
        if name == "etp":
            key = role.section + "expert_tensor_parallel_size"
            key = role.section + "etp" if self.engine == "external" else key
            own = self.config.optional_size(key)
            return own or self.axis(role, "tp")
        if (suffix := _AXIS_KEYS[self.engine].get(name)) is None:
            return Size(1)
        # A fork's config may have the size only in its engine's section.
        only_inner = self.is_fork and self.config.get(role.prefix + suffix).text == "null"
        if self.engine == "dp" and not self.supervised and not only_inner:
            outer = self.config.size(role.prefix + suffix)
            if outer > 1 or not self.config.is_set(role.section + suffix):
                return outer
        return self.config.size(role.section + suffix)

    def data_parallel(self, role: Trainer) -> Size | None:
        """Return DP, or None where the grid does not fit, which the grid rules report."""
        world = self.world_size()
        grid = product(*(self.axis(role, name) for name in ("tp", "pp", "cp")))
        if world % grid:
            return None
        size = world // grid
        split = "TP x PP x CP" if self.engine not in ("dp", "veomni") else "Ulysses size"
        return Size(
            size, (Note(f"DP {size} = {plural(world, 'GPU')} / {split} {grid}"), *world.notes)
        )

    def replica(self, role: Server) -> Size:
        """How many GPUs one inference replica takes."""
        size, prefix = self.config.size, role.prefix
        width = size(prefix + "tensor_model_parallel_size")
        if self.config.on(prefix + "disaggregation.enabled"):
            split = prefix + "disaggregation."
            decode = self.config.optional_size(split + "decode_tensor_model_parallel_size") or width
            halves = (
                product(width, size(split + "prefill_replicas")),
                product(decode, size(split + "decode_replicas")),
            )
            width = Size(halves[0] + halves[1], halves[0].notes + halves[1].notes)
        others = (
            size(prefix + key) for key in ("data_parallel_size", "pipeline_model_parallel_size")
        )
        return product(width, *(other for other in others if other > 1))

    def streams(self) -> bool:
        """Whether samples arrive one by one, so that there is no train batch."""
        if self.kind == "recipe":
            return self.config.get("data.train_batch_size").text == "0"
        return self.kind == "fully-async"

    def separate_async(self) -> bool:
        if self.kind != "ppo" or self.config.text("trainer.v1.trainer_mode") != "separate_async":
            return False
        return self.config.on("trainer.use_v1")

    def own_pool(self, role: Server) -> str | None:
        """The prefix of the role's pool, if it has one besides the training GPUs."""
        if role.prefix.startswith(TEACHERS):
            return "distillation."
        if role.prefix.startswith(REWARD):
            return REWARD if self.config.on(REWARD + "enable_resource_pool") else None
        if self.kind == "generation":
            return "trainer."
        if self.kind in ("one-step-off", "fully-async"):
            return "rollout."
        if self.kind == "recipe" and self.config.is_set("rollout.n_gpus_per_node"):
            return "rollout."
        return ROLLOUT if self.separate_async() else None

"""One NeMo-RL launch: its recipe, and how it shares out its cluster."""

from __future__ import annotations

import os
import re
from functools import cached_property
from typing import NamedTuple

from specgen.core.sizes import Size, UnknownSize, product
from specgen.core.values import World
from specgen.core.wording import plural
from specgen.frameworks.config.overrides import parse_command_line
from specgen.frameworks.framework import Context
from specgen.frameworks.model_shape import Shape
from specgen.frameworks.needs import gpus_of
from specgen.frameworks.nemo_rl.recipe import ROLE, NemoConfig, Values, compose
from specgen.shell.bash.words import HOLE, Text, after, chars, flag_value, known
from specgen.shell.commands.command import Command

NODES, PER_NODE = "cluster.num_nodes", "cluster.gpus_per_node"
GENERATION = "policy.generation."
RESOURCES = GENERATION + "colocated.resources."
_REWARD = "env.reward_model."
_TEACHERS = "on_policy_distillation."


class GenerationSizeMissing(UnknownSize):
    """Generation is not colocated, and the recipe does not say what it takes."""


class Pools(NamedTuple):
    """Nodes, and the GPUs on each. A count below 1 means that the other roles leave none."""

    nodes: int
    per_node: int
    generation: Size | None
    """Its GPUs, where it has a pool of its own."""
    taken: tuple[Size, ...]
    """What other roles take from the cluster. Each prints as "1 node for generation" does."""


class NemoRun:
    def __init__(self, command: Command, context: Context) -> None:
        self.span, self.script, self.context = command.span, command.script, context
        self._words = command.line
        self.line = parse_command_line(list(command.line), command.remote)
        self.entry = None
        """The entry script's file, if a shell script starts it."""
        if command.script and not command.is_file:
            entry, folder = known(command.entry, self.span), dict(command.env).get("PWD")
            self.entry = command.script.files.locate(entry, folder)
        self.path = command.entry if command.is_file else self._config_path(command)
        self.written: Values = {}
        """The recipe without the overrides."""
        self.added: list[str] = []
        """The keys of the recipe that its parents lack."""
        self.unread = "" if self.path else "the recipe that the script starts was not found"
        """Why the recipe could not be read."""
        try:
            self.written = compose(context.project, self.path, self.added) if self.path else {}
        except UnknownSize as why:
            self.unread = str(why)
        # An override that cannot be read may replace any value.
        values = {} if self.line.open else self.written
        self.config = NemoConfig({}, self.line.open or self.unread, values)
        for override in self.line.overrides:
            self.config.apply(override)

    def _config_path(self, command: Command) -> str | None:
        if command.script is None:
            return None
        files, folder = command.script.files, dict(command.env).get("PWD")
        name = flag_value(command.line, "--config")
        if name is None and (entry := self.entry):
            pattern = r"""__file__\),\s*"configs",\s*"([\w.-]+\.yaml)\""""
            if default := re.search(pattern, chars(files.read(entry))):
                name = known(os.path.join(os.path.dirname(entry), "configs", default[1]), self.span)
        path = name and files.locate(name, folder, ROLE)
        return files.shown(path) if path else None

    def confirm(self, module: str, words: str) -> None:
        """Raise UnknownSize in a checkout whose modules lack the check with these words in it.

        `module` is a pattern. An older release may accept the setting, and a newer one may only
        have moved the check. A fork may have given the package another name.
        """
        project = self.context.project
        package = "nemo_rl"
        if not (project.root / package).is_dir():
            if not (renamed := project.glob("*/distributed/virtual_cluster.py")):
                return
            package = renamed[0].partition("/")[0]
        path = f"{package}/{module}"
        if not any(words in project.read_text(each) for each in project.glob(path)):
            raise UnknownSize(f"the rule fails, but NeMo-RL's own check was not found in {path}")

    def trainers(self) -> list[str]:
        """Return the sections of the roles that run on the training GPUs."""
        others = {"teacher": "distillation", "value": "ppo"}
        has = self.config.has
        return ["policy", *(role for role, method in others.items() if has(role) and has(method))]

    def backend(self, role: str) -> str:
        """Return `megatron` or `dtensor`, or else how many are enabled: `both` or `none`."""
        on = [n for n in ("megatron", "dtensor") if self.config.on(f"{role}.{n}_cfg.enabled")]
        return on[0] if len(on) == 1 else "both" if on else "none"

    @property
    def generates(self) -> bool:
        has = self.config.has
        return has(GENERATION + "backend") and not any(map(has, ("sft", "dpo", "rm")))

    @cached_property
    def pools(self) -> Pools:
        config = self.config
        if config.unread:  # Other roles may take a part of the cluster.
            raise UnknownSize(config.unread)
        nodes, per_node = int(config.size(NODES)), int(config.size(PER_NODE))
        if not self.generates:
            return Pools(nodes, per_node, None, ())
        taken, generation = [], None
        if self._has_reward_model():
            key, unit = ("gpus_per_node", "GPU") if nodes == 1 else ("num_nodes", "node")
            taken.append(size := _for(config.size(f"{_REWARD}resources.{key}", 0), unit, "rewards"))
            nodes, per_node = (1, per_node - size) if nodes == 1 else (nodes - size, per_node)
        if config.on(_TEACHERS + "enabled") and config.on(
            _TEACHERS + "non_colocated_teachers.enabled"
        ):
            taken.append(_for(self._teacher_nodes(), "node", "teachers"))
            nodes -= taken[-1]
        if config.text(key := GENERATION + "colocated.enabled") and not config.on(key):
            needed = RESOURCES + ("gpus_per_node" if nodes == 1 else "num_nodes")
            if config.text(needed) is None:
                raise GenerationSizeMissing(f"generation is not colocated, so it needs {needed}")
            if nodes == 1:
                generation = config.size(needed)
                taken.append(_for(generation, "GPU", "generation"))
                per_node -= generation
            else:
                taken.append(_for(config.size(needed), "node", "generation"))
                own = config.optional_size(RESOURCES + "gpus_per_node") or config.size(PER_NODE)
                generation = product(taken[-1], own)
                nodes -= taken[-1]
        return Pools(nodes, per_node, generation, tuple(taken))

    def _has_reward_model(self) -> bool:
        config = self.config
        if not config.has(_REWARD + "resources"):
            return False
        names = [config.get(key).text for key in config.under("data") if key.endswith(".env_name")]
        if ("reward_model" in names or not names) and config.on(_REWARD + "enabled"):
            return True
        if "reward_model" in names or config.on(_REWARD + "enabled"):
            raise UnknownSize("releases differ on whether this recipe starts its reward model")
        return False

    def _teacher_nodes(self) -> Size:
        config, pools = self.config, _TEACHERS + "non_colocated_teachers."
        merge = (
            config.text(_TEACHERS + "deduplicate_shared_teacher_checkpoints") or "true"
        ).lower()
        sizes: dict[str, Size] = {}
        for key in config.under(_TEACHERS + "teacher_model_by_agent_name"):
            alias = key.rpartition(".")[2]
            own = config.optional_size(f"{pools}teacher_overrides.{alias}.num_nodes")
            size = own or config.optional_size(pools + "default_teacher_cfg.num_nodes") or Size(1)
            sizes.setdefault(config.known(key).text if merge == "true" else alias, size)
        return Size(sum(sizes.values()), tuple(n for size in sizes.values() for n in size.notes))

    @cached_property
    def world(self) -> World:
        try:
            nodes, per_node, _, taken = self.pools
        except UnknownSize as unknown:
            return self.context.caller.world or World(None, str(unknown))
        whole, each = self.config.size(NODES), self.config.size(PER_NODE)
        origin = ", less ".join([f"{plural(whole, 'node')} x {each}", *map(format, taken)])
        size = nodes * per_node if min(nodes, per_node) > 0 else None
        # A repair counts nodes, which are not the cluster's once other roles take some.
        return World(
            size, origin, (whole if whole > 1 else each).notes[0].span, None if taken else per_node
        )

    def gpus(self) -> Size:
        """Count the GPUs that train."""
        return gpus_of(self.world)

    def shape(self, role: str) -> Shape:
        shape = self.context.models.find(self._model(role), role == "policy", self.script)
        return shape.overridden(self.config.model_sizes(f"{role}.hf_config_overrides.", self.span))

    def _model(self, role: str) -> Text | None:
        value = self.config.get(f"{role}.model_name")
        if HOLE in value.text:
            word = next(w for w in reversed(self._words) if value.text in chars(w))
            return after(word, chars(word).find("=") + 1)
        stated = not value.unknown and value.text != "null"
        return known(value.text, value.span) if stated and value.span else None


def _for(size: Size, unit: str, role: str) -> Size:
    return Size(size, size.notes, f"{plural(size, unit)} for {role}")

"""The roles that a verl launch starts, and their sizes."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from specgen.core.diagnostics import Note
from specgen.core.sizes import Size, UnknownSize, product
from specgen.core.values import World
from specgen.core.wording import plural
from specgen.frameworks.needs import gpus_of
from specgen.frameworks.verl.config import ConfiguredRun
from specgen.frameworks.verl.defaults import (
    ACTOR,
    MODEL,
    REF,
    REWARD,
    ROLLOUT,
    SECTIONS,
    TEACHERS,
)

AXES = ("tp", "pp", "cp", "ep", "etp")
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


class VerlRun(ConfiguredRun):
    def gpus(self, prefix: str, least: int = 1) -> Size:
        """Return the size of the pool whose `nnodes` and `n_gpus_per_node` are under `prefix`."""
        nodes = self.config.size(prefix + "nnodes", least)
        return product(nodes, self.config.size(prefix + "n_gpus_per_node", least))

    @cached_property
    def world(self) -> World:
        keys = ("trainer.nnodes", "trainer.n_gpus_per_node")
        if self.kind == "sft":
            return self.caller.completed(self.command.world)
        try:
            nodes, per_node = (self.config.size(key) for key in keys)
        except UnknownSize as unknown:
            return self.caller.world or World(None, str(unknown))
        defaults = [key for key in keys if self.config.get(key).span is None]
        if self.caller.world and len(defaults) == 2:
            return self.caller.world
        origin = f"{plural(nodes, 'node')} x {per_node}"
        origin += f" (verl's default for {' and '.join(defaults)})" if defaults else ""
        span = nodes.notes[0].span or per_node.notes[0].span
        return World(nodes * per_node, origin, span, per_node)

    def world_size(self) -> Size:
        return gpus_of(self.world)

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
        """Return the active roles, and the reasons why others may be active too."""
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

    def grid(self, role: Trainer) -> str:
        """Return the prefix of the keys that hold the role's parallel sizes.

        The Megatron workers of an older verl take every role's sizes from the process groups,
        which the actor creates.
        """
        return (self.main() if self.older and self.engine == "megatron" else role).section

    def axis(self, role: Trainer, name: str) -> Size:
        """Return `tp`, `pp`, `cp`, `ep` or `etp`. Ulysses sequence parallelism counts as `cp`."""
        if self.engine not in _AXIS_KEYS:
            raise UnknownSize(f"the training engine is {self.engine or 'unknown'}")
        if name == "etp":
            key = "etp" if self.engine == "external" else "expert_tensor_parallel_size"
            return self.config.optional_size(self.grid(role) + key) or self.axis(role, "tp")
        if (suffix := _AXIS_KEYS[self.engine].get(name)) is None:
            return Size(1)
        # A fork's config may have the size only in its engine's section.
        only_inner = self.is_fork and self.config.get(role.prefix + suffix).text == "null"
        if self.engine == "dp" and not self.supervised and not only_inner:
            outer = self.config.size(role.prefix + suffix)
            if outer > 1 or not self.config.is_set(role.section + suffix):
                return outer
        return self.config.size(self.grid(role) + suffix)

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
        """Return how many GPUs one inference replica takes."""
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

    def has_no_steps(self) -> bool:
        """Whether the launch may end before its first training step."""
        totals = (self.config.get(f"trainer.total_{n}").text for n in ("epochs", "training_steps"))
        return self.config.may_be_on("trainer.val_only") or "0" in totals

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
        """Return the prefix of the role's pool, if it has one besides the training GPUs."""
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

"""All rules over one verl launch."""

from __future__ import annotations

from collections.abc import Iterator

from specgen.core.diagnostics import Finding, Unchecked
from specgen.frameworks.aspects import Aspect
from specgen.frameworks.config.rules import OVERRIDE
from specgen.frameworks.framework import Context, Launch, Role
from specgen.frameworks.megatron.check import check_launch
from specgen.frameworks.megatron.installed import chosen_release
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.frameworks.needs import Demand, Floors
from specgen.frameworks.verl import checkout, resources
from specgen.frameworks.verl.config import BAD_VALUE
from specgen.frameworks.verl.defaults import ROLLOUT
from specgen.frameworks.verl.launch import VerlRun
from specgen.frameworks.verl.layout import role_layouts
from specgen.frameworks.verl.rules import batch, grid, hydra, pools, rollout
from specgen.frameworks.verl.to_megatron import role_launch
from specgen.shell.commands.command import Command

# verl has changed what these refuse, or what it does in place of refusing.
_BY_RELEASE = frozenset(
    rule.id
    for rule in (
        *(BAD_VALUE, hydra.ENGINE_FIELD, grid.DYNAMIC, grid.MISMATCH, grid.BRIDGE),
        *(batch.TRAIN_BATCH, batch.MINI_BATCH, batch.MICRO_BATCH),
        *(rollout.ENGINE, rollout.EXPERT, rollout.CONTEXT),
        *(pools.POOL, pools.ASYNC),
    )
)
_NOT_ABOUT_LAYOUT = (
    BAD_VALUE.id,
    OVERRIDE.id,
    hydra.ENGINE_FIELD.id,
    grid.BRIDGE.id,
    rollout.ENGINE.id,
)


def _training_launches(run: VerlRun) -> list[MegatronLaunch]:
    """Return each active Megatron role, but for those that only repeat an earlier one."""
    distinct: dict[object, MegatronLaunch] = {}
    for role in run.roles()[0] if run.engine == "megatron" else ():
        launch = role_launch(run, role)
        sizes = frozenset((flag, s.words, s.unknown) for flag, s in launch.args.items())
        distinct.setdefault(sizes, launch)
    return list(distinct.values())


class VerlLaunch(Launch):
    def __init__(self, command: Command, context: Context) -> None:
        super().__init__(command, context)
        self.run = VerlRun(command, context)
        self.world = self.run.world

    def check(self) -> Iterator[Finding]:
        run, context = self.run, self.context
        found = list(self._by_rules())
        if run.older:
            reason = f"the rule is that of verl 0.10, and {run.older}"
            found = [each for each in found if each.rule not in _BY_RELEASE]
            found += (Unchecked(rule, run.span.path, reason) for rule in sorted(_BY_RELEASE))
        yield from context.models.with_table_notes(found)
        if not (run.all_keys and checkout.source_root(context)):
            return
        if not run.is_fork:
            self.coverage.sources.add(checkout.in_source(context, "verl") + "/")
        if run.kind in ("ppo", "sft", "sft-ray"):
            from specgen.frameworks.verl.source import check_source

            refused = check_source(run, context, self.coverage, found)
            yield from context.models.with_table_notes(refused)

    def _by_rules(self) -> Iterator[Finding]:
        run, context, coverage = self.run, self.context, self.coverage
        trainers, _, uncertain = run.roles()
        coverage.claim(Aspect.FLAGS, Aspect.LAYOUT, Aspect.MODEL)
        if missing := run.shape(run.main().model + "path").missing:
            coverage.skip(Aspect.MODEL, missing)
        yield from hydra.check(run)
        for reason in uncertain:
            yield Unchecked("world-size", run.span.path, reason)
        for index, launch in enumerate(_training_launches(run)):
            labelled = launch if index else launch._replace(label="")
            yield from check_launch(labelled, context, coverage=coverage)
        yield from grid.check(run, trainers)
        # A fork has trainers of its own, which may not use its defaults as verl would.
        as_verl = VerlRun(self.command, context, forks=False) if run.is_fork else run
        trainers, servers, _ = as_verl.roles()
        yield from batch.check(as_verl, trainers)
        if run.is_fork and run.config.is_set(ROLLOUT + "tensor_model_parallel_size"):
            # The script sizes a rollout, so the fork starts one.
            yield from rollout.check_sizes(run, run.rollout())
            servers = servers[1:]
        yield from rollout.check(as_verl, servers)
        yield from pools.check(as_verl)
        yield from resources.check_placement(as_verl)

    def roles(self) -> tuple[Role, ...]:
        return role_layouts(self.run, chosen_release(self.context).release)

    def demand(self) -> Demand:
        return resources.demand(self.run)

    def floors(self) -> Floors:
        return resources.floors(self.run)

    def check_inputs(self) -> Iterator[Finding]:
        return resources.check_resume(self, self.run)

    def is_about_layout(self, rule: str) -> bool:
        return rule not in _NOT_ABOUT_LAYOUT

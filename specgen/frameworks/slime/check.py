"""All rules over one slime launch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from specgen.core.diagnostics import Diagnostic, Finding, Unchecked
from specgen.core.sizes import UnknownSize
from specgen.core.values import Setting
from specgen.core.wording import plural
from specgen.frameworks.allocation import ENGINE_PLACEMENT
from specgen.frameworks.aspects import ALL_RULES, Aspect
from specgen.frameworks.checks import attempt
from specgen.frameworks.framework import Context, Launch, Role
from specgen.frameworks.megatron.arguments import GBS, MBS
from specgen.frameworks.megatron.flags import find_flag
from specgen.frameworks.megatron.forks import check_as_pinned
from specgen.frameworks.megatron.installed import chosen_release
from specgen.frameworks.megatron.layout import describe
from specgen.frameworks.megatron.translate import (
    DISTRIBUTED_OPTIMIZER,
    NO_TRAINING,
    from_flags,
    savings,
)
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.frameworks.needs import Demand, Floors
from specgen.frameworks.program.rules import TRAINER_ARGUMENT
from specgen.frameworks.slime import resources, rules, shape
from specgen.frameworks.slime.claim import only_converts
from specgen.frameworks.slime.launch import SlimeRun
from specgen.shell.commands.command import Command

_PINNED_RELEASE = 16
_OTHER_SETTINGS = (
    *("--spec", "--custom-model-provider-path", "--custom-config-path", "--megatron-config-path"),
)


class SlimeLaunch(Launch):
    megatron: MegatronLaunch

    def __init__(self, command: Command, context: Context) -> None:
        super().__init__(command, context)
        self.run = SlimeRun(command, context)
        self.world = self.run.world
        self.megatron = _as_slime_sets(self.run, chosen_release(context).release)

    def check(self) -> Iterator[Finding]:
        found = list(self._by_rules())
        yield from found
        if source := self.context.source("slime", "utils/arguments.py"):
            from specgen.frameworks.slime.source import check_source

            yield from check_source(self.run, self.context, source.root, self.coverage, found)

    def _by_rules(self) -> Iterator[Finding]:
        run = self.run
        if run.config.is_set("--train-backend") and not run.on_megatron:
            yield Unchecked(ALL_RULES, run.span.path, "--train-backend may not be Megatron")
        elif run.trains:
            yield from check_as_pinned(
                self.megatron, self.context, self.coverage, _PINNED_RELEASE, "slime"
            )
            yield from self.context.models.with_table_notes(shape.check(run, self.context))
        yield from rules.check(run)
        yield from attempt(ENGINE_PLACEMENT, run.span, resources.check_placement(run))

    def roles(self) -> list[Role]:
        training = describe(self.megatron, chosen_release(self.context).release)
        return [training, _rollout(self.run)] if self.run.has_engines else [training]

    def demand(self) -> Demand:
        return resources.demand(self.run)

    def floors(self) -> Floors:
        find = partial(resources.rollout_floor, self.run, self.context)
        return {"rollout": find} if self.run.has_engines else {}

    def is_about_layout(self, rule: str) -> bool:
        return rule not in (shape.SHAPE.id, TRAINER_ARGUMENT.id)


class Conversion(Launch):
    """slime's converter builds the model that its flags state, whatever the checkpoint holds."""

    def check(self) -> Iterator[Finding]:
        self.coverage.claim(Aspect.MODEL)
        found = shape.check(SlimeRun(self.command, self.context), self.context)
        for each in self.context.models.with_table_notes(found):
            yield each._replace(severity="warning") if isinstance(each, Diagnostic) else each

    def roles(self) -> list[Role]:
        return []


def read_launch(command: Command, context: Context) -> Launch:
    return (Conversion if only_converts(command) else SlimeLaunch)(command, context)


def _as_slime_sets(run: SlimeRun, release: int) -> MegatronLaunch:
    """Return the flags, with what slime sets before Megatron checks them."""
    config, on = run.config, Setting((), run.span)
    args = {DISTRIBUTED_OPTIMIZER: on, **run.flags.args}
    if "--fp16" not in args:
        args.setdefault("--bf16", on)
    if not run.flags.open_args:
        args.setdefault(MBS, Setting(("1",), run.span, "", "slime's default"))
    if steps := args.get("--num-steps-per-rollout"):
        with suppress(UnknownSize):
            words = (str(run.samples() // config.size("--num-steps-per-rollout") or 1),)
            args.setdefault(GBS, steps._replace(words=words, spelling="--num-steps-per-rollout"))
    # The length is a placeholder, so the peak of memory cannot be estimated from it.
    args.pop("--seq-length", None)
    # The estimate reads Megatron's own flags itself.
    own = (flag for flag in config.values if not find_flag(flag, release))
    others = {flag: flag in args for flag in _OTHER_SETTINGS}
    saved = savings(config, own, others | {NO_TRAINING: config.get("--num-rollout").text == "0"})
    return run.flags._replace(
        world=run.world,
        args=args,
        mode="pretraining",
        layout_only=True,
        model_unknown="the script does not state it",
        configs=() if any(others.values()) else from_flags(config, "-"),
        state_savings=tuple(saved) if run.trains and run.on_megatron else None,
    )


def _rollout(run: SlimeRun) -> Role:
    try:
        engine, pp, dp, ep = run.engine(), run.sglang("pp"), run.sglang("dp"), run.sglang("ep")
    except UnknownSize:
        return Role("rollout", None, None, None, 1, None)
    world, replicas = None, ""
    with suppress(UnknownSize):
        world = int(run.rollout_gpus())
        replicas = f"{world // engine} of "
    where = "the training GPUs" if run.config.is_set("--colocate") else "a pool of its own"
    rows = ("engine", "sglang"), ("replicas", f"{replicas}{plural(engine, 'GPU')} each, on {where}")
    tp = engine // pp
    return Role("rollout", world, tp, int(pp), 1, int(ep), tp // ep or None, int(dp), 1, rows)

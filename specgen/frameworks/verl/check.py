"""All rules over one verl launch."""

from __future__ import annotations

from collections.abc import Iterator

from specgen.core.diagnostics import Finding, Unchecked
from specgen.frameworks.launch import Launch
from specgen.frameworks.megatron.check import check_launch
from specgen.frameworks.verl.launch import Run
from specgen.frameworks.verl.rule_dsl import BAD_VALUE
from specgen.frameworks.verl.rules import batch, grid, hydra, pools, rollout
from specgen.frameworks.verl.to_megatron import role_launch
from specgen.project.project import Project

# verl has changed what these refuse, or what it does in place of refusing.
_BY_RELEASE = frozenset(
    rule.id
    for rule in (
        *(BAD_VALUE, hydra.ENGINE_FIELD, grid.DYNAMIC, grid.MISMATCH),
        *(batch.TRAIN_BATCH, batch.MINI_BATCH, batch.MICRO_BATCH),
        *(rollout.ENGINE, rollout.EXPERT, rollout.CONTEXT),
        *(pools.POOL, pools.ASYNC),
    )
)


def training_launches(run: Run) -> list[Launch]:
    """Each active Megatron role, but for those that only repeat an earlier one."""
    distinct: dict[object, Launch] = {}
    for role in run.roles()[0] if run.engine == "megatron" else ():
        launch = role_launch(run, role)
        sizes = frozenset((flag, s.words, s.unknown) for flag, s in launch.args.items())
        distinct.setdefault(sizes, launch)
    return list(distinct.values())


def check_run(run: Run, release: int, project: Project) -> Iterator[Finding]:
    if not run.older:
        yield from _findings(run, release, project)
        return
    reason = f"the rule is that of verl 0.10, and this checkout is verl {run.older}"
    yield from (Unchecked(rule, run.span.path, reason) for rule in sorted(_BY_RELEASE))
    yield from (each for each in _findings(run, release, project) if each.rule not in _BY_RELEASE)


def _findings(run: Run, release: int, project: Project) -> Iterator[Finding]:
    trainers, servers, doubts = run.roles()
    yield from hydra.check(run)
    for doubt in doubts:
        yield Unchecked("world-size", run.span.path, doubt)
    for index, launch in enumerate(training_launches(run)):
        yield from check_launch(launch if index else launch._replace(label=""), release, project)
    yield from grid.check(run, trainers)
    yield from batch.check(run, trainers)
    yield from rollout.check(run, servers)
    yield from pools.check(run)

"""All rules over one verl launch."""

from __future__ import annotations

from collections.abc import Iterator

from specgen.diagnostics import Finding, Unchecked
from specgen.launch import Launch
from specgen.megatron.check import check_launch
from specgen.project.project import Project
from specgen.verl import batch_rules, grid_rules, hydra_rules, pool_rules, rollout_rules
from specgen.verl.checks import BAD_VALUE
from specgen.verl.megatron import role_launch
from specgen.verl.run import Run

# verl has changed what these refuse, or what it does in place of refusing.
_BY_RELEASE = frozenset(
    rule.id
    for rule in (
        *(BAD_VALUE, hydra_rules.ENGINE_FIELD, grid_rules.DYNAMIC, grid_rules.MISMATCH),
        *(batch_rules.TRAIN_BATCH, batch_rules.MINI_BATCH, batch_rules.MICRO_BATCH),
        *(rollout_rules.ENGINE, rollout_rules.EXPERT, rollout_rules.CONTEXT),
        *(pool_rules.POOL, pool_rules.ASYNC),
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
    yield from hydra_rules.check(run)
    for doubt in doubts:
        yield Unchecked("world-size", run.span.path, doubt)
    for index, launch in enumerate(training_launches(run)):
        yield from check_launch(launch if index else launch._replace(label=""), release, project)
    yield from grid_rules.check(run, trainers)
    yield from batch_rules.check(run, trainers)
    yield from rollout_rules.check(run, servers)
    yield from pool_rules.check(run)

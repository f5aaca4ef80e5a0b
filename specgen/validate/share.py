"""Checks a scope's recipes, jobs, scripts and unused files, on two cores where that pays."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from specgen.core.diagnostics import Finding, SpecgenError
from specgen.frameworks.aspects import Examined
from specgen.recipes.job import Job
from specgen.validate.checker import Checker
from specgen.validate.parallel import in_background
from specgen.validate.scope import CheckScope


class _Checked(NamedTuple):
    """What checking one job or file found. It may come from another process."""

    findings: list[Finding]
    inactive: list[Finding]
    files: set[str]
    absent_entries: list[str]
    used_source: bool | None
    launches: set[Examined]


def check_shared(checker: Checker, scope: CheckScope) -> None:
    """Check all that the scope holds.

    The findings are added in the suite's order, whichever process found them.
    """
    jobs = [job for job in checker.suite.jobs if job.id in scope.jobs]
    goldens = [path for path, kind in scope.unused.items() if kind == "golden"]
    configs = [path for path, kind in scope.unused.items() if kind == "config"]
    # Jobs of one config share most of their work, so they stay together.
    order = sorted(range(len(jobs)), key=lambda index: _by_config(checker, jobs[index]))
    queue: list[Job | str] = [*(jobs[index] for index in order), *configs, *sorted(scope.scripts)]
    order += range(len(jobs), len(queue) + len(goldens))
    work = partial(_check, Checker(checker.suite, checker.context), scope)
    with in_background(work, goldens) as finish_goldens:
        # The first one loads the rules and Megatron's source, which the next process then has.
        done = work(queue[:1])
        with in_background(work, queue[1:]) as finish:
            for path in (*checker.suite.recipes, *checker.suite.broken):
                if path in scope.recipes:
                    checker.check_recipe(path)
            done += (each for piece in (*finish(), *finish_goldens()) for each in piece)
    for index, each in sorted(zip(order, done, strict=True), key=lambda pair: pair[0]):
        checker.findings += each.findings
        checker.inactive += each.inactive
        checker.files |= each.files
        checker.launches |= each.launches
        checker.absent_entries += ((jobs[index], path) for path in each.absent_entries)
        if each.used_source is not None:
            checker.context.used_source = checker.context.used_source or each.used_source
    checker.jobs += len(jobs)


def _by_config(checker: Checker, job: Job) -> tuple[bool, str]:
    """Give the order in which jobs are checked.

    A job without a config comes last, as it may not load the rules.
    """
    config = None
    with suppress(SpecgenError):  # It is reported when the job is checked.
        config = checker.suite.files(job).config
    return not config, config or ""


def _check(worker: Checker, scope: CheckScope, items: Sequence[Job | str]) -> list[_Checked]:
    done = []
    for item in items:
        worker.findings, worker.inactive, worker.files, worker.absent_entries = [], [], set(), []
        worker.launches = set()
        if isinstance(item, Job):
            worker.check_jobs([item])
        elif item in scope.scripts:
            worker.check_script(item)
        elif scope.unused[item] == "config":
            worker.check_lone_config(item, worker.context.caller.world)
        else:
            worker.check_lone_golden(item)
        absent, used = [path for _, path in worker.absent_entries], worker.context.used_source
        done.append(
            _Checked(worker.findings, worker.inactive, worker.files, absent, used, worker.launches)
        )
    return done

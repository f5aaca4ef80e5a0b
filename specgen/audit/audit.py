"""What a suite tests: how each job is judged, which flags the jobs pass, and what never runs."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from specgen.audit.comments import comments
from specgen.audit.coverage import FlagUse, Use, flag_coverage
from specgen.audit.history import History, disabling_commits
from specgen.audit.images import OldGolden, older_than_image
from specgen.audit.redundant import Redundant, redundant_jobs
from specgen.core.diagnostics import SpecgenError
from specgen.core.grouping import grouped
from specgen.core.wording import listing
from specgen.files.git import Commit
from specgen.frameworks.framework import Context
from specgen.frameworks.megatron.flags import release_name
from specgen.frameworks.megatron.installed import chosen_release, megatron_source
from specgen.golden.compare.needs import compares_nothing
from specgen.recipes.job import Job
from specgen.suite.flags import Passed, passed_flags
from specgen.suite.inventory import Usage, all_configs, lost_jobs
from specgen.suite.suite import Suite
from specgen.suite.trainer_flags import job_launches, trainer_flags


class Disabled(NamedTuple):
    job: Job
    commit: Commit | None
    comment: str


class Idle(NamedTuple):
    """A test case that no enabled job runs."""

    name: str
    path: str
    """Its model config, or else its recipe."""
    reason: str


class Audit(NamedTuple):
    running: list[Job]
    hours: Mapping[str, float]
    """The GPU-hours of each job that runs. This and the next two are by job id."""
    uncompared: Mapping[str, str]
    may_fail: Mapping[str, str]
    flags: Mapping[str, FlagUse]
    flags_from: str
    redundant: list[Redundant]
    disabled: list[Disabled]
    """Those that have been disabled longest come first."""
    idle: list[Idle]
    identical: list[list[str]]
    old_goldens: list[OldGolden]
    unchecked: list[str]
    """What the audit could not find out, and why."""


def audit(suite: Suite, jobs: Sequence[Job]) -> Audit:
    """Audit the jobs. With all of the suite's, also the configs that no job uses.

    Raises if a recipe is broken, because its test cases would seem to run nowhere.
    """
    usage, lost = Usage(suite), lost_jobs(suite)
    used = {path for job in jobs if (path := suite.files(job).config)}
    whole = len(jobs) == len(suite.jobs)
    configs = sorted(used.union(all_configs(suite) if whole else ()))
    identical, unreadable = _identical(suite, configs)
    running = [job for job in jobs if not job.disabled and job.id not in lost]
    readable = [job for job in running if _is_readable(suite, job)]
    uncompared = {job.id: why for job in readable if (why := compares_nothing(suite, job))}
    uses: dict[str, Use] = {job.id: "disabled" for job in jobs}
    uses |= {job.id: "uncompared" if job.id in uncompared else "compared" for job in running}
    users = [(uses[job.id], suite.flags(job)) for job in jobs]
    unused = [path for path in configs if not usage.is_used(path)]
    flags, flags_from = _flags(suite, [*users, *_flags_of_configs(suite, usage, unused)])
    disabled, history_gaps = _disabled(suite, [job for job in jobs if job.disabled])
    old, image_gaps = older_than_image(suite, running)
    return Audit(
        running=running,
        hours={job.id: suite.gpu_hours(job) for job in running},
        uncompared=uncompared,
        may_fail={job.id: why for job in readable if (why := _may_fail(suite, job))},
        flags=flags,
        flags_from=flags_from if whole else f"{flags_from}; only the selected jobs count",
        redundant=redundant_jobs(suite, readable, {job.id for job in readable} - set(uncompared)),
        disabled=disabled,
        idle=sorted(_idle(suite, jobs, lost, list(filter(usage.is_orphan_config, unused)))),
        identical=identical,
        old_goldens=old,
        unchecked=history_gaps + unreadable + image_gaps,
    )


def _is_readable(suite: Suite, job: Job) -> bool:
    with suppress(SpecgenError):  # `_identical` reports the config.
        suite.config(job)
        return job.id not in suite.faults
    return False


def _may_fail(suite: Suite, job: Job) -> str | None:
    config = suite.config(job) if suite.harness.reads_config else None
    if config and config.root.text("TEST_EVALUATION") == "xpass":
        return "its config sets TEST_EVALUATION: xpass"
    return "its recipe sets allow_failure" if job.allow_failure else None


def _disabled(suite: Suite, jobs: Sequence[Job]) -> tuple[list[Disabled], list[str]]:
    history = disabling_commits(suite, jobs) if jobs else History({}, [])
    said = comments(suite, jobs)
    found = [Disabled(job, history.commits.get(job.id), said.get(job.id, "")) for job in jobs]
    found.sort(key=lambda each: (0, each.commit.date, each.commit.id) if each.commit else (1,))
    return found, history.gaps


def _flags_of_configs(
    suite: Suite, usage: Usage, configs: Sequence[str]
) -> Iterator[tuple[Use, Passed]]:
    for path in configs:
        with suppress(SpecgenError):
            commands = suite.harness.start_alone(suite.read_config(path), None)
            yield "release" if usage.is_release(path) else "unused", passed_flags(commands)


def _flags(suite: Suite, users: Sequence[tuple[Use, Passed]]) -> tuple[dict[str, FlagUse], str]:
    context = Context(suite.project)
    release = chosen_release(context).release
    launches = [launch for _, launch in job_launches(suite, context)]
    trainer = trainer_flags(launches, megatron_source(context), release)
    if not trainer.flags:
        basis = "only the flags that tests pass are counted, as no job starts Megatron itself"
    elif trainer.from_source:
        basis = "the flags are those of the parsers in Megatron's source"
    else:
        basis = f"the flags are those of Megatron {release_name(release)}, as no source was read"
    if trainer.flags and None in launches:
        basis += ", and of no other trainer"
    return flag_coverage(users, trainer), basis


def _idle(
    suite: Suite, jobs: Sequence[Job], lost: Mapping[str, str], orphans: Sequence[str]
) -> Iterator[Idle]:
    jobs = suite.all_jobs if len(jobs) == len(suite.jobs) else jobs
    cases = grouped(((job.model, job.test_case or job.name), job) for job in jobs)
    dropped = {each.job.id for each in suite.dropped}
    running = (job for job in suite.jobs if not job.disabled and job.id not in lost)
    elsewhere = {(job.model, job.test_case or job.name) for job in running}
    for (model, name), own in cases.items():
        if (model, name) not in elsewhere:
            left = [job for job in own if job.id not in dropped]
            scopes = listing(sorted({job.scope or "" for job in left}))
            reason = f"only in {scopes}" if left else "`drop_invalid` drops all its jobs"
            reason = next((lost[job.id] for job in left if not job.disabled), reason)
            path = suite.files(own[0]).config or own[0].recipe
            yield Idle(f"{model}/{name}" if model else name, path, reason)
    for path in orphans:
        name = posixpath.dirname(path) if path.endswith("/model_config.yaml") else path
        yield Idle(name, path, "no recipe names it")


def _identical(suite: Suite, configs: Sequence[str]) -> tuple[list[list[str]], list[str]]:
    """Find the sets of configs with the same data, and the configs that cannot be read."""
    by_content: dict[str, list[str]] = {}
    unreadable = []
    for path in configs:
        try:
            data = suite.read_config(path).root.data
        except SpecgenError as error:
            unreadable.append(f"{path} cannot be read, so it counts nowhere: {error.message}")
        else:
            by_content.setdefault(json.dumps(data, sort_keys=True), []).append(path)
    runs: dict[str | None, set[object]] = {}
    for job in suite.jobs:
        files = suite.files(job)
        run = files.entry, job.platform, job.nodes, suite.gpus_per_node(job)
        runs.setdefault(files.config, set()).add(run)
    return [paths for paths in by_content.values() if _overlap(paths, runs)], unreadable


def _overlap(paths: Sequence[str], runs: Mapping[str | None, set[object]]) -> bool:
    """Tell whether two copies run with the same program, platform and size, or one never runs."""
    every = [run for path in paths for run in runs.get(path, ())]
    return len(paths) > 1 and (len(set(every)) < len(every) or not runs.keys() >= set(paths))

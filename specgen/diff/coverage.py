"""The flags that a change leaves without a test."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.files import git
from specgen.frameworks.framework import Context
from specgen.frameworks.megatron.installed import chosen_release, megatron_source
from specgen.golden.compare.needs import compares_nothing
from specgen.recipes.job import Job
from specgen.suite.inventory import lost_jobs
from specgen.suite.suite import Suite
from specgen.suite.trainer_flags import job_launches, readable_program, trainer_flags


class Untested(NamedTuple):
    flag: str
    reason: str
    jobs: Sequence[str] = ()
    """Those that tested it before."""


class _Tested:
    """The flags that the running jobs of a suite pass, and those that its compared jobs pass."""

    def __init__(self, suite: Suite, jobs: Sequence[Job]) -> None:
        lost = lost_jobs(suite)
        self.run: dict[str, list[str]] = {}
        self.compared: dict[str, list[str]] = {}
        for job in jobs:
            if not job.disabled and job.id not in lost and (flags := suite.flags(job)):
                tables = [self.run] if compares_nothing(suite, job) else [self.run, self.compared]
                for table in tables:
                    for flag in flags:
                        table.setdefault(flag, []).append(job.id)


def lost_flags(past: Suite, changed: Sequence[Job], present: Suite) -> list[Untested]:
    """Find the flags whose last tests were among `changed`, the jobs of `past` that differ."""
    before, ids = _Tested(past, changed), {job.id for job in changed}
    same_jobs = _Tested(present, [job for job in present.jobs if job.id in ids])
    if (
        before.run.keys() <= same_jobs.run.keys()
        and before.compared.keys() <= same_jobs.compared.keys()
    ):
        return []  # The other jobs' configs need not be read.
    now = _Tested(present, present.jobs)
    found = [
        Untested(flag, "no job that runs passes it any more", jobs)
        if flag not in now.run
        else Untested(flag, "the jobs that still pass it compare nothing", before.compared[flag])
        for flag, jobs in sorted(before.run.items())
        if flag not in now.run or (flag in before.compared and flag not in now.compared)
    ]
    return list(_still_taken(present, found, now.run)) if found else []


def _may_define_flags(path: Path) -> bool:
    with suppress(OSError):
        text = path.read_bytes()
        return b"add_argument" in text or b"dataclass" in text
    return False


def _still_taken(
    suite: Suite, found: Sequence[Untested], run: Collection[str]
) -> Iterator[Untested]:
    """Leave out a flag that the trainer has lost too, or that jobs now spell in another way."""
    context = Context(suite.project)
    source, release = megatron_source(context), chosen_release(context).release
    launches = [launch for _, launch in job_launches(suite, context)]
    flags = trainer_flags(launches, source, release).flags
    programs = {readable_program(source, launch) for launch in launches}
    names = {flags[each].name for each in run if each in flags}
    for each in found:
        if each.flag in flags:
            if each.flag in run or flags[each.flag].name not in names:
                yield each
        elif None in programs or not each.flag.startswith("--") or not programs:
            yield each


def new_flags(suite: Suite, commit: str) -> list[Untested]:
    """Find the untested flags that Megatron's parser has gained since the commit.

    The old parser is read in a copy of that commit's Python files. Raises if it cannot be read.
    """
    from specgen.frameworks.megatron.source.source import MegatronSource

    root, context = suite.project.root, Context(suite.project)
    code = (root / path for path in git.changed_files(root, commit) if path.endswith(".py"))
    source = megatron_source(context) if any(map(_may_define_flags, code)) else None
    top, release = git.top(root), chosen_release(context).release
    if source is None or not source.root.is_relative_to(top):
        return []
    launches = [launch for _, launch in job_launches(suite, context)]
    now = trainer_flags(launches, source, release)
    files = [each for each in git.entries(root, commit) if each.path.endswith(".py")]
    with tempfile.TemporaryDirectory(prefix="specgen-") as scratch:
        for file, content in zip(files, git.contents(root, files), strict=True):
            Path(scratch, file.path).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, file.path).write_bytes(content)
        package, project = (Path(scratch, each.relative_to(top)) for each in (source.root, root))
        before = trainer_flags(launches, MegatronSource(package, project, release), release)
    if not (now.from_source and before.from_source):
        raise SpecgenError("the trainer's parser cannot be read, so new flags are not known")
    run = _Tested(suite, suite.jobs).run
    old = {now.flags[each].name for each in (*before.flags, *run) if each in now.flags}
    new = sorted({flag.name for flag in now.flags.values()} - old)
    return [Untested(flag, "it is new in the trainer, and no job passes it") for flag in new]

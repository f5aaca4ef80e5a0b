"""Why a job is in a plan, or why it is not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import did_you_mean, listing
from specgen.plan.picking import Pick, Picker
from specgen.recipes.job import Job
from specgen.recipes.selection import Selection, select
from specgen.suite.suite import Suite


class Answer(NamedTuple):
    id: str
    name: str
    picked: bool
    reasons: list[str]


def explain(picker: Picker, filters: Selection, picks: Sequence[Pick], word: str) -> list[Answer]:
    """Answer for each job that `word` names: by id, name or test case, or by a glob of one."""
    suite = picker.suite
    kept = {pick.job.id: pick.reason for pick in picks}
    unsharded = {job.id for job, _ in picker.picked(filters)}
    dropped = {each.job.id: each.reason.message for each in suite.dropped}
    obstacles = _Obstacles(picker, filters)
    answers = []
    for job in _named(suite, word):
        if job.id in kept:
            reasons = [kept[job.id]]
        elif job.id in dropped:
            reasons = [f"`drop_invalid` drops it: {dropped[job.id]}"]
        elif job.id in unsharded:
            reasons = ["it is in another shard"]
        else:
            reasons = list(obstacles.of(job))
        answers.append(Answer(job.id, job.name, job.id in kept, reasons))
    return answers


def _named(suite: Suite, word: str) -> list[Job]:
    jobs, scopes = suite.all_jobs, suite.project.settings.scopes
    found = (
        select(jobs, {"job": [word]}, scopes, include_disabled=True)
        or [job for job in jobs if job.name == word]
        or select(jobs, {"test_case": [word]}, scopes, include_disabled=True)
    )
    if not found:
        names = {name for job in jobs for name in (job.id, job.test_case or "")}
        hint = did_you_mean(word, names) or "`specgen expand` lists them"
        raise SpecgenError(f"no job has the id, name or test case {word!r}", hint=hint)
    return found


class _Obstacles:
    def __init__(self, picker: Picker, filters: Selection) -> None:
        self.picker, self.filters = picker, filters
        self.passing = {
            f"--{key.replace('_', '-')} {','.join(values)}": _ids(
                picker.suite.matching({key: values}, include_disabled=True)
            )
            for key, values in filters.items()
            if values
        }
        asking = {key: filters.get(key, ()) for key in ("scope", "job")}
        self.asked_for = _ids(picker.suite.matching(asking))
        self.members = {name: _ids(picker.members(name)) for name in picker.groups.by_name}

    def of(self, job: Job) -> Iterator[str]:
        if job.disabled and job.id not in self.asked_for:
            yield f"its scope {job.scope} is disabled; ask for it with --scope or --job"
        if self.picker.needs_request(job, self.filters):
            yield f"its scope {job.scope} is picked only on request; name it with --scope or --job"
        yield from (
            f"{option} excludes it" for option, ids in self.passing.items() if job.id not in ids
        )
        if self.picker.tier and not self.picker.admits(job):
            yield f"the tier {self.picker.tier.name} does not have it"
        elif self.picker.reason(job) is None:
            yield from self._not_triggered(job)

    def _not_triggered(self, job: Job) -> Iterator[str]:
        triggers = self.picker.triggers
        groups = [name for name, ids in self.members.items() if job.id in ids]
        if triggers.changed or triggers.changed_since is not None:
            if job.id in self.picker.unaltered:
                yield f"the edit of its recipe {job.recipe} does not alter it"
            else:
                yield "no change touches a file that it uses"
            if groups:
                yield f"no change touches the paths of {listing(groups)}"
        known = self.picker.groups.labels
        if labels := [label for label, named in known.items() if set(named) & set(groups)]:
            yield f"none of its labels is given: {listing(labels)}"
        elif triggers.labels:
            yield "it is in no group, so no label picks it"


def _ids(jobs: Sequence[Job]) -> set[str]:
    return {job.id for job in jobs}

"""Which job of the old revision is which job of the new one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from operator import attrgetter

from specgen.project.settings import Scopes
from specgen.recipes.ids import IDENTITY
from specgen.recipes.job import Job

Pair = tuple[Job | None, Job | None]
"""Old and new. An added job has no old one, a removed job no new one."""

_Key = Callable[[Job], Hashable]
_Matcher = Callable[[list[Job], list[Job]], Iterator[tuple[Job, Job]]]


def pair_jobs(
    old: Sequence[Job], new: Sequence[Job], scopes: Scopes, moved: Mapping[str, str]
) -> list[Pair]:
    """Pair old and new jobs by id, and the others wherever only one pairing is possible.

    `moved` gives each job of a renamed test case, old or new, the old path of its config.
    """

    def by_name(job: Job) -> Hashable:
        return tuple(job.text(key) for key in IDENTITY if key != "scope")

    def by_config(job: Job) -> Hashable:
        if job.id not in moved:
            return by_name(job)
        return moved[job.id], job.environment, job.platform, job.text("tag")

    def axes(job: Job) -> Hashable:
        return tuple((key, job.text(key)) for key in job.variant)

    def scope(job: Job) -> str:
        return scopes.canonical(job.scope or "")

    def rounds(place: _Key) -> list[tuple[_Key, _Matcher]]:
        return [
            (lambda job: (place(job), scope(job), axes(job)), _only),
            (lambda job: (place(job), axes(job)), _switched),
            (lambda job: (place(job), scope(job)), _only),
            (place, _switched),
        ]

    earlier: dict[str, Job] = {}
    gone, come = list(old), list(new)
    by_id: _Key = attrgetter("id")
    for key, match in [(by_id, _only), *rounds(by_name), *rounds(by_config)]:
        buckets: dict[Hashable, tuple[list[Job], list[Job]]] = defaultdict(lambda: ([], []))
        for side, jobs in enumerate((gone, come)):
            for job in jobs:
                buckets[key(job)][side].append(job)
        found = {b.id: a for bucket in buckets.values() for a, b in match(*bucket)}
        taken = {job.id for job in found.values()}
        gone = [job for job in gone if job.id not in taken]
        come = [job for job in come if job.id not in found]
        earlier |= found
    return [*((job, None) for job in gone), *((earlier.get(job.id), job) for job in new)]


def _only(old: list[Job], new: list[Job]) -> Iterator[tuple[Job, Job]]:
    if len(old) == len(new) == 1:
        yield old[0], new[0]


def _switched(old: list[Job], new: list[Job]) -> Iterator[tuple[Job, Job]]:
    """Jobs that moved into a disabled scope or out of one."""
    yield from _into_disabled(old, new)
    yield from ((a, b) for b, a in _into_disabled(new, old))


def _into_disabled(jobs: list[Job], others: list[Job]) -> Iterator[tuple[Job, Job]]:
    """Pair enabled jobs with disabled ones, such as `mr` with `mr-broken`."""
    enabled = [job for job in jobs if not job.disabled]
    disabled = [job for job in others if job.disabled]
    if len(enabled) == len(disabled) == 1:
        yield enabled[0], disabled[0]
        return
    by_scope: dict[str, tuple[list[Job], list[Job]]] = defaultdict(lambda: ([], []))
    for job in enabled:
        by_scope[job.scope or ""][0].append(job)
    for job in disabled:
        if stems := [scope for scope in by_scope if (job.scope or "").startswith(f"{scope}-")]:
            by_scope[max(stems, key=len)][1].append(job)
    for bucket in by_scope.values():
        yield from _only(*bucket)

"""Labels and changed paths to jobs, each with its reason and its cost."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from specgen.core.wording import nearest
from specgen.files.nodes import MapNode, elements
from specgen.plan.changes import Affected, affected_by, affected_since
from specgen.plan.groups import Groups, read_groups, split_labels
from specgen.plan.tiers import PULL_REQUEST, TierOptions, choose_tier
from specgen.recipes.job import Job
from specgen.recipes.selection import Selection
from specgen.render.settings import read_run
from specgen.suite.suite import Suite


class Triggers(NamedTuple):
    """What a pull request brings. With none of them, every selected job is picked."""

    labels: Sequence[str] = ()
    changed: Sequence[str] = ()
    changed_since: str | None = None
    event: str | None = None

    @property
    def given(self) -> bool:
        return bool(self.labels or self.changed) or self.changed_since is not None


class Pick(NamedTuple):
    job: Job
    reason: str
    seconds: int
    """An estimate: a past run's, else the time limit."""
    gpus: int
    """Per node, as really started."""
    lock: str | None = None
    run_options: tuple[str, ...] = ()
    """The words that its tier gives to `specgen run` in a pipeline."""

    @property
    def gpu_seconds(self) -> int:
        return self.job.nodes * self.gpus * self.seconds


class Picker:
    """Decides once what the triggers pick. Then it can say why for any job."""

    def __init__(
        self, suite: Suite, triggers: Triggers, filters: Selection, overrides: Mapping[str, str]
    ) -> None:
        self.suite, self.triggers = suite, triggers
        self.groups: Groups = read_groups(suite.project.settings)
        self.notes: list[str] = []
        """What the user should hear, whatever is picked."""
        self.misspelled: list[str] = []
        """The labels that are unknown, and very close to a known one."""
        self.unaltered: set[str] = set()
        self._reasons: dict[str, str] = {}
        self._members: dict[str, list[Job]] = {}
        self._asked_for: set[str] = set()
        self._taken: dict[str, Selection] = {}
        self._everything = None if triggers.given else "selected"
        self._touched: set[str] = set()
        labels = split_labels(triggers.labels, [*self.groups.labels, *self._pipeline_labels()])
        for label in labels:
            self._take_label(label)
        self._labelled = set(self._reasons)
        # Only a pull request gives --label, if only with an empty list.
        event = triggers.event or (PULL_REQUEST if triggers.labels else None)
        self.tier = choose_tier(suite, event, labels, filters) if event else None
        if self.tier and self.tier.everything:
            self._everything = f"tier {self.tier.name}"
        if triggers.changed:
            self._take(affected_by(suite, self.groups, triggers.changed))
        if triggers.changed_since is not None:
            self._take(affected_since(suite, self.groups, triggers.changed_since, overrides))

    def members(self, name: str) -> list[Job]:
        """A group's jobs, the disabled ones included."""
        if name not in self._members:
            filters = self.groups.by_name[name].select
            self._members[name] = self.suite.matching(filters, include_disabled=True)
        return self._members[name]

    def labelled(self, labels: Iterable[str]) -> set[str]:
        """The ids of the jobs that these labels pick."""
        names = (name for label in labels for name in self.groups.labels.get(label, ()))
        return {job.id for name in names for job in self.members(name)}

    def reason(self, job: Job) -> str | None:
        """Why the triggers pick the job, whatever the selection options say."""
        return self._reasons.get(job.id, self._everything)

    def picked(self, filters: Selection) -> list[tuple[Job, str]]:
        """The jobs and their reasons, in the suite's order."""
        return [(job, reason) for job in self.candidates(filters) if (reason := self.reason(job))]

    def candidates(self, filters: Selection) -> list[Job]:
        """The jobs that would run if a change affected everything."""
        return [job for job in self._selected(filters) if self.admits(job)]

    def admits(self, job: Job) -> bool:
        """Whether the tier has the job, or a label asks for it all the same."""
        return not self.tier or job.id in self.tier.jobs or job.id in self._labelled

    def beyond_tier(self, filters: Selection) -> list[str]:
        """The ids of the jobs whose own files changed, and that the tier leaves out."""
        jobs = self._selected(filters) if self.tier else []
        return [job.id for job in jobs if job.id in self._touched and not self.admits(job)]

    def tier_options(self, job: Job) -> TierOptions:
        return self.tier.jobs.get(job.id, TierOptions()) if self.tier else TierOptions()

    def _selected(self, filters: Selection) -> list[Job]:
        allowed = self._asked_for.union(job.id for job in self.suite.matching(filters))
        return [
            job
            for job in self.suite.matching(filters, include_disabled=True)
            if job.id in allowed and not self.needs_request(job, filters)
        ]

    def needs_request(self, job: Job, filters: Selection) -> bool:
        """Whether the job is picked only on request, and no filter or picked group names it."""
        scopes = self.suite.project.settings.scopes
        if not (job.scope and {job.scope, scopes.canonical(job.scope)} & {*self.groups.on_request}):
            return False
        names = {"scope": job.scope, "job": job.id, "test_case": job.test_case, "model": job.model}
        return not any(
            name in split_labels(selection.get(key, ()), ())
            for selection in (filters, *self._taken.values())
            for key, name in names.items()
        )

    def _take_label(self, label: str) -> None:
        known = label in self.groups.labels or label in self._pipeline_labels()
        if not known and (meant := nearest(label, self.groups.labels, 0.85)):
            self.misspelled.append(label)
            self.notes.append(f"the label {label!r} is ignored; did you mean {meant!r}?")
        for name in self.groups.labels.get(label, ()):
            self._take_group(name, f"label {label}" + ("" if name == label else f" (group {name})"))

    def _pipeline_labels(self) -> list[str]:
        """The labels that steer a pipeline, and need not pick a job."""
        root = self.suite.project.settings.root
        ci, workflows = root.mapping("ci"), root.mapping("ci").mapping("workflows")
        tiers = [node for node in elements(root.get("tiers")) if isinstance(node, MapNode)]
        labels = [label for tier in tiers for label in tier.texts("labels")]
        for each in (ci, *map(workflows.mapping, workflows.values)):
            labels += [*each.texts("gate"), *each.texts("ungated_labels")]
            labels += each.mapping("label_options").values
        return labels

    def _take(self, affected: Affected) -> None:
        self._reasons = affected.jobs | self._reasons
        self.unaltered |= affected.unaltered
        self._touched.update(affected.jobs)
        for name, path in affected.groups.items():
            self._take_group(name, f"{path} changed (group {name})")
        self._everything = self._everything or affected.everything

    def _take_group(self, name: str, reason: str) -> None:
        if name in self._taken:
            return
        filters = self._taken[name] = self.groups.by_name[name].select
        asked_for = self.suite.matching(filters)
        faults = self.suite.unmatched(filters) if self.groups.by_name[name].own else []
        if not (faults or asked_for):
            faults = ["it selects no enabled job"]
        self.notes += [f"group {name}: {fault}" for fault in faults]
        self._asked_for.update(job.id for job in asked_for)
        for job in self.members(name):
            self._reasons.setdefault(job.id, reason)


def estimate(suite: Suite, job: Job, reason: str, durations: Mapping[str, float]) -> Pick:
    seconds = max(1, math.ceil(durations.get(job.id, job.time_limit)))
    lock = read_run(suite.project.settings, job).lock
    return Pick(job, reason, seconds, suite.gpus_per_node(job), lock)


def gpu_hours(picks: Iterable[Pick]) -> float:
    return sum(pick.gpu_seconds for pick in picks) / 3600


def split_evenly(picks: Sequence[Pick], count: int) -> list[list[Pick]]:
    """At most `count` shares of about equal duration, none empty, each in the given order.

    The split depends on ids and durations alone, so separate processes agree on it.
    """
    loads = [(0, share) for share in range(min(count, len(picks)))]
    share_of = {}
    for pick in sorted(picks, key=lambda pick: (-pick.seconds, -pick.gpu_seconds, pick.job.id)):
        load, share = loads[0]
        share_of[pick.job.id] = share
        heapq.heapreplace(loads, (load + pick.seconds, share))
    shares: list[list[Pick]] = [[] for _ in loads]
    for pick in picks:
        shares[share_of[pick.job.id]].append(pick)
    return shares

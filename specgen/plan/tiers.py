"""The `tiers` of specgen.yaml: which jobs each event of a pipeline may run, and how."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.files.nodes import MapNode, elements, is_on
from specgen.plan.groups import is_own, read_select
from specgen.recipes.selection import Selection
from specgen.suite.suite import Suite

PULL_REQUEST = "pull_request"
EVENTS = (PULL_REQUEST, "push", "merge_group", "schedule", "workflow_dispatch")
ANY_EVENT = "any"
"""Stands for the event while a workflow is written, as it has to serve them all."""


class TierOptions(NamedTuple):
    """How a tier runs one of its jobs."""

    time_limit: int | None = None
    run_options: tuple[str, ...] = ()


class Tier(NamedTuple):
    name: str
    events: tuple[str, ...]
    labels: tuple[str, ...]
    everything: bool
    jobs: Mapping[str, TierOptions]
    """By id."""

    def applies(self, event: str, labels: Collection[str]) -> bool:
        labelled = not self.labels or any(label in labels for label in self.labels)
        return labelled and (not self.events or event in self.events)


def choose_tier(
    suite: Suite, event: str, labels: Collection[str], filters: Selection
) -> Tier | None:
    """The first tier that applies. A preset's tiers give way to --scope and --job."""
    settings = suite.project.settings
    own = is_own(settings.root.get("tiers"), settings)
    tiers = read_tiers(suite) if own or not (filters.get("scope") or filters.get("job")) else []
    if event != ANY_EVENT:
        return next((tier for tier in tiers if tier.applies(event, labels)), None)
    if all(any(tier.applies(each, ()) for tier in tiers) for each in EVENTS):
        jobs = {key: tier_options for tier in tiers for key, tier_options in tier.jobs.items()}
        return Tier("of any event", (), (), True, jobs)
    return None


def read_tiers(suite: Suite) -> list[Tier]:
    """Read `tiers`. One that selects nothing is an error, or is left out if it is a preset's."""
    settings, tiers = suite.project.settings, []
    for node in elements(settings.root.get("tiers")):
        assert isinstance(node, MapNode)
        name, jobs = node.text("name") or "", dict[str, TierOptions]()
        for part in elements(node.get("jobs")):
            assert isinstance(part, MapNode)
            filters = read_select(part)
            faults = suite.unmatched(filters)
            if faults or not suite.matching(filters, include_disabled=True):
                if not is_own(node, settings):
                    break  # A fork or an old checkout has other scopes.
                message = f"part of the tier {name} selects no job"
                hint = "; ".join(faults) or None
                raise SpecgenError(message, part.span, hint=hint, rule="no-jobs")
            tier_options = TierOptions(
                part.integer("time_limit") or None, part.texts("run_options")
            )
            jobs = {job.id: tier_options for job in suite.matching(filters)} | jobs
        else:
            when = node.texts("events"), node.texts("labels")
            tiers.append(Tier(name, *when, is_on(node.text("everything")), jobs))
    return tiers

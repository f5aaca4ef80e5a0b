"""Finds the jobs that add no flag, value or pair of them to the other jobs of their scope."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

from specgen.core.grouping import grouped
from specgen.recipes.job import Job
from specgen.suite.flags import UNKNOWN_VALUE
from specgen.suite.suite import Suite


class Redundant(NamedTuple):
    job: Job
    gpu_hours: float
    closest: Job
    """Of the jobs that stay, the one that has most in common with it."""


def redundant_jobs(suite: Suite, jobs: Sequence[Job], compared: Collection[str]) -> list[Redundant]:
    """Find jobs that could all be removed together. The most expensive come first."""
    canonical = suite.project.settings.scopes.canonical
    scopes = grouped((canonical(job.scope or ""), job) for job in jobs if suite.flags(job))
    found = (each for own in scopes.values() for each in _in_scope(suite, own, compared))
    return sorted(found, key=lambda each: (-each.gpu_hours, each.job.id))


def _in_scope(suite: Suite, jobs: list[Job], compared: Collection[str]) -> Iterator[Redundant]:
    """Find one scope's redundant jobs. Sets are bit masks, as there are millions of pairs."""
    traits = [set(_traits(suite, job, job.id in compared)) for job in jobs]
    every = {flag for job in jobs for flag in suite.flags(job)}
    for job, own in zip(jobs, traits, strict=True):
        own.update((flag, None) for flag in every - suite.flags(job).keys())  # Its default.
    holders: dict[object, int] = {}
    for index, own in enumerate(traits):
        for trait in own:
            holders[trait] = holders.get(trait, 0) | 1 << index
    staying, gone = (1 << len(jobs)) - 1, []
    for index in sorted(range(len(jobs)), key=lambda at: (-suite.gpu_hours(jobs[at]), -at)):
        others = staying & ~(1 << index)
        sets = {holders[trait] & others for trait in traits[index]}
        if all(one & other for one, other in combinations_with_replacement(sets, 2)):
            staying = others
            gone.append(index)
    kept = [index for index in range(len(jobs)) if staying >> index & 1]
    bits = {trait: 1 << place for place, trait in enumerate(holders)}
    numbers = [sum(bits[trait] for trait in own) for own in traits]
    for index in gone:
        closest = min(kept, key=lambda at: (numbers[index] ^ numbers[at]).bit_count())
        yield Redundant(jobs[index], suite.gpu_hours(jobs[index]), jobs[closest])


def _traits(suite: Suite, job: Job, compared: bool) -> Iterator[object]:
    """Yield what a job tests: its flags, where and when it runs, its program and its metrics."""
    config, passed = suite.config(job), suite.flags(job)
    args = suite.arguments(job)
    for flag, values in passed.items():
        for value in values:
            yield flag, args[flag].words if value == UNKNOWN_VALUE and flag in args else value
    yield from (("spec", key, job.text(key)) for key in ("environment", "platforms", *job.variant))
    yield from (("cadence", each) for each in job.spec["cadence"])
    yield "size", job.nodes, suite.gpus_per_node(job)
    script = job.template("script")
    yield "program", suite.files(job).entry or (script and script.text)
    yield from (("entry", command.entry) for command in suite.start(job).commands)
    if compared and not job.allow_failure:
        yield "compared"
        yield from (("metric", name) for name in (config.metrics if config else ()))
    if config:
        yield from (("variable", name, each.words) for name, each in config.env.items())
        for key, node in config.root.values.items():
            if key not in ("MODEL_ARGS", "ENV_VARS", "METRICS"):
                yield "config", key, repr(node.data)

"""Whether the record of a recipe with `cover` still holds, by today's configs and rules."""

from __future__ import annotations

from collections.abc import Iterator

from specgen.core.diagnostics import Finding, Note, SpecgenError, Unchecked
from specgen.core.wording import plural
from specgen.cover.judge import CombinationJudge
from specgen.cover.numbering import Numbered
from specgen.cover.search import first_missing, quick_check
from specgen.recipes.record import STALE_COVER, Cover
from specgen.recipes.sweeps import Labels, flow
from specgen.suite.suite import Suite


def check_cover(suite: Suite, recipe: str) -> Iterator[Finding]:
    """Check a record that fits its recipe. One that does not has made the recipe broken."""
    cover, judge = suite.covers[recipe], CombinationJudge(suite, recipe, {})
    for sweep, jobs in zip(cover.sweeps, cover.chosen, strict=True):
        try:
            yield from _check_sweep(cover, judge, Numbered(cover, sweep, judge), list(jobs))
        except SpecgenError as error:
            reason = f"a combination cannot be judged: {error.message}"
            yield Unchecked(STALE_COVER, recipe, reason)


def _check_sweep(
    cover: Cover, judge: CombinationJudge, numbered: Numbered, jobs: list[Labels]
) -> Iterator[Finding]:
    sweep, matrix = numbered.sweep, numbered.matrix
    recorded = [numbered.numbers(job) for job in jobs]
    found = quick_check(matrix, recorded)
    valid = set(found.combinations)
    if wrong := [each for each in recorded if each not in valid]:
        what, shown = f"has {plural(len(wrong), 'invalid job')}", wrong[0]
        note = "breaks {}: {}".format(*matrix.judge(shown)[0])
    elif further := found.combinations[len(recorded) :]:
        what, note = "is incomplete", "is in no job, and a valid one can hold it"
        shown = first_missing(further[0], recorded, matrix.strength)
    else:
        if count := len(found.undecided):
            reason = f"the search gave up on {count:,} of the {cover.kind} that no job holds"
            yield Unchecked(STALE_COVER, cover.path, reason)
        return
    error = cover.error(what, sweep.row.span, Note(f"{flow(numbered.labels(shown))} {note}"))
    job = judge.job(sweep, jobs[0])
    yield error._replace(jobs=(job.id,)) if job.disabled else error

"""What `validate` reports about the jobs that are about to run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from specgen.core.diagnostics import Diagnostic
from specgen.core.wording import listing, plural
from specgen.recipes.job import Job
from specgen.suite.suite import Suite

# Only a run can give the values that fix these. Its comparison fails the job all the same.
_FIXED_BY_A_RUN = ("missing-golden", "bad-golden")
# The job runs all the same, and specgen compares the metric or says that it cannot.
_HARMLESS = ("unchecked-metric",)


class Preflight(NamedTuple):
    shown: list[Diagnostic]
    blocking: int
    """How many of those stop the run."""
    notes: list[str]


def preflight(suite: Suite, jobs: Sequence[Job]) -> Preflight:
    from specgen.validate.engine import validate_jobs

    if not jobs:
        return Preflight([], 0, [])
    report = validate_jobs(suite, jobs)
    errors = [found for found in report.diagnostics if found.severity == "error"]
    shown = [found for found in errors if found.rule not in _FIXED_BY_A_RUN]
    notes = []
    if goldens := [found for found in errors if found.rule in _FIXED_BY_A_RUN]:
        ids = sorted({key for found in goldens for key in found.jobs})
        notes.append(
            f"note: a golden is missing or invalid for {listing(ids, 3) or 'some jobs'}; "
            "`specgen golden update` can record one from this run"
        )
    counts = [(len(report.diagnostics) - len(errors), "warning")]
    counts.append((len(report.unchecked), "undecided check"))
    if rest := [plural(count, noun) for count, noun in counts if count]:
        notes.append(f"note: these jobs have {' and '.join(rest)}; see `specgen validate`")
    return Preflight(shown, sum(found.rule not in _HARMLESS for found in shown), notes)

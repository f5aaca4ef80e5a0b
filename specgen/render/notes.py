"""What a job's script does not do, though an option or its config may suggest it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from specgen.core.wording import listing
from specgen.recipes.job import Job
from specgen.render.checkout import unseen_place
from specgen.render.container import launcher_words
from specgen.render.settings import read_templates, unmatched_cases
from specgen.suite.suite import Suite


def script_notes(suite: Suite, jobs: Sequence[Job]) -> Iterator[str]:
    if once := [job.id for job in jobs if _ignores_repeat(suite, job)]:
        yield (
            f"note: --repeat has no effect on {listing(once, 3)}: it only sets {{n_repeat}}, "
            "for a `script` to loop over"
        )
    if unmatched := unmatched_cases(suite.project.settings, suite.jobs):
        yield f"note: under `run.test_cases`, no test case matches {listing(unmatched, 3)}"
    places = (unseen_place(suite, job, launcher_words(suite, job)) for job in jobs)
    if suite.harness.fixed_checkout and (place := next(filter(None, places), None)):
        yield f"note: `launcher` must mount the checkout at {place}; specgen cannot see if it does"
    if single := [job.id for job in jobs if _resumes_in_one_launch(suite, job)]:
        yield (
            "note: specgen starts an `entrypoint` once and resumes nothing, so "
            f"{listing(single, 3)} must write run_1/ and run_2/ under $OUTPUT_PATH itself; "
            "a `script` can start it twice"
        )


def _ignores_repeat(suite: Suite, job: Job) -> bool:
    # A project's own template may do the looping.
    if job.spec.get("n_repeat") == 1 or read_templates(suite.project.settings):
        return False
    return "{n_repeat" not in suite.recipes[job.recipe].document.text


def _resumes_in_one_launch(suite: Suite, job: Job) -> bool:
    config = None if job.template("script") else suite.config(job)
    return bool(config and config.resumes)

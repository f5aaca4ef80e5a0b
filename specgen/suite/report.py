"""Jobs as `expand` prints them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from specgen.core.wording import duration, listing, plural, printable
from specgen.output.terminal import Paint, table
from specgen.recipes.job import Job
from specgen.suite.suite import Dropped, Suite


def job_record(suite: Suite, job: Job) -> dict[str, Any]:
    job_files = suite.files(job)
    return {
        "id": job.id,
        "name": job.name,
        "recipe": job.recipe,
        "line": job.span.line,
        "disabled": job.disabled,
        "model_config": job_files.config,
        "golden": job_files.golden,
        "spec": dict(job.spec),
        "script": suite.script(job),
        "script_setup": suite.script(job, "script_setup"),
    }


def jobs_document(suite: Suite, jobs: Sequence[Job], dropped: Sequence[Dropped]) -> dict[str, Any]:
    return {
        "jobs": [job_record(suite, job) for job in jobs],
        "builds": [build._asdict() for build in suite.builds(jobs)],
        "dropped": [
            {"id": job.id, "name": job.name, "rule": reason.rule, "message": reason.message}
            for job, reason in dropped
        ],
    }


def jobs_table(suite: Suite, jobs: Sequence[Job], dropped: Sequence[Dropped], paint: Paint) -> str:
    gpus = [job.nodes * suite.gpus_per_node(job) for job in jobs]
    rows = [
        (count, duration(job.time_limit), f"{job.id} (disabled)" if job.disabled else job.id)
        for job, count in zip(jobs, gpus, strict=True)
    ]
    lines = (
        [*table(("GPUS", "LIMIT", "JOB"), rows, right=("GPUS", "LIMIT"), paint=paint), ""]
        if rows
        else []
    )
    if dropped:
        rows_dropped = [(job.id, reason.rule, reason.message) for job, reason in dropped]
        lines += [*table(("DROPPED", "RULE", "WHY"), rows_dropped, paint=paint), ""]
    hours = sum(map(suite.gpu_hours, jobs))
    lines.append(
        f"{plural(len(jobs), 'job')}, {plural(sum(gpus), 'GPU')}, at most {hours:,.1f} GPU-hours"
    )
    if builds := suite.builds(jobs):
        lines.append(printable(f"builds needed: {listing(build.name for build in builds)}"))
    return "\n".join(lines)

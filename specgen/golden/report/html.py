"""Jobs and their curves as one HTML page that needs no other file and no script."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from specgen.core.wording import duration, printable
from specgen.golden.compare.jobs import JobReport
from specgen.golden.report.chart import chart
from specgen.golden.report.comparison import failures_first, label, summary

OPEN_FAILURES = 10


def html_page(jobs: Sequence[JobReport], title: str = "Golden values") -> str:
    """A job without a comparison, such as one that timed out, is shown with its reason."""
    import jinja2
    from markupsafe import Markup

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        trim_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    ordered = failures_first(jobs)
    failed = [job for job in ordered if job.failed]
    groups = [
        ("Failed", failed),
        ("Skipped", [job for job in ordered if job.status == "skipped"]),
        ("Passed", [job for job in ordered if job.status == "passed"]),
    ]
    shown = jobs if len(jobs) <= 3 else failed[:OPEN_FAILURES]
    comparisons = [job.comparison for job in jobs if job.comparison]
    return environment.get_template("report.html.j2").render(
        title=title,
        summary=summary(jobs),
        groups=groups,
        opened={job.id: True for job in shown},
        charted=any(metric.curve for each in comparisons for metric in each.metrics),
        label=label,
        duration=duration,
        chart=lambda curve: Markup(chart(curve)),
    )

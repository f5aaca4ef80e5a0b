"""Compares two files that belong to no job."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.wording import listing
from specgen.golden.compare.checks import compare, file_checks
from specgen.golden.compare.jobs import JobReport, compare_output, explain
from specgen.golden.compare.verdict import Checks, Comparison, MetricResult, conclude
from specgen.golden.locate.outputs import Output
from specgen.project.project import Project
from specgen.recipes.model_config import ModelConfig
from specgen.results.readers import read_run
from specgen.results.values import NoResults, Values, read_golden


def compare_files(
    project: Project,
    golden_path: Path,
    actual_path: Path,
    config: ModelConfig | None,
    platform: str | None,
    *,
    metrics: Sequence[str],
    approximate: bool,
    policy: str,
    resumed: Path | None,
) -> JobReport:
    """An empty file or an unreadable run is a failure. Any other bad input raises."""
    shown, actual_shown = project.relative(golden_path), project.relative(actual_path)
    for path in filter(None, (golden_path, actual_path, resumed)):
        if not os.path.exists(path):
            raise SpecgenError("there is no such file or folder", Span(project.relative(path)))

    def report(comparison: Comparison) -> JobReport:
        status = "passed" if comparison.verdict == "pass" else "failed"
        name = actual_shown
        return JobReport(name, name, status, comparison.reason, comparison, golden=shown)

    try:
        golden = read_golden(golden_path, shown)
    except NoResults as error:
        return report(Comparison("fail", f"cannot compare: {explain(error)}"))
    except SpecgenError as error:
        if golden_path.suffix.lower() != ".json":
            error.hint = error.hint or "`specgen golden extract` turns a run into a golden"
        raise
    checks = file_checks(
        project.settings, config, golden, metrics=metrics, approximate=approximate, policy=policy
    )._replace(platform=platform)
    resumes = bool(config and config.resumes) and not resumed
    output = Output(actual_path, actual_shown, golden_path.name, None, resumes)
    try:
        run = output.read() if actual_path.is_dir() else read_run(actual_path, actual_shown)
        second = read_run(resumed, project.relative(resumed)) if resumed else None
    except SpecgenError as error:
        if error.rule == "over-limit":
            raise
        return report(Comparison("fail", f"cannot compare: {explain(error)}"))
    comparison = _compare(golden, run, second, output, checks)
    return report(comparison if metrics or config else _with_unlisted(comparison, golden, checks))


def _compare(
    golden: Values, run: Values, second: Values | None, output: Output, checks: Checks
) -> Comparison:
    if output.folder.is_dir() and not second:
        return compare_output(golden, run, output, checks)
    comparison = compare(golden, run, checks, second)
    if output.resumes and comparison.metrics:
        unchecked = MetricResult("resume", "skipped", "name the second run with --resumed")
        return conclude([*comparison.metrics, unchecked], comparison.notes)
    return comparison


def _with_unlisted(comparison: Comparison, golden: Values, checks: Checks) -> Comparison:
    if unlisted := [name for name in golden.metrics if name not in checks.tolerances]:
        note = f"not compared: {listing(unlisted, 6)}; choose with --metric or --config"
        return comparison._replace(notes=(*comparison.notes, note))
    return comparison

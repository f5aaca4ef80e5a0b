"""Compares two files that belong to no job."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.wording import listing
from specgen.golden.compare.bounds import declared_checks, with_checks
from specgen.golden.compare.checks import compare, file_checks
from specgen.golden.compare.jobs import JobReport, compare_output
from specgen.golden.compare.verdict import (
    Checks,
    Comparison,
    MetricResult,
    cannot_compare,
    conclude,
)
from specgen.golden.locate.outputs import Output, log_patterns
from specgen.golden.locate.provenance import with_recorded_end
from specgen.project.project import Project
from specgen.recipes.model_config import ModelConfig
from specgen.results.evidence import unknown_length
from specgen.results.readers import read_run
from specgen.results.readers.json_document import read_any_golden
from specgen.results.values import NoResults, Values


def compare_files(
    project: Project,
    golden_path: Path | None,
    actual_path: Path,
    config: ModelConfig | None,
    platform: str | None,
    *,
    resumed: Path | None,
    patterns: Sequence[str],
    **options: Any,
) -> JobReport:
    """Compare two files. An empty file or an unreadable run fails, and other bad input raises.

    Without a golden, only the config's checks judge the run.
    """
    for path in filter(None, (golden_path, actual_path, resumed)):
        if not os.path.exists(path):
            raise SpecgenError("there is no such file or folder", Span(project.relative(path)))
    shown = project.relative(golden_path) if golden_path else None
    name = project.relative(actual_path)
    bounds, readers = declared_checks(config), log_patterns(config, patterns)

    def report(comparison: Comparison) -> JobReport:
        status = "passed" if comparison.verdict == "pass" else "failed"
        return JobReport(name, name, status, comparison.reason, comparison, golden=shown)

    try:
        golden = _read_golden(golden_path, project) if golden_path else None
    except NoResults as error:
        return report(cannot_compare(error.one_line()))
    checks = file_checks(project.settings, config, golden, **options)._replace(platform=platform)
    resumes = bool(config and config.resumes) and not resumed
    golden_name = golden_path.name if golden_path else ""
    output = Output(actual_path, name, golden_name, None, resumes, readers)
    try:
        run = output.read() if actual_path.is_dir() else read_run(actual_path, name, readers)
        second = read_run(resumed, project.relative(resumed), readers) if resumed else None
    except SpecgenError as error:
        if error.rule == "over-limit":
            raise
        return report(cannot_compare(error.one_line()))
    run = with_recorded_end(run, actual_path, config)
    comparison = _compare(golden, run, second, output, checks) if golden else _skipped(config, run)
    if golden and not options["metrics"] and not config:
        comparison = _with_unlisted(comparison, golden, checks)
    if not golden and any(check.last < 0 for check in bounds):
        notes = (*comparison.notes, *unknown_length(run, checks.last_step))
        comparison = comparison._replace(notes=notes)
    return report(with_checks(comparison, run, bounds, checks.last_step))


def _read_golden(path: Path, project: Project) -> Values:
    try:
        return read_any_golden(path, project.relative(path))
    except SpecgenError as error:
        if path.suffix.lower() != ".json" and not isinstance(error, NoResults):
            error.hint = error.hint or "`specgen golden extract` turns a run into a golden"
        raise


def _skipped(config: ModelConfig | None, run: Values) -> Comparison:
    listed = config.root.texts("METRICS") if config else ()
    reason = "name a golden to compare it"
    return conclude([MetricResult(name, "skipped", reason) for name in listed], run.notes)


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

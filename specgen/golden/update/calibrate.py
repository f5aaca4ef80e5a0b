"""From repeated runs of the same code: which metrics are deterministic, and what tolerance fits."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from specgen.core.diagnostics import Span, SpecgenError
from specgen.golden.compare.checks import file_checks
from specgen.golden.compare.curves import after_warmup, recorded, reduce_values, window_steps
from specgen.golden.compare.jobs import job_checks, job_output
from specgen.golden.compare.needs import not_compared
from specgen.golden.compare.soundness import golden_fault
from specgen.golden.compare.tolerance import Tolerance
from specgen.golden.compare.verdict import Checks
from specgen.golden.locate.outputs import log_patterns
from specgen.golden.locate.provenance import with_recorded_end
from specgen.golden.locate.results import ResultsFolder
from specgen.golden.locate.zips import Zips
from specgen.golden.update.shift import readings
from specgen.project.project import Project
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig
from specgen.results.evidence import curve_fault
from specgen.results.names import BY_SAMPLES
from specgen.results.readers import read_run
from specgen.results.values import Series, Values, finite
from specgen.suite.suite import Suite

MARGIN = 2


class Spread(NamedTuple):
    metric: str
    runs: int
    relative: float = 0.0
    """The widest range of the runs at one step, as a share of the smallest value there."""
    absolute: float = 0.0
    """The widest range at a step where the runs reach or cross 0."""
    varies: bool = False
    numeric: bool = True
    current: Tolerance | None = None

    def proposal(self) -> dict[str, Any]:
        """The entry for `metrics` in specgen.yaml. Empty where no tolerance can help."""
        if not self.varies:
            return {} if self.current and self.current.reduce else {"exact": True}
        if not self.numeric:
            return {}
        sizes = {"rtol": _round_up(self.relative), "atol": _round_up(self.absolute)}
        return {"exact": False, **{key: size for key, size in sizes.items() if size}}


def _round_up(spread: float) -> float:
    """Multiply by the margin, and round up to 1, 2 or 5 times a power of ten."""
    if not 1e-300 < spread < 1e300:
        return 0.0
    decade = math.floor(math.log10(spread * MARGIN))
    sizes = (float(f"{digit}e{decade}") for digit in (1, 2, 5, 10, 20))
    return next(size for size in sizes if size >= spread * MARGIN)


def spreads(runs: Sequence[Values], checks: Checks) -> list[Spread]:
    """Measure each metric's spread. Raises for a dead run, or runs with different steps."""
    for run in runs:
        if run.kind != runs[0].kind:
            raise SpecgenError(f"this is not the same test as {runs[0].path}", Span(run.path))
    tables = [readings(run) for run in runs]
    found = []
    for name, tolerance in checks.tolerances.items():
        for run, table in zip(runs, tables, strict=True):
            _require_comparable(name, run, table, runs[0], tables[0], tolerance)
            _require_whole(name, run, checks)
        if runs[0].kind == "curves":
            columns = _curve_columns([finite(recorded(run, name)) for run in runs], tolerance)
        else:
            columns = [[table[name].get(key) for table in tables] for key in tables[0][name]]
        found.append(_spread(Spread(name, len(runs), current=tolerance), columns))
    return found


def _require_comparable(
    name: str,
    run: Values,
    table: dict[str, Any],
    first: Values,
    first_table: dict[str, Any],
    tolerance: Tolerance | None,
) -> None:
    if name not in table:
        raise SpecgenError(f"the run did not log `{name}`", Span(run.path))
    if run.kind != "curves":
        return
    if fault := golden_fault(run.series(name), tolerance):
        raise SpecgenError(f"`{name}` {fault}", Span(run.path))
    if odd := table[name].keys() ^ first_table[name].keys():
        step = min(odd)
        lacking, other = (first, run) if step in table[name] else (run, first)
        message = f"`{name}` has no number at step {step:,}, and {other.path} has"
        raise SpecgenError(message, Span(lacking.path), hint="leave out runs that did not finish")


def _require_whole(name: str, run: Values, checks: Checks) -> None:
    warmup = tolerance.warmup if (tolerance := checks.tolerances[name]) else 0
    if run.kind == "curves" and (fault := curve_fault(run, name, checks.last_step, warmup=warmup)):
        hint = "leave out runs that did not finish"
        raise SpecgenError(f"`{name}`: {fault.reason}", Span(run.path), hint=hint)


def _curve_columns(curves: Sequence[Series], tolerance: Tolerance | None) -> list[list[Any]]:
    """The runs' values at each point that a comparison would look at."""
    tolerance = tolerance or Tolerance()
    first = after_warmup(curves[0], tolerance)
    if tolerance.reduce:
        steps = window_steps(first, tolerance) or list(curves[0])
        return [[reduce_values((curve[step] for step in steps), tolerance) for curve in curves]]
    return [[curve[step] for curve in curves] for step in first or curves[0]]


def _spread(spread: Spread, columns: Iterable[Sequence[Any]]) -> Spread:
    relative = absolute = 0.0
    for column in columns:
        if len(set(column)) == 1:
            continue
        if not all(isinstance(value, float) for value in column):
            return spread._replace(varies=True, numeric=False)
        low, high = min(column), max(column)
        if low <= 0 <= high:
            absolute = max(absolute, min(high - low, 1e299))
        else:
            relative = max(relative, min((high - low) / min(abs(low), abs(high)), 1e299))
    return spread._replace(relative=relative, absolute=absolute, varies=bool(relative or absolute))


def widest(found: Iterable[Spread]) -> list[Spread]:
    """Merge the spreads of each metric over all jobs, as specgen.yaml has one tolerance each."""
    merged: dict[str, Spread] = {}
    for spread in found:
        seen = merged.get(spread.metric, spread)
        merged[spread.metric] = seen._replace(
            runs=min(seen.runs, spread.runs),
            relative=max(seen.relative, spread.relative),
            absolute=max(seen.absolute, spread.absolute),
            varies=seen.varies or spread.varies,
            numeric=seen.numeric and spread.numeric,
        )
    return list(merged.values())


def calibrate_files(
    project: Project, paths: Sequence[Path], config: ModelConfig | None, metrics: Sequence[str]
) -> list[Spread]:
    runs = [read_run(path, project.relative(path), log_patterns(config)) for path in paths]
    runs = [with_recorded_end(run, path, config) for run, path in zip(runs, paths, strict=True)]
    if not metrics and not config and runs[0].kind != "perf":
        metrics = [name for name in readings(runs[0]) if not name.endswith(BY_SAMPLES)]
    return spreads(runs, file_checks(project.settings, config, runs[0], metrics=metrics))


def calibrate_jobs(
    suite: Suite, jobs: Sequence[Job], folders: Sequence[Path], metrics: Sequence[str]
) -> tuple[dict[str, list[Spread]], dict[str, str]]:
    """By job id: the spreads, and why a job that has results is left out."""
    with Zips() as zips:
        results = [ResultsFolder(folder, suite, jobs, zips) for folder in folders]
        by_job, left_out = _calibrate(suite, jobs, results, metrics)
        unreadable = (each for folder in results for each in folder.unused() if each.unreadable)
        return by_job, left_out | {each.path: each.reason for each in unreadable}


def _calibrate(
    suite: Suite, jobs: Sequence[Job], results: Sequence[ResultsFolder], metrics: Sequence[str]
) -> tuple[dict[str, list[Spread]], dict[str, str]]:
    by_job, left_out = {}, {}
    for job in jobs:
        try:
            found = [] if not_compared(suite, job) else [each.find(job) for each in results]
            present = [each for each in found if each]
            whole = [each for each in present if not each.fault]
            if len({each.status.source for each in whole if each.status} - {""}) > 1:
                left_out[job.id] = "its runs come from different commits or tracked files"
            elif len(whole) > 1:
                runs = [job_output(suite, job, each.output, each.shown).read() for each in whole]
                by_job[job.id] = spreads(runs, job_checks(suite, job, runs[0], metrics=metrics))
            elif present:
                faults = [each.fault for each in present if each.fault]
                left_out[job.id] = "; ".join(["it has fewer than two complete runs", *faults[:1]])
        except SpecgenError as error:
            left_out[job.id] = error.one_line()
    return by_job, left_out

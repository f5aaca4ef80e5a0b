"""One finished run to the metrics that `ab` compares."""

from __future__ import annotations

import re
from collections.abc import Callable
from math import nan
from pathlib import Path
from statistics import median
from typing import NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.results.evidence import nan_steps
from specgen.results.names import BY_SAMPLES, is_performance, is_throughput
from specgen.results.readers import benchmark_json, benchmark_table, ucx_perftest
from specgen.results.readers.benchmark_json import figures
from specgen.results.readers.patterns import Patterns, named_numbers
from specgen.results.readers.source import ResultsSource
from specgen.results.values import Metrics, NonNumber, Values, finite, is_number

_READERS = {"json": benchmark_json.read, "csv": benchmark_table.read, "ucx": ucx_perftest.read}


class BenchmarkOutput(NamedTuple):
    """What a run left. A job has one log, and a command two: stdout, then stderr."""

    logs: tuple[Path, ...]
    results: Callable[[], Values]
    seconds: float
    last_step: int | None = None
    """The step at which a job's config ends the run."""


class MetricsReader(NamedTuple):
    """Reads a run's metrics. `source` is json, csv, ucx, results, time or regex."""

    source: str
    patterns: tuple[re.Pattern[str], ...] = ()
    every_result: bool = False
    """Whether "results" keeps losses and the like, and not just times, rates and memory."""

    def read(self, output: BenchmarkOutput) -> Metrics:
        """Read the metrics, which need not be finite. Raises for output of another form."""
        metrics = self._read(output)
        if sum(not isinstance(value, NonNumber) for value in metrics.values()) > limits.AB_METRICS:
            raise SpecgenError(f"there are more than the limit of {limits.AB_METRICS:,} metrics")
        return metrics

    def _read(self, output: BenchmarkOutput) -> Metrics:
        if self.source == "time":
            return {"time": output.seconds}
        if self.source == "results":
            found = read_values(output.results())
            return {n: v for n, v in found.items() if self.every_result or is_performance(n)}
        if self.source == "regex":
            return _read_groups(output.logs, self.patterns)
        stdout = output.logs[0]
        return _READERS[self.source](ResultsSource(stdout, stdout.name))

    @property
    def nothing_found(self) -> str:
        if self.source == "results" and not self.every_result:
            return "reports no metric of time, throughput or memory; --metric names others"
        return "reports no metric"

    def is_throughput(self, name: str) -> bool:
        """Tell whether higher is better. Only a source with known names can tell."""
        if self.source == "ucx":
            return name.endswith(".bandwidth")
        return self.source == "results" and is_throughput(name)


def _read_groups(logs: tuple[Path, ...], patterns: Patterns) -> Metrics:
    """Read the metrics that the patterns match. Here a pattern may span lines."""
    found: dict[str, list[float]] = {}
    for log in logs:
        text = ResultsSource(log, str(log)).output(limits.DATA_BYTES)
        for match in (match for pattern in patterns for match in pattern.finditer(text)):
            for name, value in named_numbers(match):
                found.setdefault(name, []).append(value)
    return {
        name: median(values) if all(map(is_number, values)) else nan
        for name, values in found.items()
    }


def read_values(run: Values) -> Metrics:
    """Reduce each curve to its median, without the first step, which includes the warm-up."""
    if run.kind == "perf":
        return dict(figures(run.data))
    if run.kind == "inference":
        names = ("throughput", "mem-max-allocated-bytes")
        entries = {name: run.data[name] for name in names if name in run.data}
        warm = {n: (v[1:] or v) if isinstance(v, list) else v for n, v in entries.items()}
        return dict(figures(warm))
    metrics = {}
    for name in run.metrics:
        steps = sorted(run.series(name).items())
        curve = dict(steps[1:] or steps)
        logged = not all(isinstance(value, NonNumber) for value in curve.values())
        if logged and not name.endswith(BY_SAMPLES):
            broken = nan_steps(curve) or not is_number(float(curve[max(curve)]))
            metrics[name] = nan if broken else median(finite(curve).values())
    return metrics

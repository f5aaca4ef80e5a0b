"""Compares a benchmark's results with the baseline of its platform."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.wording import listing, suggestion
from specgen.golden.compare.tolerance import Tolerance
from specgen.golden.compare.verdict import Checks, ComparedPoint, MetricResult, failure, judge
from specgen.results.values import Values, has_batches, number

Batches = Mapping[str, Mapping[str, Any]]


def platform_key(platform: str) -> str:
    """Return a baseline's name for a platform: `h100` for `dgx_h100`."""
    return platform.removeprefix("dgx_")


def batches(values: Values, platform: str | None) -> Batches | None:
    """Return the batches, or None if a baseline lacks the platform. Results have no platforms."""
    level = values.data if has_batches(values.data) else values.data.get(platform or "")
    if not isinstance(level, dict):
        return None
    return {key: entry for key, entry in level.items() if isinstance(entry, dict)}


def compare_perf(golden: Values, run: Values, checks: Checks) -> list[MetricResult]:
    results = []
    platforms = _platforms(golden, run, checks.platform)
    for platform in platforms:
        expected, actual = batches(golden, platform), batches(run, platform) or {}
        if expected is None:
            reason = f"the baseline has no platform {platform}, only {listing(golden.data)}"
            found = [failure("platform", "uncomparable", reason)]
        elif missing := [batch for batch in expected if batch not in actual]:
            found = [failure("batches", "incomplete", f"the results lack {listing(missing)}")]
        else:
            found = [
                _metric(name, tolerance or Tolerance(), expected, actual, checks)
                for name, tolerance in checks.tolerances.items()
            ]
        prefix = f"{platform}: " if len(platforms) > 1 else ""
        results += [result._replace(reason=prefix + result.reason) for result in found]
    return results


def _platforms(golden: Values, run: Values, asked: str | None) -> list[str | None]:
    if asked:
        return [platform_key(asked)]
    if not has_batches(run.data) and run.data.keys() & golden.data.keys():
        return list(run.data)
    if has_batches(golden.data) or len(golden.data) == 1:
        return [next(iter(golden.data))]
    message = f"the baseline holds the platforms {listing(golden.data)}"
    raise SpecgenError(message, Span(golden.path), hint="name one with --platform")


def _metric(
    name: str, tolerance: Tolerance, golden: Batches, run: Batches, checks: Checks
) -> MetricResult:
    strict = checks.strict
    held = [batch for batch, entry in golden.items() if name in entry]
    shared = [batch for batch in held if name in run[batch]]
    if not held:
        hint = suggestion(name, {key for entry in golden.values() for key in entry})
        reason = f"the baseline lacks it; {hint}" if hint else "the baseline is empty"
    else:
        reason = f"the results lack it in {listing(batch for batch in held if batch not in shared)}"
    if strict and (not held or shared != held):
        return failure(name, "uncomparable", reason)
    if not shared:
        return MetricResult(name, "skipped", reason)
    points = [ComparedPoint(b, None, number(golden[b][name]), number(run[b][name])) for b in shared]
    for point in points:
        if not point.expected or (strict and not math.isfinite(point.expected)):
            return failure(name, "uncomparable", "the baseline is 0 or not a number", point)
        if strict and point.actual is not None and point.actual <= 0 < point.expected:
            return failure(name, "incomplete", "it measured nothing", point)
    if not strict and name.startswith("throughput"):
        # Megatron-LM asks only whether it is below or above its limits, and nan is neither.
        points = [p for p in points if not any(type(v) is float and math.isnan(v) for v in p[2:])]
    differing = [point for point in points if point.expected != point.actual]
    return judge(name, tolerance, checks.sides, len(shared), differing, "result")[0]

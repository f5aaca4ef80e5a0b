"""How far each metric moves from one version of a golden to the next."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from specgen.core.wording import listing
from specgen.golden.compare.checks import compare
from specgen.golden.compare.curves import aligned, chart_curve
from specgen.golden.compare.inference import summary_value
from specgen.golden.compare.perf import batches
from specgen.golden.compare.tolerance import INFERENCE, Tolerance
from specgen.golden.compare.verdict import Checks, ComparedPoint, Curve, percent
from specgen.results.values import REQUEST_FIELDS, Values, finite, has_batches, number

State = Literal[
    "unchanged",
    "added",
    "removed",
    "not compared",
    "within tolerance",
    "beyond tolerance",
    "lost steps",
]
COLUMNS = ("Metric", "Changed", "Mean", "Largest", "Result")
LARGE = 0.1
Readings = Mapping[Any, Any]
"""A metric's values by step, or by a phrase that names their place."""


class Shift(NamedTuple):
    metric: str
    state: State
    shared: int = 0
    changed: int = 0
    gained: int = 0
    lost: int = 0
    mean: float | None = None
    """The signed mean of (new - old) / |old| over the shared values that are not 0."""
    worst: ComparedPoint | None = None
    size: float = 0.0
    """The mean of |new - old| / |old|, in which rises and falls do not cancel out."""
    placeholders: int = 0
    """How many more steps hold "nan" than before."""

    @property
    def compared(self) -> bool:
        return self.state in ("within tolerance", "beyond tolerance")

    @property
    def large_and_not_compared(self) -> bool:
        return self.state == "not compared" and self.size >= LARGE

    @property
    def counts(self) -> str:
        counts = [f"{self.changed:,} of {self.shared:,}"] if self.shared else []
        counts += [f"{n:,} {word}" for n, word in ((self.gained, "new"), (self.lost, "gone")) if n]
        return ", ".join(counts)

    @property
    def largest(self) -> str:
        if (worst := self.worst) is None:
            return ""
        size = worst.change() if worst.relative is None else percent(worst.relative)
        return f"{size} at {worst.where}" if worst.where else size

    def cells(self) -> tuple[str, ...]:
        mean = "" if self.mean is None else percent(self.mean)
        return self.metric, self.counts, mean, self.largest, self.state

    def record(self) -> dict[str, Any]:
        return {
            "name": self.metric,
            "state": self.state,
            **{key: getattr(self, key) for key in ("shared", "changed", "gained", "lost", "mean")},
            "average": self.size,
            "largest": self.worst and self.worst.relative,
            "where": self.worst and self.worst.where,
        }


def shifts(old: Values | None, new: Values | None, checks: Checks) -> list[Shift]:
    """Return the shift of each metric of either version. None is a file that does not exist."""
    before, after = readings(old), readings(new)
    moved: set[str] = set()
    if old and new and old.kind == new.kind:
        if old.kind == "curves":
            for name in before.keys() & after.keys():
                before[name] = finite(aligned(old, new, name)[0])
        moved = _beyond_tolerance(old, new, before, after, checks)
    found = []
    for name in before | after:
        shift = _shift(name, before.get(name, {}), after.get(name, {}))
        if name not in before or name not in after:
            shift = shift._replace(state="added" if name in after else "removed")
        elif name in moved:
            shift = shift._replace(state="beyond tolerance")
        elif shift.lost:
            shift = shift._replace(state="lost steps")
        elif shift.state != "unchanged" and checks.tolerances.get(name):
            shift = shift._replace(state="within tolerance")
        if old and new and name in old.metrics and name in new.metrics:
            more = len(placeholders(new, name)) - len(placeholders(old, name))
            shift = shift._replace(placeholders=more)
        found.append(shift)
    return found


def lost_warnings(moved: Sequence[Shift]) -> list[str]:
    """Warn of values that are gone: the golden checks less, however well the others agree."""
    names = [shift.metric for shift in moved if shift.lost]
    return [f"values of the old version are gone from {listing(names, 6)}"] if names else []


def moved_curves(
    old: Values | None, new: Values, checks: Checks, moved: Sequence[Shift]
) -> dict[str, Curve]:
    """What a chart shows of each curve that differs, with the old version as the golden."""
    curves = {}
    for name in (shift.metric for shift in moved if shift.state != "unchanged"):
        if name in new.metrics:
            before = aligned(old, new, name)[0] if old and name in old.metrics else {}
            curves[name] = chart_curve(before, new.series(name), checks.tolerances.get(name))
    return curves


def readings(values: Values | None) -> dict[str, Readings]:
    """Whatever could be compared in a file, by metric."""
    if values is None:
        return {}
    if values.kind == "curves":
        return {name: finite(values.series(name)) for name in values.metrics}
    found: dict[str, dict[str, Any]] = {}
    if values.kind == "perf":
        for platform in [""] if has_batches(values.data) else values.data:
            for batch, entry in (batches(values, platform) or {}).items():
                for name, value in entry.items():
                    found.setdefault(name, {})[f"{platform} {batch}".strip()] = _reading(value)
        return dict(found)
    for key, request in values.requests.items():
        for name in (field for field in REQUEST_FIELDS if field in request):
            if name == "logprobs" and isinstance(request[name], list):
                tokens = enumerate(map(_reading, request[name]))
                found.setdefault(name, {}).update(
                    {f"request {key}, token {i}": v for i, v in tokens}
                )
            else:
                found.setdefault(name, {})[f"request {key}"] = repr(request[name])
    for name in (name for name in INFERENCE if name in values.data and name not in REQUEST_FIELDS):
        found[name] = {"": _reading(summary_value(name, values.data[name]))}
    return dict(found)


def placeholders(values: Values, metric: str) -> set[int]:
    """The steps of a curve that hold "nan" in place of a number."""
    return {step for step, value in values.series(metric).items() if not math.isfinite(value)}


def _reading(value: object) -> float | str:
    return number(value) if math.isfinite(number(value)) else repr(value)


def _shift(name: str, old: Readings, new: Readings) -> Shift:
    shared = [key for key in old if key in new]
    changed = [key for key in shared if old[key] != new[key]]
    points = [
        ComparedPoint(f"step {key:,}" if isinstance(key, int) else key, None, old[key], new[key])
        for key in changed
        if isinstance(old[key], float) and isinstance(new[key], float)
    ]
    ratios = [point.relative for point in points if point.relative is not None]
    count = sum(1 for key in shared if old[key])
    gained, lost = len(new) - len(shared), len(old) - len(shared)
    return Shift(
        name,
        "not compared" if changed or gained or lost else "unchanged",
        len(shared),
        len(changed),
        gained,
        lost,
        sum(ratio / count for ratio in ratios) if ratios else None,
        max(points, key=lambda point: point.size, default=None),
        # A move away from 0 has no ratio, and counts as 100%.
        sum(abs(1 if p.relative is None else p.relative) / len(shared) for p in points),
    )


def _without_exact_check(tolerance: Tolerance) -> Tolerance:
    """Drop the exact check. Such a metric expects no outlier, so one spike is a shift too."""
    outliers = 0 if tolerance.exact else tolerance.outliers
    return tolerance._replace(exact=False, outliers=outliers, advisory=False)


def _beyond_tolerance(
    old: Values,
    new: Values,
    before: Mapping[str, Readings],
    after: Mapping[str, Readings],
    checks: Checks,
) -> set[str]:
    both = [name for name in checks.tolerances if name in before and name in after]
    tolerances = {
        name: _without_exact_check(tolerance)
        for name in both
        if (tolerance := checks.tolerances[name]) and before[name] != after[name]
    }
    if old.kind == "curves":
        steps = {name: [step for step in before[name] if step in after[name]] for name in both}
        old, new = (
            Values(old.path, curves={n: {s: side[n][s] for s in steps[n]} for n in both})
            for side in (before, after)
        )
    lenient = checks._replace(tolerances=tolerances, strict=True, last_step=None)
    results = [result for result in compare(old, new, lenient).metrics if result.blocks]
    if any(result.name not in tolerances for result in results):
        return set(tolerances)  # The requests or batches themselves differ.
    return {r.name for r in results if old.kind != "curves" or r.kind != "uncomparable"}

"""Collects the values that a log or table gives one by one, and notices restarts and ranks."""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.results.values import RunFault, Series, Values, in_order

_MOST_NOTES = 5


class _Curve:
    """In arrays, which take a fifth of the memory of a dict."""

    __slots__ = ("lines", "rising", "steps", "values")

    def __init__(self) -> None:
        self.steps, self.values, self.lines = array("q"), array("d"), array("I")
        self.rising = True


class Curves(Mapping[str, Series]):
    """Where a step is given twice, the later value counts."""

    def __init__(self, shown: str) -> None:
        self._shown, self._count = shown, 0
        self._curves: dict[str, _Curve] = {}

    def __getitem__(self, name: str) -> Series:
        curve = self._curves[name]
        series = dict(zip(curve.steps, curve.values, strict=True))
        return series if curve.rising else in_order(series)

    def __contains__(self, name: object) -> bool:
        return name in self._curves

    def __iter__(self) -> Iterator[str]:
        return iter(self._curves)

    def __len__(self) -> int:
        return len(self._curves)

    def add(self, name: str, step: int, value: float, line: int) -> None:
        if (curve := self._curves.get(name)) is None:
            curve = self._curves[name] = _Curve()
            if len(self._curves) > limits.RUN_METRICS:
                raise self._over_limit(f"{limits.RUN_METRICS:,} metrics", line)
        elif step <= curve.steps[-1]:
            curve.rising = False
        curve.steps.append(step)
        curve.values.append(value)
        curve.lines.append(line)
        self._count += 1
        if self._count > limits.RUN_VALUES:
            raise self._over_limit(f"{limits.RUN_VALUES:,} values", line)
        if len(curve.lines) > limits.CURVE_VALUES:
            raise self._over_limit(f"{limits.CURVE_VALUES:,} values of one metric", line)

    def put(self, name: str, steps: array[int], values: array[float]) -> None:
        """Takes a whole curve that needs no `finish`."""
        curve = self._curves[name] = _Curve()
        curve.steps, curve.values, curve.rising = steps, values, False

    def _over_limit(self, what: str, line: int) -> SpecgenError:
        message = f"the file holds more than the limit of {what}"
        return SpecgenError(message, Span(self._shown, line), rule="over-limit")

    def finish(self, notes: Iterable[str] = (), faults: Iterable[RunFault | None] = ()) -> Values:
        """Leaves out the curves that are several in one, and says what it did about repeats."""
        mixed, again, found = [], [], [fault for fault in faults if fault]
        for name, curve in list(self._curves.items()):
            if curve.rising:
                continue
            changed, clashes, reached = _repeats(curve)
            start = f"from line {changed:,}, `{name}`"
            if clashes > 1:
                del self._curves[name]
                mixed.append(
                    f"{start} has several values for each step, and is left out; "
                    "log one row for each"
                )
                continue
            if changed:
                again.append(f"{start} is logged again with other values, and the later ones count")
            if reached < max(curve.steps):
                found.append(dead_restart(name, reached, max(curve.steps)))
        if mixed and not self._curves:
            raise SpecgenError(mixed[0], Span(self._shown))
        remarks = (*notes, *mixed[:_MOST_NOTES], *again[:_MOST_NOTES])
        return Values(self._shown, curves=self, notes=remarks, faults=found)


def _repeats(curve: _Curve) -> tuple[int, int, int]:
    """Tells a restart, which goes back once, from ranks or splits that share their steps.

    Gives the first line that changes a value (or 0), the number of steps with two different
    values in a row, and the furthest step since the last restart.
    """
    series: Series = {}
    clashes = set()
    changed, reached, previous = 0, -1, -1
    for step, value, line in zip(curve.steps, curve.values, curve.lines, strict=True):
        if step in series and repr(series[step]) != repr(value):
            changed = changed or line
            if step == previous:
                clashes.add(step)
        reached = step if step in series and step < previous else max(reached, step)
        series[step], previous = value, step
    return changed, len(clashes), reached


def cut_off(line: int) -> str:
    return f"line {line:,} is cut off, and left out"


def perhaps_cut_off(line: int) -> str:
    """Editors and some programs leave out the last line end, so this is no fault."""
    return f"line {line:,} has no line end, so its last number may be cut off"


def dead_restart(metric: str, reached: int, earlier: int) -> RunFault:
    reason = f"a restart stops at step {reached:,}; the steps up to {earlier:,} are from before it"
    return RunFault("incomplete", reason, metric, reached)


def early_end(steps: Sequence[int], planned: int, interval: int = 0) -> RunFault | None:
    """The fault of a log that lacks a step which its interval would have reached by `planned`."""
    # The first step is logged whatever the interval.
    interval = interval or math.gcd(*(steps[1:] or steps)[-2:]) or 1
    if not steps or steps[-1] + interval > planned:
        return None
    reason = f"it stops at step {steps[-1]:,}, and its log says that it has {planned:,}"
    return RunFault("incomplete", reason, reached=steps[-1])

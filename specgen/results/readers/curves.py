"""Collects the values that a log or table gives one by one, and notices restarts and ranks."""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.wording import listing
from specgen.results.values import RunFault, Series, Values, in_order

_MOST_NOTES = 5
_NUMBER_ENDS = frozenset("0123456789.eE+-")


class _Curve:
    """One metric's values, in arrays, which take a fifth of the memory of a dict."""

    __slots__ = ("lines", "rising", "steps", "values")

    def __init__(self) -> None:
        self.steps, self.values, self.lines = array("q"), array("d"), array("I")
        self.rising = True


class Curves(Mapping[str, Series]):
    """A run's curves, by name. Where a step is given twice, the later value counts."""

    def __init__(self, shown: str) -> None:
        self._shown, self._count = shown, 0
        self._curves: dict[str, _Curve] = {}
        self._nulls: dict[str, set[int]] = {}
        self._unread: dict[str, int] = {}
        self._last_line = self._last_step = 0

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
        self._last_line, self._last_step = line, step
        if self._count > limits.RUN_VALUES:
            raise self._over_limit(f"{limits.RUN_VALUES:,} values", line)
        if len(curve.lines) > limits.CURVE_VALUES:
            raise self._over_limit(f"{limits.CURVE_VALUES:,} values of one metric", line)

    def add_null(self, name: str, step: int, line: int) -> None:
        """Add a null, which stands for nan or for "not logged". `finish` decides which."""
        self.add(name, step, math.nan, line)
        self._nulls.setdefault(name, set()).add(len(self._curves[name].steps) - 1)

    def add_unread(self, name: str, line: int) -> None:
        """Note a field that holds something other than one number."""
        if len(self._unread) < limits.RUN_METRICS:
            self._unread.setdefault(name[:80], line)

    def _drop_nulls_between_evaluations(self) -> None:
        """Drop the nulls of a metric that is seldom logged, in a table with fixed keys."""
        for name, nulls in self._nulls.items():
            curve = self._curves[name]
            last = len(curve.steps) - 1
            kept = [index for index in range(last + 1) if index not in nulls]
            in_a_row = any(b - a == 1 and a > 0 and b < last for a, b in pairwise(kept))
            if not kept:
                del self._curves[name]
            elif not in_a_row and len(kept) < len(nulls) + (last in kept):
                curve.steps = array("q", (curve.steps[index] for index in kept))
                curve.values = array("d", (curve.values[index] for index in kept))
                curve.lines = array("I", (curve.lines[index] for index in kept))

    def put(self, name: str, steps: array[int], values: array[float]) -> None:
        """Takes a whole curve that needs no `finish`."""
        curve = self._curves[name] = _Curve()
        curve.steps, curve.values, curve.rising = steps, values, False

    def _over_limit(self, what: str, line: int) -> SpecgenError:
        message = f"the file holds more than the limit of {what}"
        return SpecgenError(message, Span(self._shown, line), rule="over-limit")

    def finish(
        self,
        faults: Iterable[RunFault | None] = (),
        *,
        cut: int = 0,
        doubt: RunFault | None = None,
    ) -> Values:
        """Leaves out the curves that are several in one, and says what it did about repeats.

        `cut` is the number of a last line that was left out because it is cut off.
        """
        mixed, again, found = [], [], [fault for fault in (*faults, doubt) if fault]
        notes = []
        self._drop_nulls_between_evaluations()
        if cut:
            notes.append(f"line {cut:,} is cut off, and left out")
            found.append(cut_off(f"line {cut:,}", self._last_step))
        if self._unread:
            fields = (f"`{name}` (line {line:,})" for name, line in self._unread.items())
            notes.append(f"not read, because it is not one number: {listing(fields, _MOST_NOTES)}")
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
        run = Values(self._shown, curves=self, notes=remarks, faults=found)
        run.counted_apart, run.last_line = (), self._last_line
        run.doubt = doubt
        return run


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


def cut_off(what: str, reached: int) -> RunFault:
    """Return the fault of a file whose writer was killed, or is still running."""
    return RunFault("incomplete", f"{what} is cut off, after step {reached:,}", reached=reached)


class LastNumbers:
    """The numbers that end lines. Editors and some programs leave out the last line end, so a
    number without one is whole if it is written as fully as the earlier ones of its metric."""

    def __init__(self) -> None:
        self._longest: dict[str, int] = {}
        self.doubt: RunFault | None = None

    def add(self, metric: str, printed: str, line: int, *, unended: bool) -> None:
        length = len(printed) - max(printed.find("."), 0)
        if unended and printed[-1:] in _NUMBER_ENDS and length < self._longest.get(metric, 99):
            reason = f"line {line:,} has no line end, so its last number may be cut off"
            self.doubt = RunFault("incomplete", f"{reason}; end the line if it is whole", metric)
        self._longest[metric] = max(length, self._longest.get(metric, 0))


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

"""One metric's golden and actual curves, and their difference, as inline SVG."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from specgen.golden.compare.verdict import Curve, figure

WIDTH, HEIGHT = 520, 200
_DIFFERENCE_HEIGHT = 124
_LEFT, _RIGHT, _TOP, _BOTTOM = 72, WIDTH - 14, 10, HEIGHT - 24
_HUGE = 1e300


class _Axis(NamedTuple):
    low: float
    high: float
    start: float
    end: float

    def place(self, value: float) -> float:
        share = (min(max(value, self.low), self.high) - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self, most: int, whole: bool = False) -> list[float]:
        rough = (self.high - self.low) / most
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        step = max(step, 1) if whole else step
        return [
            i * step for i in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        ]


def chart(curve: Curve) -> str:
    """Draw a metric as SVG. The result is empty if there is no number to draw."""
    steps = [step for points in (curve.golden, curve.actual, curve.bad) for step, _ in points]
    if not curve.golden and not curve.actual:
        return ""
    x = _Axis(min(steps), max(max(steps), min(steps) + 1), _LEFT, _RIGHT)
    if curve.reduced and curve.reduced[1] - curve.reduced[0] < (x.high - x.low) / 20:
        # In a long run the window is too narrow to see, so its band is drawn to the end.
        curve = curve._replace(reduced=(curve.reduced[0], max(steps), *curve.reduced[2:]))
    y = _value_axis(curve)
    parts = [_grid(x, y)]
    for name, points in (("golden", curve.golden), ("actual", curve.actual)):
        # Repeating the only point makes a dot of it.
        parts.append(f'<polyline class="{name}" points="{_path([*points, *points[-1:]], x, y)}"/>')
    parts.append(_band(_limits(curve), x, y))
    if curve.reduced and math.isfinite(curve.reduced[3]):
        first, last, _, actual = curve.reduced
        level = _path([(first, actual), (last, actual)], x, y)
        parts.append(f'<polyline class="level" points="{level}"/>')
    parts += [_mark(step, value, x, y) for step, value in curve.bad]
    label = 'role="img" aria-label="golden and actual values by step"'
    values = f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" {label}>{"".join(parts)}</svg>'
    return values + _difference(curve, x) if curve.difference else values


def _difference(curve: Curve, x: _Axis) -> str:
    """Draw the difference on its own scale, which shows a drift that the two curves hide."""
    scale, unit = (100, "%") if curve.relative else (1, "")
    points = [(step, value * scale) for step, value in curve.difference]
    y = _axis([0, *(value for _, value in points)], _DIFFERENCE_HEIGHT - 24, _TOP + 10)
    golden = dict(curve.golden)
    limits = [
        (step, (low - golden[step]) * scale / size, (high - golden[step]) * scale / size)
        for step, low, high in ([] if curve.reduced else _limits(curve))
        if (size := abs(golden[step]) if curve.relative else 1)
    ]
    parts = [
        _grid(x, y, unit),
        _band(limits, x, y),
        f'<path class="zero" d="M{_LEFT} {y.place(0):g}H{_RIGHT}"/>',
        f'<polyline class="difference" points="{_path([*points, points[-1]], x, y)}"/>',
        f'<text class="title" x="{_LEFT}" y="{_TOP + 3}">difference</text>',
    ]
    label = 'role="img" aria-label="difference by step"'
    return f'<svg viewBox="0 0 {WIDTH} {_DIFFERENCE_HEIGHT}" {label}>{"".join(parts)}</svg>'


def _limits(curve: Curve) -> list[tuple[int, float, float]]:
    """The tolerance band: each step with its lowest and highest accepted value."""
    tolerance = curve.tolerance
    if curve.reduced:
        first, last, expected, _ = curve.reduced
        return [(s, *tolerance.bounds(expected)) for s in (first, last) if math.isfinite(expected)]
    compared = [] if tolerance.reduce else curve.golden
    return [(s, *tolerance.bounds(value)) for s, value in compared if s > tolerance.warmup]


def _value_axis(curve: Curve) -> _Axis:
    # The first steps of a timing are so slow that they would flatten the window that counts.
    start = curve.reduced[0] if curve.reduced else _after_slow_start(curve)
    points = [*curve.golden, *curve.actual]
    values = [value for step, value in points if step >= start] or [value for _, value in points]
    bounds = (bound for step, *both in _limits(curve) if step >= start for bound in both)
    values += filter(math.isfinite, bounds)
    return _axis(values, _BOTTOM, _TOP)


def _after_slow_start(curve: Curve) -> int:
    """Return the third step if the first two are far larger and not at fault, or else 0."""
    if len(curve.actual) < 10 or curve.bad:
        return 0
    start, points = curve.actual[2][0], [*curve.golden, *curve.actual]
    rest = max(abs(value) for step, value in points if step >= start)
    return start if any(value > 3 * rest for step, value in points if step < start) else 0


def _axis(values: Sequence[float], bottom: float, top: float) -> _Axis:
    low, high = (min(max(end, -_HUGE), _HUGE) for end in (min(values), max(values)))
    margin = max((high - low) * 0.06, abs(high) * 1e-6) if high - low > 1e-300 else abs(high) * 0.05
    margin = margin if margin > 1e-300 else 1
    return _Axis(low - margin, high + margin, bottom, top)


def _path(points: Iterable[tuple[int, float]], x: _Axis, y: _Axis) -> str:
    return " ".join(f"{x.place(step):g},{y.place(value):g}" for step, value in points)


def _grid(x: _Axis, y: _Axis, unit: str = "") -> str:
    parts = []
    for tick in y.ticks(round((y.start - y.end) / 22)):
        level, text = y.place(tick), _tick(tick) + unit
        parts.append(f'<path class="grid" d="M{_LEFT} {level:g}H{_RIGHT}"/>')
        parts.append(f'<text class="y" x="{_LEFT - 6}" y="{level + 4:g}">{text}</text>')
    for tick in x.ticks(7, whole=True):
        parts.append(f'<text x="{x.place(tick):g}" y="{y.start + 18:g}">{_tick(tick)}</text>')
    return "".join(parts)


def _tick(value: float) -> str:
    for size, suffix in ((1e15, ""), (1e9, "G"), (1e6, "M"), (1e4, "k")):
        if abs(value) >= size:
            return (
                f"{value / (1e3 if suffix == 'k' else size):.6g}{suffix}"
                if suffix
                else f"{value:.2g}"
            )
    return f"{value:.6g}"


def _band(limits: Sequence[tuple[int, float, float]], x: _Axis, y: _Axis) -> str:
    outline = [(s, high) for s, _, high in limits] + [(s, low) for s, low, _ in reversed(limits)]
    return f'<polygon class="band" points="{_path(outline, x, y)}"/>' if limits else ""


def _mark(step: int, value: float, x: _Axis, y: _Axis) -> str:
    if math.isfinite(value):
        title = f"<title>step {step:,}: {figure(value)}</title>"
        place = f'cx="{x.place(step):g}" cy="{y.place(value):g}"'
        return f'<circle class="bad" {place} r="2.6">{title}</circle>'
    title = f"<title>step {step:,}: no number</title>"
    return f'<path class="hole" d="M{x.place(step):g} {_BOTTOM}v-12">{title}</path>'

"""One metric's golden and actual curves, as inline SVG."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from specgen.golden.compare.verdict import Curve, figure

WIDTH, HEIGHT = 520, 200
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, WIDTH - 14, 10, HEIGHT - 24
_HUGE = 1e300


class _Axis(NamedTuple):
    low: float
    high: float
    start: float
    end: float

    def place(self, value: float) -> float:
        share = (min(max(value, self.low), self.high) - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self, whole: bool = False) -> list[float]:
        rough = (self.high - self.low) / 7
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        step = max(step, 1) if whole else step
        return [
            i * step for i in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        ]


def chart(curve: Curve) -> str:
    """Empty if there is no number to draw."""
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
    parts.append(_band(curve, x, y))
    if curve.reduced and math.isfinite(curve.reduced[3]):
        first, last, _, actual = curve.reduced
        level = _path([(first, actual), (last, actual)], x, y)
        parts.append(f'<polyline class="level" points="{level}"/>')
    parts += [_mark(step, value, x, y) for step, value in curve.bad]
    label = 'role="img" aria-label="golden and actual values by step"'
    return f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" {label}>{"".join(parts)}</svg>'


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
    start = curve.reduced[0] if curve.reduced else 0
    points = [*curve.golden, *curve.actual]
    values = [value for step, value in points if step >= start] or [value for _, value in points]
    values += [bound for _, *bounds in _limits(curve) for bound in bounds if math.isfinite(bound)]
    low, high = (min(max(end, -_HUGE), _HUGE) for end in (min(values), max(values)))
    margin = max((high - low) * 0.06, abs(high) * 1e-6) if high - low > 1e-300 else abs(high) * 0.05
    margin = margin if margin > 1e-300 else 1
    return _Axis(low - margin, high + margin, _BOTTOM, _TOP)


def _path(points: Iterable[tuple[int, float]], x: _Axis, y: _Axis) -> str:
    return " ".join(f"{x.place(step):g},{y.place(value):g}" for step, value in points)


def _grid(x: _Axis, y: _Axis) -> str:
    parts = []
    for tick in y.ticks():
        level = y.place(tick)
        parts.append(f'<path class="grid" d="M{_LEFT} {level:g}H{_RIGHT}"/>')
        parts.append(f'<text class="y" x="{_LEFT - 6}" y="{level + 4:g}">{_tick(tick)}</text>')
    for tick in x.ticks(whole=True):
        parts.append(f'<text x="{x.place(tick):g}" y="{HEIGHT - 6}">{_tick(tick)}</text>')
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


def _band(curve: Curve, x: _Axis, y: _Axis) -> str:
    limits: Sequence[tuple[int, float, float]] = _limits(curve)
    outline = [(s, high) for s, _, high in limits] + [(s, low) for s, low, _ in reversed(limits)]
    return f'<polygon class="band" points="{_path(outline, x, y)}"/>' if limits else ""


def _mark(step: int, value: float, x: _Axis, y: _Axis) -> str:
    if math.isfinite(value):
        title = f"<title>step {step:,}: {figure(value)}</title>"
        place = f'cx="{x.place(step):g}" cy="{y.place(value):g}"'
        return f'<circle class="bad" {place} r="2.6">{title}</circle>'
    title = f"<title>step {step:,}: no number</title>"
    return f'<path class="hole" d="M{x.place(step):g} {_BOTTOM}v-12">{title}</path>'

"""A golden or a run's results, and the JSON shapes in which they are stored."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import compress, filterfalse
from pathlib import Path
from typing import Any, Literal, NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.files.json import parse_bulk_json
from specgen.files.text import read_text

Series = dict[int, float]
"""Step to value, in the order of the file."""
Metrics = dict[str, float]
"""One number for each name, as a benchmark reports them."""
Kind = Literal["curves", "inference", "perf"]

REQUEST_FIELDS = ("generated_tokens", "logprobs", "generated_text", "routing_indices")
STEP = re.compile("[0-9]{1,15}")
_STORED_TYPES = {int, float, str, type(None)}


class NonNumber(float):
    """Text in place of a number: "nan" for a step with nothing logged, or a quoted number."""

    text: str

    def __new__(cls, text: str) -> NonNumber:
        word = super().__new__(cls, "nan")
        word.text = text
        return word


_non_number = lru_cache(maxsize=64)(NonNumber)


class NoResults(SpecgenError):
    """There is nothing to read, as opposed to something unreadable."""


class RunFault(NamedTuple):
    """What a run's own log or table shows to be wrong with it, whatever its values are."""

    kind: Literal["incomplete", "nan", "uncomparable"]
    reason: str
    metric: str | None = None
    """None if it concerns every metric."""
    reached: int | None = None
    """The step at which an incomplete run stops."""


class Values:
    """What a golden file holds, or what a run logged."""

    def __init__(
        self,
        path: str,
        kind: Kind = "curves",
        data: dict[str, Any] | None = None,
        curves: Mapping[str, Series] | None = None,
        *,
        text: str = "",
        notes: Iterable[str] = (),
        faults: Iterable[RunFault] = (),
    ) -> None:
        self.path, self.kind, self.text = path, kind, text
        self.data = data or {}
        """The parsed JSON. Empty for results that came from events, a log or a table."""
        self.notes = tuple(notes)
        self.faults = tuple(faults)
        self.doubt: RunFault | None = None
        """The fault of a last number that may be cut off."""
        self.printed = False
        """Whether the values are from Megatron's log, and so already rounded."""
        self.second_lines: frozenset[int] = frozenset()
        """In Megatron's log, the second step after each start, if every step is printed."""
        self.counted_apart: tuple[str, ...] | None = None
        """The prefixes of the metrics that count other steps than the rest. None if not known."""
        self.last_line = 0
        """In a log, the last line that gave a value."""
        self.states_length = False
        """Whether the log says how many steps the run was to have."""
        self.data_ends: int | None = None
        """The step at which the log says that the data runs out, before the stated length."""
        self._curves = curves or {}
        self._converted: dict[str, Series] = {}
        stored = [name for name, entry in self.data.items() if _is_curve(entry)]
        self.metrics = tuple(self._curves or stored)
        """The names of the curves."""

    def series(self, metric: str) -> Series:
        """Return a curve. It is converted on first use, as most are never compared."""
        if metric in self._curves:
            return self._curves[metric]
        if metric not in self._converted:
            self._converted[metric] = _series(self.data[metric])
        return self._converted[metric]

    def of_ended_writer(self) -> Values:
        """A program that is known to have ended well has written its last number whole."""
        self.faults = tuple(fault for fault in self.faults if fault != self.doubt)
        return self

    def length(self, last_step: int | None) -> int | None:
        """The last step that is due, given the one that the config states."""
        return last_step and min(last_step, self.data_ends or last_step)

    def fault(self, metric: str | None, last_step: int | None = None) -> RunFault | None:
        """Why `metric` cannot be trusted. A run that reaches `last_step` is long enough."""
        last_step = self.length(last_step)
        for fault in self.faults:
            long_enough = last_step and fault.reached is not None and fault.reached >= last_step
            if fault.metric in (None, metric) and not long_enough:
                return fault
        return None

    def positional(self, metric: str) -> bool:
        """Whether the curve has the old list form, which counts logged values and not steps."""
        return metric in self.data and isinstance(self.data[metric]["values"], list)

    @property
    def bare(self) -> bool:
        """Whether an inference file has the oldest form: one request, without an id."""
        return any(field in self.data for field in REQUEST_FIELDS)

    @property
    def requests(self) -> dict[str, dict[str, Any]]:
        """An inference file's answers by request id."""
        if self.bare:
            return {"0": self.data}
        return {key: entry for key, entry in self.data.items() if isinstance(entry, dict)}

    def place(self, key: str) -> Span:
        """Where a top-level key is written."""
        offset = max(self.text.find(json.dumps(key)), 0)
        line = self.text.count("\n", 0, offset) + 1
        return Span(self.path, line, offset - self.text.rfind("\n", 0, offset))


def read_golden(path: Path, shown: str) -> Values:
    return parse_golden(read_text(path, shown, limits.DATA_BYTES), shown)


def parse_golden(text: str, shown: str) -> Values:
    return from_json(parse_stored(text, shown), shown, text)


def parse_stored(text: str, shown: str) -> Any:
    """Parse a golden's JSON. Megatron-LM's inference tests store it inside a JSON string."""
    if not text or text.isspace():
        raise NoResults("the file is empty", Span(shown))
    data = parse_bulk_json(text, shown)
    return parse_bulk_json(data, shown) if isinstance(data, str) else data


def from_json(data: Any, shown: str, text: str = "") -> Values:
    if not isinstance(data, dict):
        raise SpecgenError("a golden must be a JSON object", Span(shown))
    if not data:
        raise NoResults("the file holds no values, only {}", Span(shown))
    entries = [entry for entry in data.values() if isinstance(entry, dict)]
    if any(map(_is_curve, entries)):
        values = Values(shown, "curves", data, text=text)
        for name, entry in data.items():
            if isinstance(entry, dict) and (fault := _curve_fault(entry)):
                raise SpecgenError(f"`{name}` {fault}", values.place(name))
        return values
    if "throughput" in data or "mem-max-allocated-bytes" in data or _has_answers(data, entries):
        return Values(shown, "inference", data, text=text)
    if entries and (has_batches(data) or all(not e or has_batches(e) for e in entries)):
        return Values(shown, "perf", data, text=text)
    message = "the file holds no curves, inference requests or perf batches"
    raise SpecgenError(message, Span(shown), hint='a curve is {"NAME": {"values": {"1": 0.5}}}')


def has_batches(data: Mapping[str, Any]) -> bool:
    return any(key.startswith("batch_") and isinstance(data[key], dict) for key in data)


def _has_answers(data: dict[str, Any], entries: list[dict[str, Any]]) -> bool:
    fields = (*REQUEST_FIELDS, "input_prompt", "lifetime_prefill_token_count")
    return any(field in entry for entry in (data, *entries) for field in fields)


def _is_curve(entry: object) -> bool:
    return isinstance(entry, dict) and "values" in entry


def _stored(entry: dict[str, Any]) -> Any:
    """Return a curve's values. As in the old comparer, a list of one list is that list."""
    stored = entry.get("values")
    wrapped = isinstance(stored, list) and len(stored) == 1 and isinstance(stored[0], list)
    return entry["values"][0] if wrapped else stored


def _curve_fault(entry: dict[str, Any]) -> str | None:
    stored = _stored(entry)
    if isinstance(stored, dict):
        if (step := next(filterfalse(STEP.fullmatch, stored), None)) is not None:
            return f"has the step {step[:40]!r}, which is not a whole number"
        types = set(map(type, stored.values()))
    elif isinstance(stored, list):
        start, interval = entry.get("start_step", 0), entry.get("step_interval", 1)
        whole = type(start) is int and type(interval) is int
        if not (whole and 0 <= start < limits.LAST_STEP and 1 <= interval < limits.LAST_STEP):
            return "needs whole numbers for `start_step` and `step_interval`"
        types = set(map(type, stored))
    else:
        return "has no `values`"
    if odd := types - _STORED_TYPES:
        what = "a list" if list in odd else "a mapping" if dict in odd else "true or false"
        return f"holds {what} where a number belongs"
    return None


def _series(entry: dict[str, Any]) -> Series:
    stored = _stored(entry)
    if isinstance(stored, list):
        start, interval = entry.get("start_step", 0) + 1, entry.get("step_interval", 1)
        return {start + index * interval: number(value) for index, value in enumerate(stored)}
    values = stored.values()
    try:
        numbers = [_non_number(v) if type(v) is str else float(v) for v in values]
    except (TypeError, OverflowError):
        numbers = list(map(number, values))
    return dict(zip(map(int, stored), numbers, strict=True))


def number(value: object) -> float:
    """A stored value as a number. Anything else is a NonNumber."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        try:
            return float(value)
        except OverflowError:
            return math.inf
    return NonNumber(
        value if isinstance(value, str) else "null" if value is None else "not a number"
    )


def is_number(value: Any) -> bool:
    """Whether `value` is a finite float, or a whole number that fits one."""
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def finite(series: Series) -> Series:
    return dict(compress(series.items(), map(math.isfinite, series.values())))


def in_order(series: Series) -> Series:
    """Sort a curve by step. One that is in order already is not copied."""
    return series if list(series) == sorted(series) else dict(sorted(series.items()))


def stride(steps: Iterable[int]) -> int:
    """The interval between steps. The first is left out: it is logged whatever the interval."""
    ordered = sorted(steps)[1:]
    return math.gcd(*(step - ordered[0] for step in ordered)) or 1


def curve_entry(series: Series) -> dict[str, Any]:
    """A curve as Megatron-LM stores it."""
    steps = sorted(series)
    return {
        "start_step": steps[0],
        "end_step": steps[-1],
        "step_interval": stride(steps),
        "values": {str(s): series[s] if math.isfinite(series[s]) else "nan" for s in steps},
    }


def dump_golden(data: Mapping[str, Any], like: str = "") -> str:
    """JSON with the indentation and ending of the text `like`, or else Megatron-LM's."""
    if not like.strip("{} \n"):
        return _indented(data, "    ")
    indent = re.match(r"\s*\{\n([ \t]*)", like)
    text = _indented(data, indent[1]) if indent else json.dumps(data)
    return text + "\n" if like.endswith("\n") else text


def dump_curves(curves: Iterable[tuple[str, Series]]) -> str:
    """What `dump_golden` gives for them, with only one curve in memory at a time."""
    parts: list[str] = []
    for name, series in curves:
        entry = _indented(curve_entry(series), "    ", depth=1)
        parts += [",\n" if parts else "{\n", f"    {json.dumps(name)}: ", entry]
    return "".join([*parts, "\n}"]) if parts else "{}"


def _indented(data: object, indent: str, depth: int = 0) -> str:
    """Write JSON like `json.dumps` with an indent, in half the time and much less memory."""
    margin = "\n" + indent * depth
    if not isinstance(data, dict) or not data or depth > 2:
        return json.dumps(data, indent=indent).replace("\n", margin)
    if set(map(type, data.values())) <= _STORED_TYPES:
        body = json.dumps(data, separators=(f",{margin}{indent}", ": "))[1:-1]
    else:
        items = (f"{json.dumps(k)}: {_indented(v, indent, depth + 1)}" for k, v in data.items())
        body = f",{margin}{indent}".join(items)
    return f"{{{margin}{indent}{body}{margin}}}"

"""One finished run to its metrics."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from specgen.ab.samples import MOST_METRICS, Metrics, is_number
from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import strip_ansi
from specgen.files.json import parse_json
from specgen.files.text import decode, read_bytes
from specgen.results.readers.benchmark_table import parse_number, read_table
from specgen.results.readers.ucx_perftest import read_perftest
from specgen.results.values import Series, Values, Word, finite

JSON_DEPTH = 16
JSON_BYTES = 2**20
_JOB_FOOTER = re.compile(r"specgen: results are in .*")
_PERFORMANCE = re.compile(
    r"(?<![a-z])(time|timing|latency|duration|ttft|tpot|mem|memory|ms|sec|seconds)(?![a-z])"
)
_THROUGHPUT = re.compile(r"throughput|tflops|(?<![a-z])(mfu|per.sec(ond)?)(?![a-z])")


class Output(NamedTuple):
    """What a run left. A job has one log, and a command two: stdout, then stderr."""

    logs: tuple[Path, ...]
    results: Callable[[], Values]
    seconds: float


class Reader(NamedTuple):
    """`source` is json, csv, ucx, results, time or regex."""

    source: str
    patterns: tuple[re.Pattern[str], ...] = ()
    every_result: bool = False
    """Whether "results" keeps losses and the like, and not just times, rates and memory."""

    def read(self, output: Output) -> Metrics:
        """A value that is not finite is left out. Raises if the output has another form."""
        metrics = {name: v for name, v in self._read(output).items() if is_number(v)}
        if len(metrics) > MOST_METRICS:
            raise SpecgenError(f"there are more than the limit of {MOST_METRICS:,} metrics")
        return metrics

    def _read(self, output: Output) -> Metrics:
        if self.source == "time":
            return {"time": output.seconds}
        if self.source == "results":
            found = read_values(output.results())
            return {n: v for n, v in found.items() if self.every_result or _is_performance(n)}
        if self.source == "regex":
            logs = (read_bytes(log, log.name, limits.DATA_BYTES) for log in output.logs)
            return read_groups("\n".join(map(_text, logs)), self.patterns)
        stdout = output.logs[0]
        if self.source == "json":
            return read_json(_text(_ending(stdout)))
        text = _text(read_bytes(stdout, stdout.name))
        return read_table(text) if self.source == "csv" else read_perftest(text)

    @property
    def nothing_found(self) -> str:
        if self.source == "results" and not self.every_result:
            return "reports no metric of time, throughput or memory; --metric names others"
        return "reports no metric"

    def is_throughput(self, name: str) -> bool:
        """Only a source with a known vocabulary can tell."""
        if self.source == "ucx":
            return name.endswith(".bandwidth")
        return self.source == "results" and bool(_THROUGHPUT.search(name.lower()))


def compile_pattern(text: str) -> re.Pattern[str]:
    try:
        # Most other tools spell a named group without the P.
        pattern = re.compile(re.sub(r"(?<!\\)\(\?<(?=\w)", "(?P<", text), re.MULTILINE)
    except (re.error, OverflowError, RecursionError) as error:
        raise SpecgenError(f"{text!r} is not a regular expression: {error}") from None
    if not pattern.groupindex:
        hint = "name the number, as in 'took (?P<seconds>[0-9.]+)'"
        raise SpecgenError(f"{text!r} has no named group", hint=hint)
    return pattern


def _ending(path: Path) -> bytes:
    """Only the last line matters, so the log before it may have any size."""
    with path.open("rb") as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - JSON_BYTES))
        return stream.read(JSON_BYTES)


def _text(data: bytes) -> str:
    try:
        text = decode(data, "output")
    except SpecgenError:
        # Whatever else a command prints is no reason to lose its metrics.
        text = re.sub("\r\n?", "\n", data.decode(errors="replace"))
    return _JOB_FOOTER.sub("", strip_ansi(text))


def read_json(text: str) -> Metrics:
    """The object on the last line, or the indented one that ends there."""
    text = text.rstrip()
    last = text.rpartition("\n")[2].strip()
    source = text[text.rfind("\n{") + 1 :] if last == "}" else last
    try:
        document = parse_json(source, "output")
    except SpecgenError:
        document = None
    if not isinstance(document, dict):
        shown = f"is {last[:60]!r}, not a JSON object" if last else "is empty"
        hint = "print one, or choose another source with --read or --regex"
        raise SpecgenError(f"the last line of its output {shown}", hint=hint)
    return dict(_numbers(document))


def _numbers(document: dict[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[str, float]]:
    if len(path) >= JSON_DEPTH:
        raise SpecgenError(f"the JSON nests deeper than the limit of {JSON_DEPTH}")
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _numbers(value, (*path, key))
            continue
        items = value if isinstance(value, list) else [value]
        numbers = [parse_number(item) if isinstance(item, str) else item for item in items]
        if numbers and all(map(is_number, numbers)):
            yield ".".join((*path, key)), _middle(numbers)


def read_groups(text: str, patterns: Sequence[re.Pattern[str]]) -> Metrics:
    """Each named group is a metric, but a group called `name` labels the others in its match."""
    found: dict[str, list[float]] = {}
    for pattern in patterns:
        for match in pattern.finditer(text):
            groups = {group: word for group, word in match.groupdict().items() if word is not None}
            label = groups.pop("name", "").strip()
            for group, word in groups.items():
                if (value := parse_number(word)) is None:
                    raise SpecgenError(f"the group `{group}` matched {word[:40]!r}, not a number")
                name = f"{label}.{group}".removesuffix(".value") if label else group
                found.setdefault(name, []).append(value)
    return {name: _middle(values) for name, values in found.items() if all(map(is_number, values))}


def read_values(run: Values) -> Metrics:
    """A curve counts as its median, without the first step: that one includes the warm-up."""
    if run.kind == "perf":
        return dict(_numbers(run.data))
    if run.kind == "inference":
        entries = {name: run.data.get(name) for name in ("throughput", "mem-max-allocated-bytes")}
        warm = {n: (v[1:] or v) if isinstance(v, list) else v for n, v in entries.items()}
        return dict(_numbers(warm))
    metrics = {}
    for name in run.metrics:
        steps = sorted(run.series(name).items())
        curve = dict(steps[1:] or steps)
        if curve and not name.endswith(" vs samples") and not _turns_nan(curve):
            metrics[name] = _middle(finite(curve).values())
    return metrics


def _turns_nan(series: Series) -> bool:
    """A placeholder before the end stands for a step that was not logged."""
    computed = (value for value in series.values() if not isinstance(value, Word))
    return not all(map(is_number, (*computed, float(series[max(series)]))))


def _is_performance(name: str) -> bool:
    return any(words.search(name.lower()) for words in (_PERFORMANCE, _THROUGHPUT))


def _middle(values: Iterable[Any]) -> float:
    return median(map(float, values))

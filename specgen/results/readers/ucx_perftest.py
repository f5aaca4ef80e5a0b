"""Reads what `ucx_perftest` prints: tables or CSV, single tests or batches."""

from __future__ import annotations

import re
from collections import Counter

from specgen.core import limits
from specgen.results.readers.source import ResultsSource
from specgen.results.values import Metrics

_BANNER = re.compile(r"\| (Test|Message size): +([^|]*)\|")
_RULER = re.compile(r"\+([^-+][^+]*)\+")
_NUMBER = re.compile(r"[0-9][0-9,]*(\.[0-9]+)?|-?nan|inf")
# By how many numbers a result has: where its overall latency and bandwidth are. The "average"
# columns beside them cover only the last reporting interval. Threaded tests print the short form.
_OVERALL = {8: (3, 5), 4: (1, 2)}
_BANDWIDTH_TEST = re.compile(r"(?<![a-z])(bw|bandwidth)(?![a-z])")


def read(source: ResultsSource) -> Metrics:
    return read_perftest(source.output(limits.TEXT_BYTES))


def read_perftest(text: str) -> Metrics:
    """One metric a test, `NAME.bandwidth` or `NAME.latency`: each follows from the other."""
    metrics: Metrics = {}
    seen: Counter[str] = Counter()
    banner: dict[str, str] = {}
    ruler, labels, in_results = "", None, False
    for line in filter(None, map(str.strip, text.split("\n"))):
        if field := _BANNER.match(line):
            banner[field[1]] = field[2].strip()
        elif named := _RULER.match(line):
            ruler = named[1].rstrip("-")
        elif "| # iterations |" in line:
            ruler, labels, in_results = "", None, True
        elif "iterations," in line and "overall_lat" in line:
            ruler, labels, in_results = "", line.partition("iterations,")[0].count(","), True
        elif in_results and (row := _result(line, labels)):
            test, kind = _test(row[0] or ruler, banner)
            seen[test] += 1
            name = test if seen[test] == 1 else f"{test}#{seen[test]}"
            latency, bandwidth = _OVERALL[len(row[1])]
            metrics[f"{name}.{kind}"] = row[1][bandwidth if kind == "bandwidth" else latency]
    return metrics


def _result(line: str, labels: int | None) -> tuple[str, list[float]] | None:
    """The name and numbers of a final row. `labels` counts the name columns of CSV."""
    if "[thread " in line:
        return None
    cells = line.split() if labels is None else line.split(",")
    if labels is None:
        labels = len(cells) % 4
    numbers = cells[labels:]
    if len(numbers) not in _OVERALL or not all(map(_NUMBER.fullmatch, numbers)):
        return None
    # A full row that was cut off after four numbers has them in other places than a short row.
    if "." in numbers[0] or "." in numbers[-1]:
        return None
    name = "/".join(cells[:labels]).removeprefix("Final:")
    return name, [float(number.replace(",", "")) for number in numbers]


def _test(name: str, banner: dict[str, str]) -> tuple[str, str]:
    """Return a test's name and kind. Outside a batch, its banner and message size name it."""
    if name:
        return name, "bandwidth" if _BANDWIDTH_TEST.search(name.lower()) else "latency"
    title = banner.get("Test", "test").lower()
    kind = "bandwidth" if "bandwidth" in title and "latency" not in title else "latency"
    subject = re.split("latency|bandwidth", title)[0]
    return "_".join(re.findall("[a-z0-9]+", f"{subject} {banner.get('Message size', '')}")), kind

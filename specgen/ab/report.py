"""A comparison as text, Markdown, JSON and CI annotations."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from math import isfinite
from typing import Any

from specgen.ab.comparison import Comparison, Judged, head_warning, notes
from specgen.core import limits
from specgen.core.wording import listing, plural, printable
from specgen.output.github import github_annotation
from specgen.output.markdown import markdown_table, markdown_text
from specgen.output.terminal import Paint, table

_HEADER = ("Verdict", "Metric", "Base", "Head", "Change", "99% interval", "Limit", "Rounds", "Note")
_NUMBERS = ("Base", "Head", "Change", "Limit", "Rounds")
_COLOURS = {"pass": "green", "regression": "red", "error": "red"}
_WORST_FIRST = ("regression", "inconclusive", "pass")
_STOPS = {
    "round-limit": "reached the limit of {}",
    "time-limit": "ran out of time after {}",
    "unfinished": "the samples end after {}",
}
_ANNOTATIONS = 10  # GitHub shows no more of one level for a step.


def comparison_document(comparison: Comparison, samples_path: str) -> dict[str, Any]:
    samples = comparison.samples
    return {
        "verdict": comparison.verdict,
        "reason": _reason(comparison),
        "base": samples.base,
        "head": samples.head,
        "rounds": len(samples.rounds),
        "stopped": samples.stopped,
        "samples": samples_path,
        "metrics": [_record(metric) for metric in comparison.metrics],
        "notes": list(notes(comparison)),
    }


def _record(metric: Judged) -> dict[str, Any]:
    decision = metric.decision
    changes = {"change": decision.change, "low": decision.low, "high": decision.high}
    return {
        "name": metric.name,
        "verdict": decision.verdict,
        **{key: x if x is not None and isfinite(x) else None for key, x in changes.items()},
        "rounds": decision.rounds,
        "base": metric.base,
        "head": metric.head,
        **metric.criterion._asdict(),
        "reason": metric.reason,
    }


def comparison_text(comparison: Comparison, paint: Paint) -> str:
    header, rows = _table(comparison)
    lines = table(header, rows, right=_NUMBERS, paint=paint) if rows else []
    for index, row in enumerate(rows, 1):
        if header[0] == "Verdict":
            lines[index] = _painted(row[0], paint) + lines[index][len(row[0]) :]
    closing = f"{_painted(comparison.verdict, paint)}: {printable(_reason(comparison))}"
    return without_ci_commands("\n".join([*lines, "", closing] if lines else [closing]))


def comparison_markdown(comparison: Comparison) -> str:
    samples = comparison.samples
    lines = [f"### Performance: {comparison.verdict}", "", markdown_text(_reason(comparison)), ""]
    header, rows = _table(comparison)
    if rows:
        lines += [*markdown_table(header, rows, limits.MARKDOWN_CHARACTERS), ""]
    lines += [f"- Note: {markdown_text(note)}" for note in notes(comparison)]
    sides = {"Base": samples.base, "Head": samples.head}
    lines += [f"- {side}: {markdown_text(text[:300])}" for side, text in sides.items() if text]
    return without_ci_commands("\n".join(lines))


def _table(comparison: Comparison) -> tuple[list[str], list[list[str]]]:
    """Without a comparison there are just values. A column that says nothing is left out."""
    decided = any(each.decision.verdict != "inconclusive" for each in comparison.metrics)
    compared = decided or comparison.verdict not in ("skipped", "error")
    ordered = sorted(comparison.metrics, key=lambda m: _WORST_FIRST.index(m.decision.verdict))
    rows = [_row(metric) for metric in ordered]
    kept = [
        index
        for index, title in enumerate(_HEADER)
        if (compared or title in ("Metric", "Base", "Head")) and any(row[index] for row in rows)
    ]
    return [_HEADER[index] for index in kept], [[row[index] for index in kept] for row in rows]


def _row(metric: Judged) -> list[str]:
    verdict, rounds, change, low, high = metric.decision
    return [
        verdict,
        metric.name,
        _value(metric.base),
        _value(metric.head),
        _percent(change),
        "" if low is None else f"{_percent(low)} to {_percent(high)}",
        _percent(metric.criterion.limit),
        str(rounds),
        metric.reason,
    ]


def _value(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def _percent(change: float | None) -> str:
    if change is None:
        return ""
    return f"{round(change, 3) + 0.0:+.1%}" if change < 1e4 else f"{change * 100:+.2g}%"


def _painted(verdict: str, paint: Paint) -> str:
    return paint(verdict, _COLOURS.get(verdict, "yellow"))


def _reason(comparison: Comparison) -> str:
    samples = comparison.samples
    stop = _STOPS.get(samples.stopped) if comparison.verdict == "inconclusive" else None
    if stop is None:
        return comparison.reason
    return f"{comparison.reason}; {stop.format(plural(len(samples.rounds), 'round'))}"


def without_ci_commands(text: str) -> str:
    """CI runners obey `##[...]` and `##vso[...]` anywhere in a line, and `::` at its start."""
    return re.sub(r"(?m)#(?=#(?i:vso)?\[)|^[^\S\n]*:(?=:)", r"\g<0> ", text)


def ci_lines(comparison: Comparison, env: Mapping[str, str], *, blocking: bool) -> list[str]:
    """The lines that make GitHub Actions or Azure Pipelines show the result, if in either."""
    findings = [
        (level, without_ci_commands(printable(text)))
        for level, text in _findings(comparison, blocking)
    ]
    if env.get("GITHUB_ACTIONS") == "true":
        return [github_annotation(level, text, title="specgen ab") for level, text in findings]
    if env.get("TF_BUILD", "").lower() == "true":
        return [
            f"##vso[task.logissue type={level}]{text.replace('%', '%AZP25')}"
            for level, text in findings
        ]
    return []


def _findings(comparison: Comparison, blocking: bool) -> Iterator[tuple[str, str]]:
    if comparison.verdict == "error":
        yield "error", comparison.reason
    elif comparison.verdict == "skipped" and comparison.samples.base is not None:
        yield "warning", f"Performance was not compared, because {comparison.reason}"
    elif comparison.verdict == "inconclusive":
        if warning := head_warning(comparison.samples):
            yield "warning", warning
        if names := [each.name for each in comparison.metrics if each.needs_direction]:
            yield "warning", f"{listing(names, 5)} fell; say whether higher or lower is better"
    elif comparison.verdict == "regression":
        level = "error" if blocking else "warning"
        worse = [each for each in comparison.metrics if each.decision.verdict == "regression"]
        if len(worse) > _ANNOTATIONS:
            yield level, comparison.reason
            del worse[_ANNOTATIONS - 1 :]
        for metric in worse:
            _, name, _, _, change, interval, limit, _, note = _row(metric)
            measured = f"{change} (99% interval {interval}; limit {limit})"
            yield level, f"{name} regressed: {measured if change else note}"

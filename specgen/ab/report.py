"""A comparison as text, Markdown, JSON and CI annotations."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from math import isfinite
from typing import Any

from specgen.ab.comparison import AbComparison, MetricVerdict, head_warning, notes
from specgen.core.wording import listing, plural, printable
from specgen.output.blocks import Block, Bullets, Paragraph, Section, Styled, Table, as_text
from specgen.output.github import github_annotation
from specgen.output.markdown import as_markdown
from specgen.output.terminal import Paint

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


def comparison_document(comparison: AbComparison, samples_path: str) -> dict[str, Any]:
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


def _record(metric: MetricVerdict) -> dict[str, Any]:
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


def comparison_text(comparison: AbComparison, paint: Paint) -> str:
    closing = Paragraph(f"{comparison.verdict}: {_reason(comparison)}", _colour(comparison.verdict))
    return without_ci_commands(as_text([*_table(comparison), closing], paint))


def comparison_markdown(comparison: AbComparison) -> str:
    sides = {"Base": comparison.samples.base, "Head": comparison.samples.head}
    about = [f"Note: {note}" for note in notes(comparison)]
    about += [f"{side}: {text[:300]}" for side, text in sides.items() if text]
    blocks: list[Block] = [Paragraph(_reason(comparison)), *_table(comparison), Bullets("", about)]
    return without_ci_commands(as_markdown([Section(f"Performance: {comparison.verdict}", blocks)]))


def _table(comparison: AbComparison) -> list[Table]:
    """Return the table, without empty columns. If nothing was compared, it has only values."""
    decided = any(each.decision.verdict != "inconclusive" for each in comparison.metrics)
    compared = decided or comparison.verdict not in ("skipped", "error")
    ordered = sorted(comparison.metrics, key=lambda m: _WORST_FIRST.index(m.decision.verdict))
    rows = [_row(metric) for metric in ordered]
    kept = [
        index
        for index, title in enumerate(_HEADER)
        if (compared or title in ("Metric", "Base", "Head")) and any(row[index] for row in rows)
    ]
    cells = [[row[i] if i else Styled(row[0], _colour(row[0])) for i in kept] for row in rows]
    return [Table([_HEADER[index] for index in kept], cells, _NUMBERS)] if rows else []


def _row(metric: MetricVerdict) -> list[str]:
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


def _colour(verdict: str) -> str:
    return _COLOURS.get(verdict, "yellow")


def _reason(comparison: AbComparison) -> str:
    samples = comparison.samples
    stop = _STOPS.get(samples.stopped) if comparison.verdict == "inconclusive" else None
    if stop is None:
        return comparison.reason
    return f"{comparison.reason}; {stop.format(plural(len(samples.rounds), 'round'))}"


def without_ci_commands(text: str) -> str:
    """Break up `##[`, `##vso[` and a leading `::`, which CI runners would obey."""
    return re.sub(r"(?m)#(?=#(?i:vso)?\[)|^[^\S\n]*:(?=:)", r"\g<0> ", text)


def ci_lines(comparison: AbComparison, env: Mapping[str, str], *, blocking: bool) -> list[str]:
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


def _findings(comparison: AbComparison, blocking: bool) -> Iterator[tuple[str, str]]:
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

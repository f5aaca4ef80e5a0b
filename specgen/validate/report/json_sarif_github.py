"""A report for programs: JSON, GitHub annotations and SARIF."""

from __future__ import annotations

from typing import Any

from specgen import __version__
from specgen.core.diagnostics import Diagnostic, Note, Span
from specgen.core.wording import plural
from specgen.output.github import github_annotation
from specgen.output.terminal import plain
from specgen.validate.report.launches import extent, launch_lines, open_aspects
from specgen.validate.report.report import Report
from specgen.validate.report.text import summary


def _place(span: Span | None) -> dict[str, Any]:
    return span._asdict() if span else dict.fromkeys(Span._fields)


def as_json(report: Report) -> dict[str, Any]:
    return {
        "megatron": report.release.name,
        "megatron_source": str(report.source) if report.source else None,
        "sources": report.sources,
        "diagnostics": [
            {
                "rule": each.rule,
                "severity": each.severity,
                "message": each.message,
                **_place(each.span),
                "related": [
                    {"message": note.message, **_place(note.span)} for note in each.related
                ],
                "hint": each.hint,
                "stage": each.stage,
                "jobs": list(each.jobs),
            }
            for each in report.diagnostics
        ],
        "unchecked": [each._asdict() for each in report.unchecked],
        "launches": [
            {
                "path": each.path,
                "line": each.span.line if each.span.path == each.path else None,
                "checked": extent(each),
                "unchecked": open_aspects(each),
            }
            for each in report.launches
        ],
        "ignored": report.ignored,
        "baselined": report.baselined,
    }


def _whole_message(diagnostic: Diagnostic) -> str:
    notes = [
        note.message + (f" ({note.span.path}:{note.span.line})" if note.span else "")
        for note in diagnostic.related
    ]
    return "\n".join([diagnostic.message, *notes, *filter(None, [diagnostic.hint])])


def _from_the_top(report: Report) -> Report:
    """Make paths relative to the top of the repository, where GitHub looks for them."""
    from specgen.files import git

    try:
        return report.seen_from(git.top(report.root))
    except git.GitError:
        return report


def as_annotations(report: Report) -> str:
    """Print GitHub's annotations. Errors come first, because it shows only the first few."""
    report = _from_the_top(report)
    ordered = sorted(report.diagnostics, key=lambda each: each.severity != "error")
    lines = [
        github_annotation(each.severity, _whole_message(each), title=each.rule, span=each.span)
        for each in ordered
    ]
    if report.unchecked:
        count = plural(len(report.unchecked), "check")
        rest = f"{count} could not be decided; `specgen validate --verbose` lists them"
        message = "\n".join([*launch_lines(report.launches), rest])
        lines.append(github_annotation("notice", message, title="not checked"))
    return "\n".join([*lines, summary(report, plain)])


def _location(note: Note) -> dict[str, Any]:
    from urllib.parse import quote

    assert note.span is not None
    path, line, column = note.span
    uri = quote(path, errors="surrogateescape")
    physical = {
        "artifactLocation": {"uri": uri},
        "region": {"startLine": line, "startColumn": column},
    }
    return {
        "physicalLocation": physical,
        **({"message": {"text": note.message}} if note.message else {}),
    }


def as_sarif(report: Report) -> dict[str, Any]:
    from specgen.validate.rules.catalogue import all_rules

    report = _from_the_top(report)
    rules = [all_rules()[id] for id in sorted({each.rule for each in report.diagnostics})]
    descriptions = [
        {
            "id": rule.id,
            "shortDescription": {"text": rule.summary},
            "help": {"text": rule.doc, "markdown": rule.doc},
            "defaultConfiguration": {"level": rule.severity},
        }
        for rule in rules
    ]
    results = [
        {
            "ruleId": each.rule,
            "level": each.severity,
            "message": {"text": _whole_message(each)},
            "locations": [_location(Note("", each.span))],
            "relatedLocations": [
                {"id": n, **_location(note)} for n, note in enumerate(each.related) if note.span
            ],
        }
        for each in report.diagnostics
    ]
    notices = [
        {
            "level": "note",
            "message": {"text": f"{each.rule} was not checked: {each.reason}"},
            "locations": [_location(Note("", Span(each.path)))],
        }
        for each in report.unchecked
    ]
    run = {
        "tool": {"driver": {"name": "specgen", "version": __version__, "rules": descriptions}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notices}],
        "columnKind": "unicodeCodePoints",
        "results": results,
    }
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [run],
    }

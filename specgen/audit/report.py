"""An audit as text, JSON and Markdown."""

from __future__ import annotations

from itertools import groupby
from typing import Any, NamedTuple

from specgen.audit.audit import Audit
from specgen.core.wording import plural, printable
from specgen.files.git import Commit
from specgen.output.markdown import markdown_text
from specgen.output.terminal import Paint


class _Group(NamedTuple):
    heading: str
    items: list[str]


def audit_document(audit: Audit) -> dict[str, Any]:
    return {
        "disabled": [
            {
                "id": job.id,
                "scope": job.scope,
                "recipe": job.recipe,
                "line": job.origin("scope").line,
                "since": commit and commit.date,
                "commit": commit and commit.id,
                "subject": commit and commit.subject,
            }
            for job, commit in audit.disabled
        ],
        "run_nowhere": [each._asdict() for each in audit.idle],
        "identical": audit.identical,
        "unchecked": audit.unchecked,
    }


def audit_text(audit: Audit, paint: Paint) -> str:
    lines = []
    for title, groups in _sections(audit).items():
        lines.append(paint(title, "bold"))
        for heading, items in groups:
            lines.append("  " + paint(printable(heading), "yellow"))
            lines += [f"    {printable(item)}" for item in items]
        lines.append("")
    lines += [printable(f"not checked: {reason}") for reason in audit.unchecked]
    return "\n".join([*lines, _summary(audit)])


def audit_markdown(audit: Audit) -> str:
    lines = [f"**{_summary(audit)}**"]
    lines += [f"\nNot checked: {markdown_text(reason)}" for reason in audit.unchecked]
    for title, groups in _sections(audit).items():
        lines.append(f"\n### {title}\n")
        for heading, items in groups:
            lines.append(f"- {markdown_text(heading)}")
            lines += [f"  - {markdown_text(item)}" for item in items]
    return "\n".join(lines)


def _sections(audit: Audit) -> dict[str, list[_Group]]:
    disabled = []
    for commit, group in groupby(audit.disabled, lambda each: each.commit):
        ids = [each.job.id for each in group]
        disabled.append(_Group(f"{plural(len(ids), 'job')}{_since(commit)}", ids))
    idle: dict[str, list[str]] = {}
    for name, _, reason in audit.idle:
        idle.setdefault(reason, []).append(name)
    sections = {
        "Disabled jobs": disabled,
        "Test cases that run nowhere": [
            _Group(f"{reason} ({len(names):,})", names) for reason, names in sorted(idle.items())
        ],
        "Identical configs": [
            _Group(plural(len(paths), "config"), paths) for paths in audit.identical
        ],
    }
    return {title: groups for title, groups in sections.items() if groups}


def _since(commit: Commit | None) -> str:
    if commit is None:
        return " with no known commit"
    return f" since {commit.date}, {commit.id[:10]}: {commit.subject}"


def _summary(audit: Audit) -> str:
    return (
        f"{len(audit.disabled):,} of {plural(audit.jobs, 'job')} disabled, "
        f"{plural(len(audit.idle), 'test case')} never run, "
        f"{plural(len(audit.identical), 'set')} of identical configs"
    )

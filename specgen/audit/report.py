"""An audit as text, JSON and Markdown."""

from __future__ import annotations

from itertools import groupby
from typing import Any

from specgen.audit.audit import Audit
from specgen.core.wording import plural
from specgen.files.git import Commit
from specgen.output.blocks import (
    Block,
    Bullets,
    Paragraph,
    Section,
    as_text,
    grouped_bullets,
)
from specgen.output.markdown import as_markdown
from specgen.output.terminal import Paint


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
        "older_than_image": [
            {
                "platform": platform or None,
                "golden": path,
                "jobs": jobs,
                "image_file": image_file,
                "since": commit.date,
                "commit": commit.id,
            }
            for platform, path, jobs, image_file, commit in audit.old_goldens
        ],
        "unchecked": audit.unchecked,
    }


def audit_text(audit: Audit, paint: Paint) -> str:
    return as_text([*_blocks(audit), Paragraph(_summary(audit))], paint)


def audit_markdown(audit: Audit) -> str:
    return as_markdown([Paragraph(_summary(audit), "bold"), *_blocks(audit)])


def _blocks(audit: Audit) -> list[Block]:
    disabled = []
    for commit, group in groupby(audit.disabled, lambda each: each.commit):
        ids = [each.job.id for each in group]
        disabled.append(Bullets(f"{plural(len(ids), 'job')}{_since(commit)}", ids))
    idle: dict[str, list[str]] = {}
    for name, _, reason in audit.idle:
        idle.setdefault(reason, []).append(name)
    old = grouped_bullets(
        (f"{platform or 'no platform'}: {image_file} is new{_since(commit)}", path)
        for platform, path, _, image_file, commit in audit.old_goldens
    )
    sections = {
        "Disabled jobs": disabled,
        "Test cases that run nowhere": [
            Bullets(f"{reason} ({len(names):,})", names) for reason, names in sorted(idle.items())
        ],
        "Identical configs": [
            Bullets(plural(len(paths), "config"), paths) for paths in audit.identical
        ],
        "Goldens older than their container image": [
            each._replace(title=f"{plural(len(each.items), 'golden')} of {each.title}", most=10)
            for each in old
        ],
    }
    blocks: list[Block] = [Section(title, lists) for title, lists in sections.items() if lists]
    return [*blocks, *(Paragraph(f"not checked: {reason}") for reason in audit.unchecked)]


def _since(commit: Commit | None) -> str:
    if commit is None:
        return " with no known commit"
    return f" since {commit.date}, {commit.id[:10]}: {commit.subject}"


def _summary(audit: Audit) -> str:
    old = len({each.path for each in audit.old_goldens})
    return (
        f"{len(audit.disabled):,} of {plural(audit.jobs, 'job')} disabled, "
        f"{plural(len(audit.idle), 'test case')} never run, "
        f"{plural(len(audit.identical), 'set')} of identical configs"
    ) + (f", {plural(old, 'golden')} older than the image" if old else "")

"""An audit as JSON."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from specgen.audit.audit import Audit, Disabled
from specgen.audit.coverage import JOB_USES, Tally
from specgen.core.grouping import grouped


def audit_document(audit: Audit) -> dict[str, Any]:
    return {
        "compares_nothing": _reasons(audit.uncompared),
        "allowed_to_fail": _reasons(audit.may_fail),
        "flags": {name: _counts(each.tally) for name, each in audit.flags.items()},
        "flags_from": audit.flags_from,
        "flag_states": {name: each.tally.state for name, each in audit.flags.items()},
        "flag_groups": grouped((each.group, name) for name, each in audit.flags.items()),
        "choices": {
            name: {choice: _counts(tally) for choice, tally in each.choices.items()}
            for name, each in audit.flags.items()
            if each.choices
        },
        "redundant": [
            {"id": job.id, "gpu_hours": round(hours, 4), "closest": closest.id}
            for job, hours, closest in audit.redundant
        ],
        "disabled": list(map(_disabled, audit.disabled)),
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


def _reasons(by_job: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"id": id, "reason": reason} for id, reason in by_job.items()]


def _counts(tally: Tally) -> dict[str, int]:
    return {use: tally[use] for use in JOB_USES}


def _disabled(disabled: Disabled) -> dict[str, Any]:
    job, commit, comment = disabled
    return {
        "id": job.id,
        "scope": job.scope,
        "recipe": job.recipe,
        "line": job.origin("scope").line,
        "since": commit and commit.date,
        "commit": commit and commit.id,
        "subject": commit and commit.subject,
        "comment": comment or None,
    }

"""GitHub Actions: the matrix of one run, as the outputs of the job that plans it."""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

from specgen.ci.planning import Plan
from specgen.ci.settings import CiSettings, shell_line
from specgen.ci.units import Unit, over_limit
from specgen.core import limits
from specgen.output.blocks import Block, Paragraph, Section, Table
from specgen.output.markdown import as_markdown


def output_names(settings: CiSettings) -> list[str]:
    names = ["matrix", "count", "runners"]
    if settings.gate:
        names.append("waiting")
    if settings.label_options:
        names.append("options")
    return names


def matrix_outputs(plan: Plan, settings: CiSettings) -> str:
    """The lines for $GITHUB_OUTPUT. JSON escapes keep each value on its line."""
    entries = [_entry(unit) for unit in plan.units]
    wanted = Counter((unit.runner, tuple(_runs_on(unit))) for unit in plan.units)
    runners = [
        {"name": each.name, "labels": labels, "nodes": each.nodes, "gpus": each.gpus, "jobs": jobs}
        for (each, labels), jobs in wanted.items()
    ]
    outputs = {
        "matrix": {"include": entries},
        "count": len(entries),
        "runners": runners,
        "waiting": plan.waiting,
        "options": shell_line(plan.options),
    }
    text = "".join(
        f"{key}={json.dumps(outputs[key], separators=(',', ':'))}\n"
        for key in output_names(settings)
    )
    if 2 * len(text) > limits.GITHUB_OUTPUT_BYTES:
        raise over_limit("the matrix is larger than the 1 MB that GitHub takes as a job's outputs")
    return text


def _entry(unit: Unit) -> dict[str, Any]:
    return {
        "name": unit.name,
        "jobs": unit.ids,
        "runner": unit.runner.name or "",
        "runs_on": _runs_on(unit),
        "executor": unit.executor,
        "options": shell_line(list(unit.options)),
        "timeout_minutes": min(unit.minutes, limits.GITHUB_MINUTES),
        "allow_failure": unit.allow_failure,
    }


def _runs_on(unit: Unit) -> list[str]:
    return unit.labels or ["self-hosted", *filter(None, [unit.platform])]


def plan_markdown(plan: Plan) -> str:
    rows = [
        (pick.job.id, unit.runner.title, pick.reason) for unit in plan.units for pick in unit.picks
    ]
    blocks: list[Block] = [Paragraph(plan.waiting_text)] if plan.waiting else []
    if rows:
        blocks.append(Table(("Job", "Runner", "Why"), rows))
    return as_markdown([Section(plan.totals, blocks)])

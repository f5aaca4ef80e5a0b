"""What `golden calibrate` prints."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from specgen.golden.update.calibrate import Spread, widest
from specgen.output.terminal import Paint, table


def _range(spread: Spread) -> str:
    parts = [f"{spread.relative * 100:.3g}%"] if spread.relative else []
    if spread.absolute:
        parts.append(f"{spread.absolute:.3g} around 0")
    return ", ".join(parts) if spread.numeric else "answers differ"


def tolerance_text(tolerance: Mapping[str, Any]) -> str:
    words = (
        f"{k}: {str(v).lower() if isinstance(v, bool) else f'{v:g}'}" for k, v in tolerance.items()
    )
    return "{" + ", ".join(words) + "}"


def spreads_text(by_job: Mapping[str, Sequence[Spread]], paint: Paint) -> str:
    if not by_job:
        return ""
    header = ("JOB", "METRIC", "RUNS", "DETERMINISTIC", "SPREAD", "TOLERANCE NOW")
    rows = [
        (
            job,
            spread.metric,
            spread.runs,
            "no" if spread.varies else "yes",
            _range(spread),
            "none" if not (now := spread.current) else "exact" if now.exact else now.band(),
        )
        for job, found in by_job.items()
        for spread in found
    ]
    start = int("" in by_job)
    lines = table(header[start:], [row[start:] for row in rows], right=("RUNS",), paint=paint)
    merged = widest(spread for found in by_job.values() for spread in found)
    entries = [
        f"  {json.dumps(s.metric)}: {tolerance_text(s.proposal())}" for s in merged if s.proposal()
    ]
    return "\n".join(
        [*lines, *(["", "# for specgen.yaml", "metrics:", *entries] if entries else [])]
    )


def spreads_record(by_job: Mapping[str, Sequence[Spread]]) -> dict[str, Any]:
    def record(spread: Spread) -> dict[str, Any]:
        return {
            "name": spread.metric,
            "runs": spread.runs,
            "deterministic": not spread.varies,
            "relative_spread": spread.relative,
            "absolute_spread": spread.absolute,
            "proposal": spread.proposal(),
        }

    merged = widest(spread for found in by_job.values() for spread in found)
    jobs = [
        {"id": job, "metrics": list(map(record, found))} for job, found in by_job.items() if job
    ]
    return {"metrics": list(map(record, merged)), "jobs": jobs}

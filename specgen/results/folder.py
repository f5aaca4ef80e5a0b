"""The results folder, as `run` writes it and `golden` and `plan` read it.

run.json  junit.xml  report.html
<job id>/job.sh  job.log  status.json
<job id>/output/        the job's $OUTPUT_PATH
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.files.json import read_json
from specgen.files.write import write_file
from specgen.results.values import is_number

VERSION = 1
RUN_FILE, JUNIT_FILE, REPORT_FILE = "run.json", "junit.xml", "report.html"
SCRIPT_FILE, LOG_FILE, STATUS_FILE, OUTPUT_FOLDER = "job.sh", "job.log", "status.json", "output"
RUNNING_FILE = "running.json"
"""In a job's folder from just before it starts until it ends: how to find it again."""
OWN_FOLDER = ".specgen"
"""Under OUTPUT_PATH, the one folder that every container and node shares with specgen.

It holds a copy of job.sh and, from each node, `exit.<rank>`: the exit status and the seconds."""
SOURCES_FILE = ".sources.json"
"""The checksums of the untracked source with which the last run began."""

Status = Literal["passed", "failed", "timeout", "skipped", "cancelled"]
Stage = Literal["job", "comparison"]
_field_types = cache(get_type_hints)


class JobStatus(NamedTuple):
    """How one job ended. A job that has not ended has no status.json."""

    id: str
    name: str
    status: Status
    reason: str = ""
    attempts: int = 0
    allow_failure: bool = False
    log: str | None = None
    """Relative to the results folder. None if the job never started."""
    seconds: float | None = None
    """Of the last attempt, without time spent in a queue."""
    exit_code: int | None = None
    failed_stage: Stage | None = None
    """With "comparison", the job itself ran to its end, and its results can become a golden."""
    fingerprint: str = ""
    """Of the script and config that ran, so that a resumed run keeps no stale result."""
    arguments: str = ""
    """A checksum of the arguments, variables and script. It outlasts an edit of METRICS."""
    source: str = ""
    """A checksum of the tracked files. Empty outside a git repository."""
    lightweight: bool = False
    files: Mapping[str, str] = {}
    """The checksums of the job's own config and scripts, by path."""
    machine: str = ""
    """Tells machines apart. Empty where a scheduler picked the machine."""

    @property
    def flaky(self) -> bool:
        return self.status == "passed" and self.attempts > 1

    @property
    def blocks(self) -> bool:
        """Whether the job makes its run fail."""
        return self.status not in ("passed", "skipped") and not self.allow_failure

    @property
    def completed(self) -> bool:
        """Whether the job itself succeeded, whatever its comparison says."""
        return self.status == "passed" or self.failed_stage == "comparison"

    def record(self) -> dict[str, Any]:
        return {**self._asdict(), "flaky": self.flaky}


def read_record(path: Path) -> dict[str, Any] | None:
    """One of the folder's JSON files, or None if it is absent."""
    if not path.is_file():
        return None
    shown = str(path)
    record = read_json(path, shown)
    if not isinstance(record, dict) or type(record.get("version")) is not int:
        message = "specgen did not write this file: it has no whole number as its `version`"
        raise SpecgenError(message, Span(shown))
    if record["version"] > VERSION:
        message = f"the file has version {record['version']}, and this specgen reads {VERSION}"
        raise SpecgenError(message, Span(shown), hint="upgrade specgen")
    return record


def selected_ids(run: Mapping[str, Any] | None) -> set[str]:
    """The jobs that the run in a RUN_FILE was about."""
    return _ids(run, "selected")


def rerun_ids(run: Mapping[str, Any] | None) -> set[str]:
    """Return the run's jobs, and the earlier ones that a narrowed --rerun-failed left over."""
    return _ids(run, "selected") | _ids(run, "deferred")


def _ids(run: Mapping[str, Any] | None, key: str) -> set[str]:
    listed = run.get(key) if run else None
    return set(map(str, listed)) if isinstance(listed, list) else set()


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    write_file(path, json.dumps({"version": VERSION, **record}, indent=2) + "\n")


def typed(value: Any, kind: Any, key: str, span: Span) -> Any:
    """Convert the JSON value of `key` to the type `kind`, or raise if it does not fit.

    A named tuple is read from an object, whose unknown keys are ignored.
    """
    origin, arguments = get_origin(kind), get_args(kind)
    if type(None) in arguments:
        return None if value is None else typed(value, arguments[0], key, span)
    if origin is tuple and isinstance(value, list):
        return tuple(typed(v, arguments[0], f"{key}[{at}]", span) for at, v in enumerate(value))
    if origin in (dict, Mapping) and isinstance(value, dict):
        return {k: typed(v, arguments[1], f"{key}.{k}", span) for k, v in value.items()}
    if hasattr(kind, "_fields") and isinstance(value, dict):
        fields = {
            name: typed(value.get(name), hint, f"{key}.{name}".lstrip("."), span)
            for name, hint in _field_types(kind).items()
            if name in value or name not in kind._field_defaults
        }
        return kind(**fields)
    fits = is_number(value) if kind is float else type(value) is kind
    if fits or (origin is Literal and value in arguments):
        return value
    raise SpecgenError(f"`{key}` cannot be {json.dumps(value)[:60]}", span)


def read_status(job_folder: Path) -> JobStatus | None:
    """Read a job's status. None if the job has not ended, or another tool made the folder."""
    path = job_folder / STATUS_FILE
    record = read_record(path)
    if record is None:
        return None
    stated = {key: value for key, value in record.items() if value is not None}
    names = {"id": job_folder.name, "name": job_folder.name}
    status: JobStatus = typed(names | stated, JobStatus, "", Span(str(path)))
    if not 0 <= (status.seconds or 0) <= limits.COUNT:
        raise SpecgenError(f"`seconds` cannot be {status.seconds}", Span(str(path)))
    return status


def write_status(job_folder: Path, status: JobStatus) -> None:
    write_record(job_folder / STATUS_FILE, status.record())


def recorded_exits(output: Path) -> list[tuple[int, int]]:
    """The exit status and seconds of each node that got to the end of job.sh."""
    exits = []
    for path in sorted((output / OWN_FOLDER).glob("exit.*")):
        try:
            code, seconds = map(int, path.read_bytes()[:40].split())
        except (OSError, ValueError):
            continue
        exits.append((code, seconds))
    return exits


def read_durations(folder: Path) -> dict[str, float]:
    """Job id to seconds. A job that crashed or was cancelled says nothing of how long it takes."""
    if not folder.is_dir():
        raise SpecgenError(f"the results folder {folder} does not exist")
    statuses = (read_status(path.parent) for path in sorted(folder.glob(f"*/{STATUS_FILE}")))
    return {
        status.id: status.seconds
        for status in statuses
        if status and status.seconds is not None
        if status.completed or status.status == "timeout"
    }

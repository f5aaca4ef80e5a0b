"""Whether what a results folder holds of a job comes from a whole run of that job as it is now."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.core.limits import DATA_BYTES, LOG_TAIL_BYTES
from specgen.core.wording import listing
from specgen.files.text import read_bytes
from specgen.golden.locate.outputs import stored_names
from specgen.golden.locate.repeats import CRASHED, RECORDS, UNFINISHED, recorded_end, repeat_logs
from specgen.golden.locate.sources import arguments_checksum, changed_files
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig
from specgen.results.errors.cause import first_error, job_logs
from specgen.results.folder import (
    JUNIT_FILE,
    LOG_FILE,
    OUTPUT_FOLDER,
    RUN_FILE,
    RUNNING_FILE,
    SCRIPT_FILE,
    STATUS_FILE,
    JobStatus,
    read_status,
    recorded_exits,
    selected_ids,
)
from specgen.results.readers.ending import TRAINING_ENDS, hidden_crash
from specgen.results.readers.source import ResultsSource
from specgen.results.values import RunFault, Values
from specgen.suite.suite import Suite

LIGHTWEIGHT = "the job ran in lightweight mode, which cuts it short"
NOT_ENDED = "the job has not ended, or its run was killed; `specgen run` resumes it"
_TRAINING_STARTS = "[before the start of training"
_EXITING = "exiting program at iteration "
_STOPPED = re.compile("SIGTERM|SIGINT|signal:? (15|2)\\b|KeyboardInterrupt")


class FoundResults(NamedTuple):
    """A job's results. Only those that `specgen run` wrote have a status."""

    output: Path
    shown: str
    """What messages call `output`, which may have been unpacked from a zip."""
    status: JobStatus | None = None
    invalid: str = ""
    """Why they say nothing about the job, whatever they hold."""
    absent: bool = False
    """The job was not part of the run, or was skipped: nothing is wrong with it."""
    note: str = ""

    @property
    def fault(self) -> str:
        """Why they cannot pass. Empty if the job ran to its end, for all that is known."""
        if self.invalid or self.status is None or self.status.completed:
            return self.invalid
        words = {"timeout": "timed out", "skipped": "was skipped", "cancelled": "was cancelled"}
        ended, reason = words.get(self.status.status, "failed"), self.status.reason
        return f"the job {ended} ({reason})" if reason else f"the job {ended}"


def examine(
    suite: Suite, job: Job, folder: Path, shown: str, run: dict[str, Any] | None, source: str
) -> FoundResults:
    """`folder` is the job's own, `run` the record of the last run beside it, and `source` the
    present `source_state`."""
    status = read_status(folder)
    found = FoundResults(folder / OUTPUT_FOLDER, f"{shown}/{OUTPUT_FOLDER}", status)
    if failed := _failure_elsewhere(job, folder, status, run):
        return found._replace(status=failed, invalid=_other_job(suite, job, status or failed))
    if status is None:
        invalid = _unrecorded(job, folder, run) or artifact_crash(suite, job, found.output)
        return found._replace(invalid=invalid)
    if run and job.id not in selected_ids(run):
        if status.source != run.get("source", ""):
            invalid = "the job was not in the last run, and its results come from other code"
            return found._replace(invalid=invalid, absent=True)
        found = found._replace(note="these results come from an earlier run in the same folder")
    elif run and status.source != run.get("source", ""):
        found = found._replace(note="--rerun-failed kept these results from other code")
    if source and status.source and status.source != source:
        stale = "the commit or a tracked file has changed since these results were made"
        found = found._replace(note="; ".join(filter(None, (found.note, stale))))
    if status.status == "skipped":
        return found._replace(absent=True)
    return found._replace(invalid=_other_job(suite, job, status))


def _other_job(suite: Suite, job: Job, status: JobStatus) -> str:
    """How what ran differs from the job as it is now."""
    if status.lightweight:
        return LIGHTWEIGHT
    if status.arguments and status.arguments != arguments_checksum(suite, job):
        invalid = "the job ran with other arguments, variables or script than it has now"
        return f"{invalid}; run it again, or repeat the run's --set"
    if changed := changed_files(suite, job, status.files):
        advice = "run it again, or check out the commit that ran"
        return f"{listing(changed, 3)} changed after the job ran; {advice}"
    return ""


def _failure_elsewhere(
    job: Job, folder: Path, status: JobStatus | None, run: dict[str, Any] | None
) -> JobStatus | None:
    """A failure that some record shows, although the job's status is good or absent."""
    if status and not status.completed:
        return None
    failed = (status or JobStatus(job.id, job.name, "failed"))._replace(
        status="failed", failed_stage="job"
    )
    listed = run.get("jobs") if run else None
    for record in listed if isinstance(listed, list) else ():
        if isinstance(record, dict) and record.get("id") == job.id:
            ended = record.get("status")
            if ended not in ("passed", "skipped") and record.get("failed_stage") != "comparison":
                return failed._replace(reason=f"{RUN_FILE} says: {ended}")
    # A job of Megatron-LM exits with 1 if only its comparison fails.
    if status is None or status.status == "passed":
        codes = [code for code, _ in recorded_exits(folder / OUTPUT_FOLDER)]
        if code := next(filter(None, [status and status.exit_code, *codes]), None):
            return failed._replace(reason=f"exit status {code}")
    return None


def _unrecorded(job: Job, folder: Path, run: dict[str, Any] | None) -> str:
    """Why a folder without a status is no evidence. Empty if another tool made it."""
    if (folder / RUNNING_FILE).exists():
        return NOT_ENDED
    junit = folder.parent / JUNIT_FILE
    reported = junit.is_file() and f'"{job.id}"'.encode() in read_bytes(
        junit, JUNIT_FILE, DATA_BYTES
    )
    if job.id in selected_ids(run) or (folder / SCRIPT_FILE).exists() or reported:
        return f"the job has no {STATUS_FILE}, so nothing shows that it ended well"
    return ""


def artifact_crash(suite: Suite, job: Job, folder: Path) -> str:
    """How a CI artifact's job died, by training's exit status or by torchrun's last logs.

    Other logs do not count: they also show a failed comparison, which is what a refresh is for.
    """
    config = suite.config(job)
    if config and _may_fail(config):
        return ""
    recorded = recorded_end(folder)
    if recorded == CRASHED or _logs_show_a_crash(suite, job, folder):
        return CRASHED
    if recorded is None and _logs_break_off(folder, bool(config and config.resumes)):
        return UNFINISHED
    return recorded or ""


def _logs_break_off(folder: Path, resumes: bool) -> bool:
    """Whether the last repeat does not end as the first did, or starts to train and never ends."""
    if not (repeats := repeat_logs(folder)):
        return False
    first, last = job_logs(repeats[0]), job_logs(repeats[-1])
    if _says(last, TRAINING_ENDS):
        return not _ends_the_test(last, resumes) and _ends_the_test(first, resumes)
    return _says(last, (_TRAINING_STARTS,)) or _says(first, TRAINING_ENDS)


def _logs_show_a_crash(suite: Suite, job: Job, folder: Path) -> bool:
    config = suite.config(job)
    if not {"--inprocess-restart", "--enable-ft-package"}.isdisjoint(suite.arguments(job)):
        return False  # Its logs hold the errors of the ranks that it restarted.
    logs = job_logs(folder)
    launches: dict[Path, list[Path]] = {}
    for log in (log for log in logs if log.match("attempt_*/*/*")):
        launches.setdefault(log.parents[2], []).append(log)
    groups = list(launches.values()) or [list(filter(_ends_in_a_ranks_failure, logs))]
    stops_server = config and config.mode in ("inference", "perf")
    quiet = [
        group
        for group, cause in zip(groups, map(first_error, groups), strict=True)
        if not (cause and cause.proven) or (stops_server and _STOPPED.search(cause.text))
    ]
    # A retry leaves its logs beside those of the attempt that crashed. That attempt may have
    # quiet launches too: those of other nodes, and the first run of a resume test.
    resumes = bool(config and config.resumes)
    per_attempt = job.nodes * (2 if resumes else 1) if launches else 1
    retried = len(quiet) > (len(groups) - len(quiet)) * (per_attempt - 1)
    return not (retried or any(_ends_the_test(each, resumes) for each in quiet))


def _ends_the_test(launch: list[Path], resumes: bool) -> bool:
    """Whether its logs say that it trained to the end, in a resume test from a checkpoint."""
    needed = [TRAINING_ENDS, *([("successfully loaded checkpoint",)] if resumes else [])]
    return all(_says(launch, texts) for texts in needed)


def _says(logs: list[Path], texts: tuple[str, ...]) -> bool:
    return any(next(ResultsSource(log, log.name).log_lines(*texts), None) for log in logs)


def _may_fail(config: ModelConfig) -> bool:
    """A release test is stopped and resumed, and some tests of Megatron-LM fail on purpose."""
    return config.test_type == "release" or config.root.text("TEST_EVALUATION") == "xpass"


def reached_comparison(suite: Suite, job: Job, output: Path, status: JobStatus) -> bool:
    """Whether Megatron-LM's test scripts failed the job only after it had trained to its end.

    They compare by themselves, and exit with 1 on a mismatch.
    """
    golden = os.path.basename(suite.files(job).golden or "")
    return bool(
        (suite.harness.comparer and golden and (status.status, status.exit_code) == ("failed", 1))
        and any((output / name).is_file() for name in stored_names(golden))
        and not status.reason.endswith((CRASHED, UNFINISHED))
        and not artifact_crash(suite, job, output)
    )


def with_recorded_end(run: Values, path: Path, config: ModelConfig | None = None) -> Values:
    """Add what the job's folder or the CI artifact around a named file shows of its end."""
    path = Path(os.path.abspath(path))
    for folder in (path, *path.parents):
        first, second, *_ = *path.relative_to(folder).parts, "", ""
        reason = None
        if first in ("", OUTPUT_FOLDER, LOG_FILE) and (folder / OUTPUT_FOLDER).is_dir():
            with suppress(SpecgenError):  # Another tool may have a file of that name.
                reason = FoundResults(folder, "", read_status(folder)).fault
        elif (folder / RECORDS).is_dir() and not (config and _may_fail(config)):
            reason = recorded_end(folder, second if second.isdecimal() else None)
            if reason == "":
                break  # If the job failed, it was in the comparison or in another repeat.
        if reason:
            run.faults += (RunFault("incomplete", reason),)
            break
    return run


def ran_lightweight(suite: Suite, job: Job, folder: Path) -> bool:
    """Whether a CI artifact's logs say that training stopped early on purpose, without a crash."""
    last = suite.last_step(job) or 0
    lines = (
        line
        for log in job_logs(folder)
        for _, line in ResultsSource(log, log.name).log_lines(_EXITING)
    )
    stops = [int(m[1]) for line in lines if (m := re.search(_EXITING + r"(\d{1,9})", line))]
    return bool(stops) and max(stops) < last and not artifact_crash(suite, job, folder)


def _ends_in_a_ranks_failure(log: Path) -> bool:
    tail = ResultsSource(log, log.name).output(LOG_TAIL_BYTES, only_the_end=True)
    return "ChildFailedError" in tail and hidden_crash(log) is not None


def gpu_platform(suite: Suite, job: Job) -> str | None:
    """The platform that the job's results stand for, if that depends on the machine's GPUs."""
    return job.platform if suite.gpus_per_node(job) else None

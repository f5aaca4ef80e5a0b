"""Whether what a results folder holds of a job comes from a whole run of that job as it is now."""

from __future__ import annotations

import hashlib
import json
import posixpath
import re
from pathlib import Path
from typing import Any, NamedTuple

from specgen.files import git
from specgen.recipes.job import Job
from specgen.results.folder import (
    OUTPUT_FOLDER,
    RUNNING_FILE,
    JobStatus,
    read_status,
    selected_ids,
)
from specgen.suite.suite import Suite

_ONLY_FOR_COMPARING = ("SKIP_PYTEST", "NON_DETERMINSTIC_RESULTS")


class Found(NamedTuple):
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


def arguments_checksum(suite: Suite, job: Job) -> str:
    """Of what decides a job's values: its arguments, its variables and its script."""
    words = {flag: setting.words for flag, setting in suite.arguments(job).items()}
    for flag in suite.harness.rewritten_flags:
        words.pop(flag, None)
    config = suite.config(job)
    env = config.env if config else {}
    variables = {name: env[name].words for name in env if name not in _ONLY_FOR_COMPARING}
    # `run` sets the number of repeats, and that changes no value.
    script = suite.script(job._replace(spec={**job.spec, "n_repeat": 1}))
    inputs = json.dumps([words, variables, script], sort_keys=True)
    return hashlib.sha256(inputs.encode()).hexdigest()[:16]


def source_state(suite: Suite) -> str:
    """Tells versions of the whole repository's tracked files apart. Empty outside a repository.

    Model configs are left out, since each counts for its own jobs only, and so are goldens.
    """
    root, settings = suite.project.root, suite.project.settings
    patterns = ("**/" + posixpath.basename(settings.model_config), settings.golden)
    inside = (
        each for each in map(posixpath.normpath, patterns) if not each.startswith(("/", "../"))
    )
    others = [":/", *(":(exclude,glob)" + re.sub(r"\{[^{}]*\}", "*", each) for each in inside)]
    switches = ("--no-ext-diff", "--no-textconv", "--no-color", "--no-relative", "--submodule=diff")
    try:
        commit = git.run(root, "rev-parse", "HEAD")
        edits = git.run(root, "diff", *switches, "HEAD", "--", *others)
    except git.GitError:
        return ""
    return hashlib.sha256(commit + edits).hexdigest()[:16]


def examine(
    suite: Suite, job: Job, folder: Path, shown: str, run: dict[str, Any] | None, source: str
) -> Found:
    """`folder` is the job's own, `run` the record of the last run beside it, and `source` the
    present `source_state`."""
    status = read_status(folder)
    found = Found(folder / OUTPUT_FOLDER, f"{shown}/{OUTPUT_FOLDER}", status)
    if status is None:
        unfinished = "the job has not ended, or its run was killed; `specgen run` resumes it"
        return found._replace(invalid=unfinished) if (folder / RUNNING_FILE).exists() else found
    if run and job.id not in selected_ids(run):
        if status.source != run.get("source", ""):
            invalid = "the job was not in the last run, and its results come from other code"
            return found._replace(invalid=invalid, absent=True)
        found = found._replace(note="these results are of an earlier run in the same folder")
    elif run and status.source != run.get("source", ""):
        found = found._replace(note="--rerun-failed kept these results from other code")
    if source and status.source and status.source != source:
        stale = "the commit or a tracked file has changed since these results were made"
        found = found._replace(note="; ".join(filter(None, (found.note, stale))))
    if status.status == "skipped":
        return found._replace(absent=True)
    if status.lightweight:
        return found._replace(invalid="the job ran with --lightweight, which cuts it short")
    if status.arguments and status.arguments != arguments_checksum(suite, job):
        invalid = "the job ran with other arguments, variables or script than it has now"
        return found._replace(invalid=f"{invalid}; run it again, or repeat the run's --set")
    return found

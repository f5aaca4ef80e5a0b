"""The one module that runs sbatch, squeue and scancel. It needs no accounting database."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.render.settings import DEVICE_VARIABLES

_CALL_SECONDS = 120
_UNREACHABLE = re.compile(
    "Unable to contact slurm controller|timed out|Zero Bytes were transmitted"
    "|temporarily un|Connection re(fused|set)|Transport endpoint|in standby mode"
    "|Communication connection failure|Message (send|receive) failure",
    re.IGNORECASE,
)
# What would change a command's output, beat a directive, or leak from an enclosing allocation.
_WITHHELD = re.compile(
    r"SQUEUE_|SCANCEL_|SRUN_|SLURM_(?!CONF|JWT|CLUSTERS|SACK_)"
    r"|SBATCH_(TIMELIMIT|GRES$|GPUS|WAIT$|ARRAY|REQUEUE|ERROR)"
)

Cluster = str | None
"""None for the default one."""


class Unreachable(SpecgenError):
    """The controller did not answer. It may have acted on the request all the same."""


class Refused(SpecgenError):
    """The controller, or the command itself, said no."""


class QueueEntry(NamedTuple):
    number: str
    state: str
    exit_code: int
    seconds: int | None
    reason: str


def require_commands() -> None:
    for name in ("sbatch", "squeue", "scancel"):
        if not shutil.which(name):
            raise SpecgenError(
                f"--executor slurm needs {name}, which is not on PATH",
                hint="start specgen on a login node",
            )


def submit(
    script: Path, name: str, log: Path, cwd: Path, env: Mapping[str, str]
) -> tuple[str, Cluster]:
    """Returns the job's number, and the cluster that knows it by that number."""
    options = ["--parsable", "--export=ALL", f"--job-name={name}", f"--chdir={cwd}"]
    pattern = str(log).replace("%", "%%")
    printed = _call(["sbatch", *options, f"--output={pattern}", str(script)], env)
    # A site's wrapper may print a banner first.
    answers = re.findall(r"(?m)^([0-9]+)(?:;(.*))?$", printed)
    if not answers:
        raise Unreachable("sbatch printed no job number")
    number, cluster = answers[-1]
    return number, cluster.strip() or None


def possible_clusters(script: str) -> list[Cluster]:
    """Where sbatch may have sent a job whose answer was lost."""
    directives = script.partition("\n\n")[0]
    named = re.findall(r'(?m)^#SBATCH (?:--clusters?[= ]|-M ?)"?([^"\s]+)', directives)
    listed = os.environ.get("SBATCH_CLUSTERS") or "".join(named[-1:])
    # For scancel, "all" would end the job of that number on every cluster.
    return [name for name in listed.split(",") if name not in ("", "all")] or [None]


def queue(cluster: Cluster) -> dict[str, QueueEntry]:
    """By name, all of this user's jobs that the controller remembers, ended ones too."""
    columns = "JobID:|,State:|,exit_code:|,TimeUsed:|,Name:|,Reason:"
    options = ["--noheader", "--all", "--states=all", f"--user={os.getuid()}", "--sort=i"]
    return parse_queue(_call(["squeue", *on(cluster), *options, f"--Format={columns}"]))


def parse_queue(printed: str) -> dict[str, QueueEntry]:
    entries = {}
    for line in printed.splitlines():
        fields = [field.strip() for field in line.split("|", 5)]
        if len(fields) == 6 and re.fullmatch("[0-9]+", fields[0]):
            number, state, status, used, name, reason = fields
            entries[name] = QueueEntry(number, state, _exit_code(status), _seconds(used), reason)
    return entries


def cancel(numbers: Sequence[str], cluster: Cluster) -> None:
    _call(["scancel", *on(cluster), "--quiet", *numbers])


def on(cluster: Cluster) -> list[str]:
    """The option that sends a command to the cluster."""
    return [f"--clusters={cluster}"] if cluster else []


def _exit_code(text: str) -> int:
    """Read the raw wait status that squeue prints, or `code:signal` in later releases."""
    match = re.fullmatch("([0-9]{1,10})(?::([0-9]{1,3}))?", text)
    if not match:
        return 0
    code, signal = map(int, match.groups()) if match[2] else divmod(int(match[1]) & 0xFF7F, 256)
    return 128 + signal if signal else code


def _seconds(text: str) -> int | None:
    match = re.fullmatch("(?:([0-9]{1,4})-)?(?:([0-9]{1,2}):)?([0-9]{1,2}):([0-9]{2})", text)
    if not match:
        return None
    days, hours, minutes, seconds = map(int, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _is_withheld(name: str) -> bool:
    return name in DEVICE_VARIABLES or bool(_WITHHELD.match(name))


def _call(command: list[str], extra: Mapping[str, str] | None = None) -> str:
    env = {name: value for name, value in os.environ.items() if not _is_withheld(name)}
    try:
        done = subprocess.run(
            command,
            env={"PYTHONUNBUFFERED": "1", **env, **(extra or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_CALL_SECONDS,
            # Ctrl-C must not cut off an sbatch whose job then could not be cancelled.
            start_new_session=True,
        )
    except subprocess.TimeoutExpired:
        raise Unreachable(f"{command[0]} did not return in {_CALL_SECONDS} s") from None
    if done.returncode == 0:
        return done.stdout
    lines = (re.sub(r"^(\w+: )?(error: )?", "", line) for line in done.stderr.splitlines())
    said = "; ".join(filter(None, lines))[-500:] or f"exit status {done.returncode}"
    raise (Unreachable if _UNREACHABLE.search(said) else Refused)(f"{command[0]}: {said}")

"""Chooses, among the errors of all ranks, the one that made a job fail."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from specgen.core.wording import listing
from specgen.files.secrets import Secrets
from specgen.results.errors.forms import CrashKind, Weight, signature
from specgen.results.errors.lines import line_number
from specgen.results.errors.scan import LoggedError, scan

_LOG_NAME = re.compile(r".*\.(log|out|err)|std(out|err)(\.txt)?|.*log.*\.txt")
_RANK_FILE = re.compile(r"/attempt_\d+/(\d{1,7})/[^/]+$|rank[-_]?(\d{1,7})(/std\w+)?\.\w+$")
_IMPORT = re.compile(r"(ModuleNotFound|Import)Error")
_ADVICE = re.compile(
    r"\[\S+/gloo/\S+\] |(?<=NCCL error) in: \S+| \(run with NCCL_DEBUG[^)]*\)|"
    r"\.? (GPU \d+ has a total|\(GPU \d+; |This is typically caused|Worker exit detail: Worker un"
    r"|Memory on the node|Some of (the step|your) ).*"
)
_MAYBE_HARMLESS = (Weight.CAUGHT, Weight.REMARK, Weight.UNCERTAIN)
_LONGEST, _CALLS_SHOWN = 300, 3
_SCANNED: dict[object, list[LoggedError]] = {}
"""By the versions of a job's logs. Both its verdict and its report ask for their errors."""
_MOST_KEPT = 100


class Cause(NamedTuple):
    kind: CrashKind
    text: str
    """One line."""
    log: str = ""
    """The path of the log, and the line in it."""
    rank: int | None = None
    source: str = ""
    """The file and line that raised the error."""
    calls: tuple[str, ...] = ()
    """The end of its traceback."""
    certain: bool = True
    """False if the job may have survived the error."""
    proven: bool = False
    """The logs show that the job failed, even if nothing else says so."""

    @property
    def key(self) -> str:
        """Equal for errors that differ only in numbers, ranks or addresses."""
        if self.kind == "timeout":  # Which rank waited, and for what, is a matter of chance.
            return signature(re.sub(r"\[.*?\] |\b(send|recv)\b|; .* did not .*", "", self.text))
        bare = ": " not in self.text
        return signature(f"{self.text} {os.path.basename(self.source)}" if bare else self.text)

    @property
    def place(self) -> str:
        rank = "" if self.rank is None else f"rank {self.rank}"
        return ", ".join(filter(None, (rank, self.source)))

    def record(self) -> dict[str, Any]:
        keys = ("kind", "text", "rank", "source", "log")
        return {key: None if (value := getattr(self, key)) == "" else value for key in keys}

    def __str__(self) -> str:
        return f"{self.text} ({self.place})" if self.place else self.text


def job_logs(folder: Path) -> list[Path]:
    """Return the logs under a job's folder, without those of earlier attempts and repeats."""
    found = []
    for parent, folders, files in os.walk(folder):
        series = r"(attempt_)?\d{1,9}" if os.path.basename(parent) == "logs" else r"attempt_\d{1,9}"
        numbered = [name for name in folders if re.fullmatch(series, name)]
        # Numbered folders that hold logs themselves belong to ranks or nodes.
        repeats = [n for n in numbered if "_" in n or any(Path(parent, n).glob("*/attempt_*"))]
        earlier = sorted(repeats, key=lambda name: (len(name), name))[:-1]
        folders[:] = sorted(n for n in folders if n not in earlier and not n.startswith("."))
        found += [Path(parent, name) for name in sorted(files) if _LOG_NAME.fullmatch(name)]
    return [path for path in found if path.is_file() and not path.match("job.attempt-*.log")]


def first_error(
    logs: Sequence[Path], shown: Callable[[Path], str] = str, secrets: Secrets | None = None
) -> Cause | None:
    """Return the first real error in the logs of one job. `shown` gives a log's name.

    Secrets are masked, because the error is copied from the job's own files into reports.
    """
    if not (errors := _errors_of(logs)):
        return None
    best, silent = _best(errors), _silent_ranks(logs, errors)
    masked = (secrets or Secrets()).masked
    text, rank = _ADVICE.sub("", masked(best.text)).removesuffix(":"), _rank(best)
    text = text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."
    if best.ended:
        text, rank = f"rank {rank} {best.ended} without an error message", None
    elif best.weight == Weight.WAITED and 0 < len(silent) <= 2:
        text += f"; rank {' and '.join(map(str, silent))} did not report it, and may hang"
    elif best.weight == Weight.LOST_PEER and silent:
        which = "rank" if len(silent) == 1 else "one of the ranks"
        text = f"{which} {listing(silent, 8)} died without an error message"
        return Cause("crash", text, shown(next(iter(silent.values()))), proven=True)
    elif best.weight == Weight.LOST_PEER and "died" not in text.lower():
        text = f"another process may have died without an error message: {text}"
    log = f"{shown(best.log)}:{line_number(best.log, best.line.offset)}"
    calls = tuple(masked(f"{place}: {code}".removesuffix(": ")) for place, code in best.frames)
    certain = best.weight not in _MAYBE_HARMLESS
    proven = certain and any(map(_ends_a_job, errors))
    return Cause(best.kind, text, log, rank, best.source, calls[-_CALLS_SHOWN:], certain, proven)


def _best(errors: Sequence[LoggedError]) -> LoggedError:
    """Choose the error to show. If it says only that a rank is gone, take that rank's error."""
    best = min(errors, key=_order)
    if best.weight == Weight.LOST_PEER or "ChildFailedError" in best.text:
        reported = {None, *(_rank(each) for each in errors if each.weight == Weight.LOST_PEER)}
        others = [each for each in errors if each.weight == Weight.REMARK or each.ended]
        return min((e for e in others if _rank(e) not in reported), key=_order, default=best)
    return best


def _ends_a_job(error: LoggedError) -> bool:
    """Tell whether an error is fatal. A traceback without a rank may have been caught."""
    plain = error.frames and error.line.rank is None and error.weight != Weight.SUMMARY
    return not plain and error.weight not in _MAYBE_HARMLESS


def _errors_of(logs: Sequence[Path]) -> list[LoggedError]:
    """Return the errors of all logs, each weighed by what the other logs show."""
    stamps = []
    for log in logs:
        with suppress(OSError):
            status = log.stat()
            stamps.append((log, status.st_ino, status.st_mtime_ns, status.st_size))
    if (errors := _SCANNED.get(key := tuple(stamps))) is None:
        errors = _scanned(logs)
        if len(errors) <= _MOST_KEPT:
            _SCANNED[key] = errors
    return errors


def _scanned(logs: Sequence[Path]) -> list[LoggedError]:
    errors: list[LoggedError] = []
    with_steps = set()
    for log in logs:
        with suppress(OSError):
            found, has_steps = scan(log)
            errors += _not_survived(found)
            with_steps |= {log} if has_steps else set()
    # Once the ranks have met, PyTorch puts the rank before each traceback that ends a process.
    ranks_joined = any(
        e.frames and e.line.rank is not None and e.weight not in _MAYBE_HARMLESS for e in errors
    )
    for error in errors:
        if error.frames and error.line.rank is None and "pid=" not in error.line.process:
            trained = with_steps and error.log not in with_steps and _IMPORT.match(error.text)
            if (ranks_joined or trained) and error.weight <= Weight.CAUGHT:
                error.weight = Weight.UNCERTAIN if _file_rank(error.log) is None else Weight.NOISE
    return [error for error in errors if error.weight != Weight.NOISE]


def _order(error: LoggedError) -> tuple[Weight, bool, int]:
    """Rank an error. Of equal ones the first wins, but the last if they may be harmless."""
    last_counts = error.weight in (Weight.CAUGHT, Weight.UNCERTAIN) and error.kind == "crash"
    last_counts = last_counts or bool(error.ended)  # The summary has the rank in the whole job.
    return error.weight, bool(error.ended), -error.line.offset if last_counts else -(2**62)


def _not_survived(errors: Sequence[LoggedError]) -> Iterator[LoggedError]:
    """Leave out a traceback of one log if its process lived to print another error."""
    last = {
        error.line.process: error
        for error in errors
        if error.weight <= Weight.LOST_PEER and (error.frames or error.weight == Weight.WAITED)
    }
    stopped = False
    for error in errors:
        later = last.get(error.line.process, error)
        is_followed = later.line.offset > error.line.offset and error.line.rank is None
        one_process = error.line.process or _RANK_FILE.search(error.log.as_posix())
        is_import = _IMPORT.match(error.text) and signature(later.text) != signature(error.text)
        if error.frames and is_followed and (is_import or (one_process and error.kind == "crash")):
            continue
        if error.weight == Weight.UNCERTAIN and _IMPORT.match(error.text):
            continue
        if not stopped:
            yield error
        stopped = stopped or " DUE TO " in error.text  # Slurm now kills every process.


def _rank(error: LoggedError) -> int | None:
    named = re.search(r"\[(?:PG [^]]*)?Rank (\d{1,7})\]", error.line.text)
    ranks = (error.line.rank, named and int(named[1]), error.line.local_rank, _file_rank(error.log))
    return next((rank for rank in ranks if rank is not None), None)


def _file_rank(log: Path) -> int | None:
    named = _RANK_FILE.search(log.as_posix())
    return int(named[1] or named[2]) if named else None


def _silent_ranks(logs: Sequence[Path], errors: Sequence[LoggedError]) -> dict[int, Path]:
    """Return the ranks that have a log of their own and did not report a lost connection."""
    reported = {_file_rank(error.log) for error in errors if error.weight <= Weight.LOST_PEER}
    ranks = ((_file_rank(log), log) for log in reversed(logs))
    return dict(sorted({r: log for r, log in ranks if r is not None and r not in reported}.items()))

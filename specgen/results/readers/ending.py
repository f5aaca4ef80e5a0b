"""How a log ends after its last step: quietly, in a crash, or in another attempt that died."""

from __future__ import annotations

import re
from pathlib import Path

from specgen.core import limits
from specgen.results.readers.source import ResultsSource
from specgen.results.values import RunFault

_TRACEBACK = "Traceback (most recent call last)"
_CRASHES = (
    _TRACEBACK,
    "Fatal Python error: ",
    "Segmentation fault",
    "srun: error: ",
    " CANCELLED AT ",
    "Job entrypoint command failed",
)
# Words of bash and of GitHub. After the end of training, they may be about a script's cleaning up.
_KILLED = (" Killed    ", "(core dumped)", "##[error]The operation was canceled")
# Hydra and torchrun print these only as the program ends.
_FATAL = ("Error executing job with overrides", "HYDRA_FULL_ERROR=1 for", "ChildFailedError")
# Python prints a traceback after each of these, and goes on.
_SURVIVED = ("Exception ignored", "Exception in thread", "Error in atexit", "was never retrieved")
_CHAINED = ("During handling of the above", "was the direct cause of")
_STARTS = ("[after megatron is initialized]", "[before the start of training", "Total training st")
_TRAINERS_ENDS = (
    *("[after training is done", "[exiting program", "skipping training", "'train_runtime'"),
    *("Final validation metrics", "Training stopped by queue termination", "' succeeded"),
)
# A script without `set -e` prints such words after a crash too.
TRAINING_ENDS = (*_TRAINERS_ENDS, *(f"raining {word}" for word in ("complete", "finished", "done")))
_RAY_ACTOR = re.compile(r"\([^()]* pid=[0-9]+")
_FRAME = re.compile(r'File ".*", line [0-9]+')
_LINES_AFTER_LAST_FRAME = 6
"""Its source line, the marks under that, the error, and a script's last words."""


def failure_after_steps(source: ResultsSource, last_step_line: int) -> RunFault | None:
    """What the log shows to have gone wrong after its last step, and not to have been survived."""
    reason, ended, survived, survived_at = "", False, False, -9
    ends: tuple[str, ...] = TRAINING_ENDS
    marks = (*_CRASHES, *_KILLED, *_FATAL, *_SURVIVED, *_CHAINED, *_STARTS, *TRAINING_ENDS)
    for line, text in source.log_lines(*marks):
        # Ray repeats a line some seconds after it was printed.
        if line < last_step_line or "[repeated " in text:
            continue
        if line == last_step_line and not _has(text, _CRASHES):
            continue
        if _has(text, _SURVIVED) or (survived and _has(text, _CHAINED)):
            survived_at = line
        elif _has(text, _FATAL):
            ends = _TRAINERS_ENDS
        elif _has(text, _CRASHES) or (not ended and _has(text, _KILLED)):
            survived = _TRACEBACK in text and line - survived_at <= 3
            # Ray's actors are killed once the trainer has ended, and some complain.
            if not (survived or reason or (ended and _RAY_ACTOR.search(text))):
                what = "a traceback" if _TRACEBACK in text else "a crash"
                reason = f"its log ends in {what}, at line {line:,}"
        elif _has(text, _STARTS):
            reason, ended = reason or f"it starts again at line {line:,}, and logs no step", False
        elif _has(text, ends):
            reason, ended = "", True
    return RunFault("incomplete", reason) if reason else None


def hidden_crash(log: Path) -> RunFault | None:
    """A traceback at the very end of the log of a job that exited with 0.

    The steps are in another file, so an earlier traceback may have been survived.
    """
    if not log.is_file():
        return None
    text = ResultsSource(log, log.name).output(limits.LOG_TAIL_BYTES, only_the_end=True)
    before, found, after = text.rpartition(_TRACEBACK)
    lines = [line for line in after.split("\n") if line.strip()]
    # torchrun closes its report of a failed rank with a rule.
    marks = [i for i, line in enumerate(lines) if _FRAME.search(line)] or [0]
    if "ChildFailedError" in after:
        marks += [i for i, line in enumerate(lines) if line.endswith("=" * 20)]
    at_the_end = len(lines) - 1 - max(marks) <= _LINES_AFTER_LAST_FRAME
    ends = _TRAINERS_ENDS if _has(after, _FATAL) else TRAINING_ENDS
    if found and at_the_end and not _has(before[-2000:], _SURVIVED) and not _has(after, ends):
        return RunFault("incomplete", f"its log {log.name} ends in a traceback")
    return None


def _has(text: str, markers: tuple[str, ...]) -> bool:
    return any(marker in text for marker in markers)

"""Reads the errors of one log, in which the lines of many processes can be mixed."""

from __future__ import annotations

import re
import signal
from dataclasses import dataclass, field
from pathlib import Path

from specgen.results.errors.forms import (
    ANY_EXCEPTION,
    EXCEPTION,
    LINES,
    CrashKind,
    Weight,
    classify,
)
from specgen.results.errors.lines import BUFFER_BYTES, Line, LogLines

_MOST_ERRORS = 2_000
_FRAME_GAP, _MESSAGE_LINES, _LAST_BYTES = 30, 6, 1000
_START = re.compile(r"Traceback \(most recent call last\):|ray::\S+\(\) \(.*pid=\d+")
_FRAME = re.compile(r'\s*File "(.+)", line (\d+)(?:, in (.+))?')
_LIBRARY = re.compile(r"-packages/(torch|ray|hydra|omegaconf)/|/lib/python[\d.]+/(?!\w+-pack)|^<")
_CHAIN = ("During handling of the above exception", "The above exception was the direct cause")
_IGNORED = re.compile(r"Exception ignored|Error in atexit|--- Logging error")
_SURVIVED = re.compile(r"(?i)fall(ing)? ?back|retrying|ignoring|continuing")
_LOGGED = re.compile(r"\b([WEIV]\d{4} [\d:.]+ |WARN|INFO|DEBUG)")
_DETAIL = re.compile(r"(nccl\w+Error|Last error|Cuda failure|The actor is dead|Worker exit type)")
_EXIT = re.compile(r"failed \(exitcode: (-?\d{1,3})\) local_rank: (\d{1,7})")
_SUMMARY_RANK = re.compile(r"\s*rank +: (\d{1,7}) \(local_rank")
_SUMMARY_EXIT = re.compile(r"\s*exitcode +: (-?\d{1,3}) \(pid")
_SIGNALS = {-each.value: each.name for each in signal.Signals}


@dataclass
class LoggedError:
    log: Path
    line: Line
    """The line that holds its text."""
    text: str = ""
    weight: Weight = Weight.FATAL
    kind: CrashKind = "crash"
    frames: list[tuple[str, str]] = field(default_factory=list)
    """The file and line of each call in its traceback, with the code there."""
    earlier: LoggedError | None = None
    """The exception that was being handled when this one was raised."""
    ended: str = ""
    """In place of a text, the signal or exit code that a launcher reports for the rank."""

    @property
    def source(self) -> str:
        """The innermost call that is not in Python, PyTorch, Ray or Hydra."""
        places = [place for place, _ in reversed(self.frames)]
        return next((p for p in places if not _LIBRARY.search(p)), places[0] if places else "")


@dataclass
class _Process:
    """What a process was printing when its last line was read."""

    traceback: LoggedError | None = None
    lead: str = ""
    """The unknown text before `Traceback`, which a logger may repeat on each line."""
    last: LoggedError | None = None
    since_last: int = 0
    chained: bool = False
    previous: str = ""


def scan(path: Path) -> tuple[list[LoggedError], bool]:
    """Return the errors after which training did not go on, and whether the log has a step."""
    scanner = _Scanner(LogLines(path))
    for line in scanner.lines:
        scanner.read(line)
    step, size = scanner.lines.last_step, scanner.lines.size
    errors = []
    for error in map(_classified, scanner.errors):
        if error.line.offset < step and (error.line.rank is None or error.weight > Weight.SIGNAL):
            if error.weight > Weight.FATAL or size - error.line.offset > BUFFER_BYTES:
                continue
            error.weight = Weight.UNCERTAIN
        if error.weight != Weight.NOISE and error.line.offset >= step - BUFFER_BYTES:
            errors.append(error)
    return errors, step >= 0


def _classified(error: LoggedError) -> LoggedError:
    """Classify an error. Of a chain of exceptions, the one that says most is returned."""
    printed = error.weight
    error.kind, error.weight = classify(error.text, printed)
    if error.earlier is None:
        return error
    error.earlier.weight = printed
    root = _classified(error.earlier)
    explains = root.kind != "crash" and error.kind == "crash"
    if root.weight < error.weight < Weight.NOISE and error.weight != Weight.WAITED:
        return root
    if explains and error.weight != Weight.NOISE:
        return root
    if root.text.partition(": ")[2] not in error.text and not root.earlier:
        error.text += f" (after {root.text})"
    return error


class _Scanner:
    def __init__(self, lines: LogLines) -> None:
        self.lines = lines
        self.errors: list[LoggedError] = []
        self._processes: dict[tuple[str, int | None], _Process] = {}
        self._root: Line | None = None
        """Set inside the part of torchrun's summary that names the first rank to fail."""

    def read(self, line: Line) -> None:
        if len(self._processes) > _MOST_ERRORS:
            self._processes.clear()
        process = self._processes.setdefault((line.process, line.rank), _Process())
        if process.lead and _masked(line.text[: len(process.lead)]) == _masked(process.lead):
            line = line._replace(text=line.text[len(process.lead) :])
        if not line.text:
            return
        process.since_last += 1
        if start := _START.search(line.text):
            self._open(process, line, start)
        elif line.text.startswith(_CHAIN):
            process.chained = True
            self._want(_MESSAGE_LINES)
        elif not (self._in_traceback(process, line) or self._continues(process, line)):
            self._single(process, line)
        process.previous = line.text

    def _want(self, count: int) -> None:
        self.lines.wanted = max(self.lines.wanted, count)

    def _open(self, process: _Process, line: Line, start: re.Match[str]) -> None:
        before = line.text[: start.start()]
        error = LoggedError(self.lines.path, line)
        if start[0].startswith("Traceback"):
            process.lead = before
            if _IGNORED.search(process.previous + before):
                error.weight = Weight.NOISE
            elif _LOGGED.search(before):
                error.weight = Weight.UNCERTAIN
            elif line.rank is None and _SURVIVED.search(process.previous + before):
                error.weight = Weight.CAUGHT
        if process.chained and process.last and self.errors and _depth(process.last) < 20:
            error.earlier = process.last
            self.errors = [each for each in self.errors if each is not process.last]
            if process.last.weight == Weight.NOISE:
                error.weight = Weight.NOISE
        elif process.traceback:  # Ray goes on with the traceback of the task that failed.
            error.earlier = process.traceback.earlier
        process.traceback, process.chained = error, False
        self._want(_FRAME_GAP)

    def _in_traceback(self, process: _Process, line: Line) -> bool:
        error, text = process.traceback, line.text
        if frame := _FRAME.match(text):
            error = process.traceback = error or LoggedError(self.lines.path, line)
            if not error.frames and _is_caught(error, frame[3] or "", process.previous):
                error.weight = max(error.weight, Weight.CAUGHT)
            error.frames = [*error.frames[-50:], (f"{frame[1]}:{frame[2]}", "")]
            self._want(_FRAME_GAP)
            return True
        if error is None:
            return False
        if EXCEPTION.match(text) or (ANY_EXCEPTION.match(text) and process.previous[:1].isspace()):
            error.line, error.text, process.traceback = line, text, None
            self._add(process, error)
            return True
        if error.frames and _FRAME.match(process.previous):
            error.frames[-1] = (error.frames[-1][0], text.strip())
        return text[0].isspace()

    def _continues(self, process: _Process, line: Line) -> bool:
        """Add a line to the message before it, if that message needs it."""
        last, text = process.last, line.text.strip()
        if last is None or process.since_last > _MESSAGE_LINES * 2:
            return False
        if text.startswith("Set the environment variable HYDRA_FULL_ERROR") and last.frames:
            last.weight = Weight.FATAL  # Hydra leaves the outer calls out.
            return True
        unfinished = last.text.endswith(":") and "ChildFailedError" not in last.text
        if not (_DETAIL.match(text) or unfinished) or len(last.text) > 2000:
            return False
        last.text += f" {text}"
        self._want(_MESSAGE_LINES)
        return True

    def _single(self, process: _Process, line: Line) -> None:
        """Read an error that has no traceback."""
        error, text = LoggedError(self.lines.path, line, line.text), line.text
        if text.startswith("Root Cause"):
            self._root = line
        elif self._root and (named := _SUMMARY_RANK.match(text)):
            self._root = line._replace(rank=int(named[1]))
        elif self._root and (ended := _SUMMARY_EXIT.match(text)):
            self._ended(self._root, int(ended[1]))
            self._root = None
        elif ended := _EXIT.search(text):
            self._ended(line._replace(rank=int(ended[2])), int(ended[1]))
        elif (name := EXCEPTION.match(text)) and name[0] not in ("Error", text):
            error.weight = Weight.CAUGHT if line.rank is None else Weight.FATAL
            self._add(process, error)
        else:
            at_end = self.lines.size - line.offset <= _LAST_BYTES or line.local_rank is not None
            for weight, form in LINES:
                if (weight != Weight.REMARK or at_end) and (found := form.search(text)):
                    error.text, error.weight = found[0], weight
                    self._add(process, error)
                    break

    def _ended(self, line: Line, code: int) -> None:
        """Note how a rank ended. It aborts by itself after an error, so SIGABRT says little."""
        name = _SIGNALS.get(code)
        ended = f"died of {name}" if name else f"exited with code {code}"
        weight = Weight.SUMMARY if name in (None, "SIGABRT", "SIGTERM") else Weight.SIGNAL
        if line.rank is not None:
            self.errors.append(LoggedError(self.lines.path, line, weight=weight, ended=ended))

    def _add(self, process: _Process, error: LoggedError) -> None:
        if len(self.errors) >= _MOST_ERRORS:  # The first and the last ones matter most.
            del self.errors[_MOST_ERRORS // 4 : _MOST_ERRORS // 2]
        self.errors.append(error)
        process.last, process.since_last, process.lead = error, 0, ""
        self._want(_MESSAGE_LINES * 2)


def _is_caught(error: LoggedError, function: str, previous: str) -> bool:
    """Whether a traceback starts inside the program. One that ends a process starts at its top."""
    if error.line.rank is not None or "ray::" in error.line.text or "Traceback" not in previous:
        return False
    return function not in ("<module>", "_run_module_as_main", "")


def _depth(error: LoggedError) -> int:
    return 1 + _depth(error.earlier) if error.earlier else 1


def _masked(text: str) -> str:
    return re.sub(r"\d", "0", text)

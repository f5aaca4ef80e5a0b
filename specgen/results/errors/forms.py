"""The forms of the errors that PyTorch, NCCL, CUDA, Ray, Slurm and the shell print."""

from __future__ import annotations

import re
from enum import IntEnum
from typing import Literal

CrashKind = Literal["crash", "out-of-memory", "timeout", "infrastructure"]


class Weight(IntEnum):
    """How well an error explains a failure, the best first."""

    FATAL = 0
    SIGNAL = 1
    """A process was killed. An error that it printed before says more."""
    CAUGHT = 2
    """The program printed the traceback itself, and may have gone on."""
    WAITED = 3
    LOST_PEER = 4
    REMARK = 5
    """A line that only looks like an error. It counts at the very end of a log."""
    SUMMARY = 6
    """It says only that something else has failed."""
    UNCERTAIN = 7
    NOISE = 8


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


_NOISE = _any(
    r"SignalException|^(KeyboardInterrupt|SystemExit|GeneratorExit)|CancelledError",
    r"killed by signal: Terminated|(after|at) interpreter shutdown|Event loop is closed",
)
_SUMMARY = _any(
    r"ChildFailedError|CalledProcessError|ProcessExitedException.*exit code",
    r"See (root cause|stack trace|stacktrace)|EngineDeadError|EngineGenerateError",
    r"Engine core initialization failed|WorkerProc initialization failed|BackendFailed",
    r"CheckpointException ranks|Caught \w+ in (DataLoader worker|replica|pin memory)",
    r"RayTaskError|ProcessRaisedException|DataLoader worker .* exited unexpectedly",
)
_LOST_PEER = _any(
    r"Connection (closed|reset) by (remote )?peer|Broken pipe|^EOFError(: )?$|ncclRemoteError",
    r"remote process exited|[Ff]ailed to recv, got 0 bytes|Connection was likely closed",
    r"NCCL communicator was aborted|RendezvousC(onnection|losed)Error|[Ss]ocket closed",
    r"gloo.*(Read error|Connection refused)|Gloo connectFullMesh failed|lost its connection",
    r"Actor(Died|Unavailable)Error|RayActorError|WorkerCrashedError|A worker died or was killed",
    r"OwnerDiedError|(dump|error) signal from|[Oo]bserved flight recorder dump signal",
)
_DOWNLOAD = r"^(requests|urllib3?|httpx|http\.client|aiohttp)\..*(Connection|Timeout|timed out)"
_WHY_LOST = _any(r"running low on memory|OUT_OF_MEMORY|its node (has|was)", _DOWNLOAD)
_WAITED = _any(
    r"collective operation timeout|Timed out waiting \d+ ?ms|watchdog got stuck",
    r"Socket Timeout|wait timeout after|Timed out (after|initializing)|monitoredBarrier",
    r"RendezvousTimeoutError|GetTimeoutError|client socket has timed out|[Ww]atchdog timeout",
)
_KINDS: dict[CrashKind, re.Pattern[str]] = {
    "out-of-memory": _any(
        r"OutOfMemory|(?i:out of memory)|OUT_OF_MEMORY|_ALLOC_FAILED|\bMemoryError|bad_alloc",
        r"oom[-_]kill|running low on memory|[Cc]an(no|')t allocate memory|Failed to CUDA c?alloc",
        r"No available memory for the cache|Free memory on device .* is less than",
    ),
    "infrastructure": _any(
        r"\bECC error|uncorrectable NVLink|\bXid\b|fallen off the bus|NODE.FAIL|DUE TO PREEMPTION",
        r"No space left on device|Disk quota exceeded|Stale file handle|Input/output error",
        r"Transport endpoint is not connected|[Aa]ddress already in use|EADDRINUSE",
        r"server socket has failed to listen|[Ff]ailure in name resolution|NameResolutionError",
        r"Network is unreachable|No route to host|Read timed out|read operation timed out",
        r"Max retries exceeded|Connection broken|couldn't connect to 'http|Too Many Requests",
        r"\b50[234] Server Error|busy or unavailable|system not yet initialized|NodeDiedError",
        r"its node (has died|was terminated)|Kill task failed",
        _DOWNLOAD,
        r"CUDA driver initialization failed|CUDA unknown error|Driver/library version mismatch",
        r"ncclSystemError|Got completion .*with (error|status)|pyxis: |Error response from daemon",
        r"runner has received a shutdown signal|Job failed \(system failure\)|BOOT_FAIL|PREEMPTED",
    ),
    "timeout": _any(r"DUE TO TIME LIMIT|exceeded the maximum execution time|took longer than"),
}

EXCEPTION = re.compile(
    r"(?:[\w<>]+\.)*(?:[A-Z_]\w*)?(?:Error|Exception|Interrupt|Exit)(?:\([\w.()]+\))?(?=: |:?$)"
)
"""The name of an exception, at the start of a line."""
ANY_EXCEPTION = re.compile(r"(?:(?:[\w<>]+\.)+\w+|[A-Z][a-z]+[A-Z]\w+|Failed)(?=: |$)")
"""A name that is an exception's only where a traceback ends with it."""

LINES: tuple[tuple[Weight, re.Pattern[str]], ...] = (
    (
        Weight.FATAL,
        _any(
            r"(?<=what\(\):  ).+|(?<=terminated with exception: ).+",
            r"(?<=\] )Assertion `.*` failed|(?<!\S)\S+\.py: error: .+",
            r"\bpython[\d.]*: (can't open|No mod).+",
            r"\*\*\* (JOB|STEP) \S+ ON \S+ CANCELLED AT \S+ DUE TO (TIME|NODE|PREEMPTION)[^*]*\*+",
            r"Detected \d+ oom[-_]kill event.*|\b\d+ Workers .* killed due to memory pressure",
            r"(?<=error: )pyxis: .+|Error response from daemon: .+|Job failed \(system failure\).*",
            r"The runner has received a shutdown signal|has exceeded the maximum execution time.*",
            r"(?<= )Check failed: .+",
            r"^FAILED \S+::.+|tasks? [\d,-]+: Out Of Memory",
            r"execution took longer than .*|Cuda failure .*out of memory.*",
            r"^(Could not (override|append to config|find) '|Key '\S+' is not in struct).*",
        ),
    ),
    (
        Weight.SIGNAL,
        _any(
            r"(Fatal Python error: |Caught signal \d+ \()(?!Aborted)[A-Z][\w -]+\)?",
            r"\bSIG(SEGV|BUS|ILL|FPE) received(?= at)|Segfault encountered|^Killed$",
            r"\b(Segmentation fault|Bus error|Illegal instruction)(?=$| +\(|  )",
            r"(?<=\d )Killed(?=  )|(?<=: )Killed$|^(double free or|free\(\): |malloc\(\): ).+",
        ),
    ),
    (Weight.WAITED, _any(r"Watchdog caught collective operation timeout.*|watchdog got stuck.*")),
    (Weight.LOST_PEER, _any(r"A worker died or was killed while executing a task")),
    (
        Weight.REMARK,
        _any(
            r"^\S+: (line \d+: )?.*(command not found|unbound variable|No such file or directory)$",
            r"^\S+: .*(Permission denied|No space left on device|Disk quota exceeded)$",
            r"^(ERROR|Error|error|FATAL|fatal): (?!Process completed|Job failed: ).+|NCCL WARN .+",
            r"^(ERROR|CRITICAL):(?!torch\.distributed\.elastic)[\w.]+:.+",
            r"(?<= [EC] )\d+ \d+\] \S+\.cc:\d+: .+|Signal \d+ \(SIG(?!TERM)\w+\) received",
        ),
    ),
)
"""Errors that are not Python's. The match is the error's text."""

MARKS = (b"Error", b"Traceback")
"""Only lines near these texts are read, which makes a log of gigabytes quick to search."""
MARKS_AT_END = (
    *(b"rror:", b"xception", b"what():", b"Assertion `", b"atchdog", b"CANCELLED", b"Killed"),
    *(b"exitcode", b"Segmentation", b"Segfault", b"received", b"worker died", b"Cuda failure"),
    *(b"memory pressure", b"FAILED ", b"Root Cause", b"Check failed", b"ERROR"),
)
"""These are looked for too in the last part of a log."""
STEP_MARKS = (b"iteration ", b"step", b"Step ", b"'loss'")
STEP = re.compile(rb"iteration +\d+/|\b[Ss]tep[: ] ?\d+(/\d| - | \||.*\bloss\b)|'loss': ")
"""A line that shows that training went on."""


def classify(text: str, weight: Weight) -> tuple[CrashKind, Weight]:
    """Return the kind of an error, and its weight, which its text can lower."""
    kind = next((kind for kind, form in _KINDS.items() if form.search(text)), None)
    if _NOISE.search(text):
        return "crash", Weight.NOISE
    # Ray lists the out-of-memory killer among its guesses whenever a worker dies.
    if _LOST_PEER.search(text) and not _WHY_LOST.search(text):
        return "crash", max(weight, Weight.LOST_PEER)
    if _WAITED.search(text):
        return "timeout", max(weight, Weight.WAITED)
    if _SUMMARY.search(text) and not kind:
        return "crash", max(weight, Weight.SUMMARY)
    return kind or "crash", weight


_VARYING = re.compile(
    r"\b0x[0-9a-f]+|\b(?=[a-f-]*\d)[0-9a-f-]{8,}\b|/tmp/[^\s'\"]+|(?<=OpType=)\w+"
    r"|((?<= ON )|(?<=node ))\S*\d\S*|-?\d+(\.\d+)*(e[-+]?\d+)?( ?([KMGT]i?B|bytes))?"
)


def signature(text: str) -> str:
    """Return what is left of an error without its numbers, ranks, sizes and addresses."""
    return re.sub(r"#(, #)+", "#", _VARYING.sub("#", text))

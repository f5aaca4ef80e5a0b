"""What Megatron-LM's test scripts record of each repeat's training.

The values at the top of their folder are those of the last repeat that got as far as storing them.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from specgen.files.text import text_or_empty

CRASHED = "the job crashed in its last repeat"
UNFINISHED = "the job was stopped in its last repeat, as by a time limit"
RECORDS = ".run_ci_barriers"
"""It has a folder for each Slurm job. In that, each node leaves the exit status of each run."""


def _by_number(folders: Iterable[Path]) -> list[Path]:
    return sorted(folders, key=lambda folder: (len(folder.name), folder.name))


def repeat_logs(folder: Path) -> list[Path]:
    """The log folder of each repeat that started, in order."""
    return _by_number(each for each in folder.glob("logs/*") if each.name.isdecimal())


def recorded_end(folder: Path, repeat: str | None = None) -> str | None:
    """How the last attempt's training failed, in one repeat or in any.

    Empty if it ended well, and None if no status is recorded.
    """
    attempts = _by_number(folder.glob(f"{RECORDS}/*"))
    if not attempts:
        return None

    def runs(number: str) -> list[Path]:
        return list(attempts[-1].glob(f"repeat_{number}_run_*_status"))

    own = runs(repeat or "*")
    if any(text_or_empty(node).strip().strip("0") for run in own for node in run.glob("node_*")):
        return CRASHED
    for run in own:
        started = run.with_name(run.name.removesuffix("status") + "start")
        if any(not (run / node.name).exists() for node in started.glob("node_*")):
            return UNFINISHED
    last = repeat or next((each.name for each in reversed(repeat_logs(folder))), "1")
    if len(runs(last)) < len(runs("1")):
        return UNFINISHED
    return "" if own else None

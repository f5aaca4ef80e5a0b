"""What the caller gave, and the script never looked at."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

from specgen.core.diagnostics import Unchecked
from specgen.core.registry import define
from specgen.core.wording import nearest
from specgen.shell.bash.state import Remarks

UNUSED = define(
    "unused-option",
    "warning",
    """What `--env`, `--` or `--nodes` gives has no effect, so the verdict does not cover it.

The name may be misspelled, the file may set the value itself, or it may not pass on `"$@"`.
This is listed with the unchecked rules, and fails nothing:

    specgen validate run.sh --env EPT=2

Correct the name, or let the script read it, as in `ETP=${ETP:-1}`.""",
    subject="Launch scripts",
)

_READ_BY_PROGRAMS = re.compile(
    r"(?:CUBLAS|CUDA|NCCL|NVTE|PET|SLURM|APPTAINERENV|SINGULARITYENV)_\w+|WORLD_SIZE|IFS|PWD"
)


def unused_options(
    path: str, env: Mapping[str, str], arguments: Sequence[str], remarks: Remarks
) -> Iterator[Unchecked]:
    for name in env:
        if name not in remarks.read and not _READ_BY_PROGRAMS.fullmatch(name):
            meant = nearest(name, sorted(remarks.unset - env.keys()))
            hint = f" (did you mean {meant}?)" if meant else ""
            reason = f"--env {name} has no effect, as the script never reads that value{hint}"
            yield Unchecked(UNUSED.id, path, reason)
    if arguments and "@" not in remarks.read:
        reason = 'the arguments after -- have no effect, as the script never reads "$@" or $1'
        yield Unchecked(UNUSED.id, path, reason)

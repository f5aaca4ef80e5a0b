"""Variables that a script expects from its caller or its cluster."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from specgen.core.diagnostics import Diagnostic, Span
from specgen.core.registry import define
from specgen.core.wording import nearest
from specgen.shell.bash.sources import ShellFiles

UNBOUND = define(
    "unbound-variable",
    "warning",
    """Under `set -u`, a script reads a variable that nothing sets.

bash stops there with "unbound variable", unless the caller happens to export it:

    set -u
    case "$DEVICE" in

Give it a default, as in `${DEVICE:-gpu}`, or demand it with `${DEVICE:?}`. A variable is not
reported if a comment or a usage text names it, if a file that names the script sets it, or if a
scheduler, an image or the system usually sets it.""",
    subject="Launch scripts",
)
CLUSTER_SIZE = re.compile(
    r"WORLD_SIZE|LOCAL_WORLD_SIZE|(?:SLURM|PBS|LSB|PET|OMPI|PMI|SM|ARNOLD|MLP|MA|SKYPILOT|AZUREML)"
    r"_\w*(?:NODES?|TASKS|PROCS|GPUS?|NUM|SIZE|HOSTS|COUNT)\w*"
)
"""The variables in which schedulers and cloud platforms state the size of a job."""
_SUPPLIED = re.compile(
    r"(?:SLURM|PBS|LSB|SGE|PET|OMPI|PMIX?|SM|ARNOLD|MLP|MA|VC|SKYPILOT|AZUREML|KUBERNETES|RAY|CI"
    r"|GITHUB|GITLAB|RUNNER|BASH|ZSH|CONDA|CUDA|NVIDIA|NCCL|ROCM|ASCEND|XDG|LC|SSH|MASTER|HF|WANDB)_\w+"
    r"|\w*(?:PATH|RANK|WORLD_SIZE|TOKEN|API_KEY)|HOME|USER|LOGNAME|SHELL|SHLVL|TERM|LANG|TMPDIR|CI"
    r"|SCRATCH|WORK|VIRTUAL_ENV|OLDPWD|PPID|BASHPID|LINENO|FUNCNAME|PIPESTATUS|OPTARG|OPTIND|IFS"
    r"|REPLY|EPOCH\w+|HOSTTYPE|MACHTYPE|GROUPS|SHELLOPTS|SRANDOM|PS4|_|(?i:\w+_proxy)"
)
_MOST = 20  # Each costs a search of the script.


def unbound_variables(
    files: ShellFiles, unbound: Mapping[str, tuple[Span, bool]]
) -> Iterator[Diagnostic]:
    """Report what `Remarks.unbound` holds, unless something says that the caller sets it."""
    names = [name for name in unbound if not _is_supplied(name)][:_MOST]
    if not names:
        return
    text = "\n".join(data.decode(errors="replace") for data in files.contents.values())
    assigned = re.findall(r"(?m)^[ \t]*(?:export +)?(\w+)=", text)
    names = [
        n for n in names if not _is_expected(n, text, files.line(unbound[n][0]), unbound[n][1])
    ]
    callers = _callers(files) if names else ""
    for name in names:
        if not re.search(rf"\b{name}[=:]", callers):
            later, meant = name in assigned, nearest(name, set(assigned) - {name}, 0.85)
            hint = f"did you mean {meant}?" if meant else f"write ${{{name}:-...}} or ${{{name}:?}}"
            yield UNBOUND.at(
                unbound[name][0],
                f"{name} is not set {'yet' if later else 'anywhere'}, so `set -u` stops the script",
                hint="set it before this line" if later else hint,
                facts=[name],
            )


def _is_supplied(name: str) -> bool:
    """Whether the system usually sets it. Of names that end in PATH, only search paths count."""
    own_path = name.endswith("_PATH") and not re.search(
        "LIBRARY|INCLUDE|^(?:CUDA|ROCM|ASCEND)", name
    )
    return bool(_SUPPLIED.fullmatch(name)) and not own_path


def _is_expected(name: str, text: str, own_line: str, certain: bool) -> bool:
    """Tell whether the script documents the variable, or may set it on a branch that was missed."""
    if re.search(rf'\b{name}="?\$\{{?{name}\}}?"?\s*$', own_line):
        return True  # `X=$X` lists what the caller must give.
    for line in re.findall(rf"(?m)^.*\b{name}\b.*", text):
        in_comment = re.search(rf"(?:^|\s)#.*\b{name}\b", line)
        reads = line == own_line or re.search(rf"\$\{{?#?{name}\b", line)
        if re.match(rf"\s*(?:export +)?{name}=", line):
            if in_comment or not certain:
                return True
        elif in_comment or (not reads and re.search(rf"(?<![\w.-]){name}\b", line)):
            return True
    return False


def _callers(files: ShellFiles) -> str:
    """Return the text of the project's other files that name the script."""
    from specgen.files import git

    root = Path(files.root)
    try:
        naming = git.paths(root, "grep", "-zlIF", "-e", os.path.basename(files.script))
        paths = {root / each for each in naming} - {Path(files.script)}
        return "\n".join(path.read_text(errors="replace") for path in paths)
    except (git.GitError, OSError):
        return ""

"""Tells text that may start a trainer from text that only names one."""

from __future__ import annotations

import re

from specgen.shell.bash.interpreter import Invocation
from specgen.shell.bash.words import HOLE, chars
from specgen.shell.commands.wrappers import SCRIPT_ENDINGS, program_name, starts_others

_TRAINER = re.compile(
    r"verl\.(?:trainer\.(?:main_ppo|sft_trainer)|experimental\.)|pretrain_\w+\.py"
    r"|--(?:tensor|pipeline)-model-parallel-size"
)
_LAUNCHER = re.compile(r"\b(?:torchrun|python[\d.]*|uv run|srun|mpirun|deepspeed|accelerate)\b")
_SETTING = re.compile(
    r"--(?:(?:tensor|pipeline|expert)-model-parallel-size|num-layers)(?:=|$)"
    r"|\+*actor_rollout_ref\.[\w.]+="
)
_ENTRY = re.compile(r"(?:.*/)?pretrain_\w+\.py|verl\.(?:trainer|experimental)\.[\w.]+")
_COMMANDS = re.compile(r"[^;&|\n]+")
_PROGRAM = re.compile(r"[ \t({]*(?:(?:--?[\w-]+=|\w+=\S*[ \t]+)){0,20}(\S+)")
_LAUNCH_LINE = re.compile(
    r"(?m)^[ \t]{0,80}(?:(?:srun|mpirun|nohup|exec) [^\n\"']{0,500}?)?"
    r"(?:torchrun |python[\d.]* +(?:-u +)?(?:-m (?:verl|torch)\.|\S{0,200}pretrain_\w+\.py))"
)
# Usage texts: what `cat` or `echo` shows, with no file or pipe to take it.
_PRINTED = re.compile(
    r"""(?ms)^[ \t]{0,80}(?:cat (?:>&2 )?<<-? ?['"]?(\w+)['"]?(?: >&2)?\n.{0,5000}?^\t*\1"""
    r"""|echo (?:-e )?(?:"[^"]{0,5000}"|'[^']{0,5000}')(?: >&2)?)$"""
)
_ONLY_READS = {
    *("awk", "cat", "curl", "echo", "egrep", "fgrep", "git", "grep", "killall", "logger", "mail"),
    *("pgrep", "pkill", "printf", "rg", "sed", "tee", "wc"),
}


def may_launch(script: str) -> bool:
    """By the script's words alone."""
    code = re.sub(r"(?m)^[ \t]*#.*", "", script)
    return bool(_TRAINER.search(code) and _LAUNCHER.search(code))


def has_launch_line(script: str) -> bool:
    """Whether a line looks like a launch, be it in a file to be written or a branch never taken."""
    return bool(_LAUNCH_LINE.search(_PRINTED.sub("", script.replace("\\\n", " "))))


def only_reads(call: Invocation) -> bool:
    """Whether the command, behind any wrappers, takes its arguments as text."""
    for name in map(program_name, call.words):
        if name in _ONLY_READS or name.endswith(".py"):
            return name in _ONLY_READS
    return False


def holds_launch(call: Invocation) -> bool:
    """Whether the command is given a trainer's settings, or a launch as text."""
    if only_reads(call):
        return False
    words = [chars(word) for word in call.words]
    if any(map(_SETTING.match, words[1:])):
        return True
    entry = next((i for i, word in enumerate(words) if _ENTRY.fullmatch(word)), len(words))
    if any(re.match(r"--(?:lr|train-\w+)\b|\w+\.[\w.]+=", word) for word in words[entry:]):
        return True
    return quotes_launch(call)


def quotes_launch(call: Invocation) -> bool:
    """Whether one of the command's words, or its input, is a whole launch."""
    texts = (chars(text).replace("\\\n", " ") for text in (*call.words, call.stdin or ()))
    return any(_is_launch(command) for text in texts for command in _COMMANDS.findall(text))


def _is_launch(command: str) -> bool:
    if not (found := _PROGRAM.match(command)) or not _TRAINER.search(command, found.end()):
        return False
    name = found[1].rpartition("/")[2]
    runs = starts_others(name) or name == HOLE or name.endswith(SCRIPT_ENDINGS)
    return runs and not _ONLY_READS.intersection(command.split()[:3])

"""Tells text that may start a trainer from text that only names one."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from specgen.shell.bash.words import HOLE, chars
from specgen.shell.commands.command import Command, Markers
from specgen.shell.commands.wrappers import SCRIPT_ENDINGS, program_name, starts_others

if TYPE_CHECKING:
    from specgen.shell.bash.interpreter import Invocation

_LAUNCHER = re.compile(r"\b(?:torchrun|python[\d.]*|uv run|srun|mpirun|deepspeed|accelerate)\b")
_DISTRIBUTED = re.compile(
    r"(?m)^[^#\n]{0,200}\b(?:torchrun|torch\.distributed\.\w+|srun|mpirun|accelerate launch) "
)
_COMMANDS = re.compile(r"[^;&|\n]+")
_PROGRAM = re.compile(r"[ \t({]*(?:(?:--?[\w-]+=|\w+=\S*[ \t]+)){0,20}(\S+)")
_LAUNCH_LINE = (
    r"(?m)^[ \t]{0,80}(?:(?:srun|mpirun|nohup|exec) [^\n\"']{0,500}?)?"
    r"(?:torchrun |python[\d.]* +(?:-u +)?(?:-m torch\.|(?:-m )?\S{0,200}(?:ENTRY)))"
)
_SIZE = re.compile(
    r"(?i)(?:[-+]{1,2}|(?=[\w.]+=))(?:[\w.-]{0,200}[._-])?"
    r"(?:parallel[_-](?:size|degree)|[tpce]p[_-]size|gpus[_-]per[_-]node|nproc[_-]per[_-]node"
    r"|n(?:um)?[_-]?(?:gpus|nodes))(?:=|$)"
)
_SHORT_SIZE = re.compile(
    r"(?:^| )--(?:[tpe]p|world[_-]size|(?:tensor|pipeline|expert|context)[_-]parallel)"
    rf"[ =][\d{HOLE}]"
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


class Trainers:
    """What the frameworks tell the reader about their commands."""

    def __init__(
        self, take: Callable[[Command], Command | None], markers: Sequence[Markers]
    ) -> None:
        """`take` returns a command that is to be recorded."""
        self.take = take
        entry = "|".join(each.entry for each in markers)
        setting = "|".join(each.setting for each in markers)
        self._entry, self._setting = re.compile(f"(?:.*/)?(?:{entry})"), re.compile(setting)
        self._mention = re.compile(f"{entry}|{setting}")
        self._launch_line = re.compile(_LAUNCH_LINE.replace("ENTRY", entry))

    def is_entry(self, word: str) -> bool:
        return bool(self._entry.fullmatch(word))

    def may_launch(self, script: str) -> bool:
        """Whether the script's text names both a trainer and a launcher."""
        code = re.sub(r"(?m)^[ \t]*#.*", "", script)
        return bool(self._mention.search(code) and _LAUNCHER.search(code))

    def has_launcher(self, script: str) -> bool:
        """Whether a line names a distributed launcher, and is no comment or usage text."""
        return bool(_DISTRIBUTED.search(_PRINTED.sub("", script)))

    def has_launch_line(self, script: str) -> bool:
        """Whether a line looks like a launch, even in a file to write or a branch never taken."""
        return bool(self._launch_line.search(_PRINTED.sub("", script.replace("\\\n", " "))))

    def holds_launch(self, call: Invocation) -> bool:
        """Whether the command is given a trainer's settings, or a launch as text."""
        if only_reads(call):
            return False
        words = [chars(word) for word in call.words]
        if any(map(self._setting.match, words[1:])):
            return True
        entry = next((i for i, word in enumerate(words) if self.is_entry(word)), len(words))
        if any(re.match(r"--(?:lr|train-\w+)\b|\w+\.[\w.]+=", word) for word in words[entry:]):
            return True
        return self.quotes_launch(call)

    def quotes_launch(self, call: Invocation) -> bool:
        """Whether one of the command's words, or its input, is a whole launch."""
        texts = (chars(text).replace("\\\n", " ") for text in (*call.words, call.stdin or ()))
        return any(self._is_launch(each) for text in texts for each in _COMMANDS.findall(text))

    def _is_launch(self, command: str) -> bool:
        found = _PROGRAM.match(command)
        if not found or not self._mention.search(command, found.end()):
            return False
        name = found[1].rpartition("/")[2]
        runs = starts_others(name) or name == HOLE or name.endswith(SCRIPT_ENDINGS)
        return runs and not _ONLY_READS.intersection(command.split()[:3])


def only_reads(call: Invocation) -> bool:
    """Whether the command, behind any wrappers, takes its arguments as text."""
    for name in map(program_name, call.words):
        if name in _ONLY_READS or name.endswith(".py"):
            return name in _ONLY_READS
    return False


def states_sizes(call: Invocation) -> bool:
    """Whether the command is given a parallel size or a number of GPUs."""
    words = [chars(word) for word in call.words[1:]]
    # Console scripts that start torchrun themselves take their ranks from the environment.
    by_variable = "NPROC_PER_NODE" in call.env and sum(w.startswith("--") for w in words) > 4
    stated = by_variable or any(map(_SIZE.match, words)) or _SHORT_SIZE.search(" ".join(words))
    return bool(stated) and not only_reads(call)

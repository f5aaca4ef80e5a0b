"""Programs that start another: where that command begins, and who decides its ranks."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

from specgen.core.values import World
from specgen.shell.bash.words import HOLE, Source, Text, chars, hole, is_absent, place

SHELLS = ("bash", "sh", "dash", "zsh")
TORCHRUN = ("torchrun", "ft_launcher", "torch.distributed.run", "torch.distributed.launch")
PYTHON = re.compile(r"python[\d.]*")
SCRIPT_ENDINGS = (".py", ".sh", ".sbatch", ".slurm", ".sub")
REPEATERS = ("find", "parallel", "xargs")
"""They start a command once for each item of their input."""

_STARTS_RANKS = ("accelerate", "deepspeed", "pdsh", "ray", "ssh")
# How many words of its own each takes besides options, as the two in `docker run IMAGE`.
WRAPPERS = {
    **dict.fromkeys(("command", "debugpy-run", "env", "exec", "mpiexec", "mpirun", "nice"), 0),
    **dict.fromkeys(("nohup", "numactl", "sbatch", "setsid", "srun", "stdbuf", "sudo", "time"), 0),
    **dict.fromkeys(("conda", "micromamba", "nsys", "pixi", "poetry", "taskset", "timeout"), 1),
    **dict.fromkeys(("apptainer", "docker", "podman", "singularity"), 2),
    **dict.fromkeys(_STARTS_RANKS, 0),
    "uv": 1,
}
_SWITCHES = {
    *("--", "-l", "-u", "-K", "-O", "-Q", "--label", "--unbuffered", "--verbose", "--pty"),
    *("--exact", "--exclusive", "--overlap", "--overcommit", "--kill-on-bad-exit"),
    *("--container-writable", "--no-container-mount-home", "--allow-run-as-root", "--nv", "--rm"),
}
_TAKES_TWO = ("-mca", "--mca", "-gmca", "--gmca", "--prtemca", "-env", "-genv")
_NAMES_A_PROGRAM = ("--python", "--job-name", "-J", "--name", "--container-image", "--with")
_COMMAND_ENDS = (";", "+", ":::", ":::+", "::::", "::::+")
_PLACEHOLDER = r"\{\d*(?:|\.|/|//|/\.|#|%)\}"


def program_name(word: Text) -> str:
    return chars(word).rpartition("/")[2]


def is_interpreter(name: str) -> bool:
    return name in SHELLS or name in TORCHRUN or bool(PYTHON.fullmatch(name))


def starts_others(name: str) -> bool:
    return is_interpreter(name) or name in WRAPPERS or name in REPEATERS


def is_launcher(words: list[Text]) -> bool:
    """Whether a wrapper starts its command on several ranks or on a cluster."""
    name = program_name(words[0])
    if name == "ray":
        return "submit" in map(chars, words[1:3])
    if name == "accelerate":
        return "launch" in map(chars, words[1:2])
    return name in ("deepspeed", "mpiexec", "mpirun", "srun")


def split(words: list[Text]) -> tuple[list[Text], list[Text]]:
    """Split a wrapper's own words, after its name, from the command that it starts."""
    index = next((i for i in range(1, len(words)) if _starts_command(words, i)), len(words))
    return words[1:index], words[index:]


def unknown_command(words: list[Text]) -> list[Text]:
    """What a wrapper starts where `split` finds no interpreter: the first word not its own."""
    name = program_name(words[0])
    others = operands(words[1:])[WRAPPERS.get(name, 0) :]
    return words[words.index(others[0]) :] if others and name != "ray" else []


def _starts_command(words: list[Text], index: int) -> bool:
    written, name = chars(words[index]), program_name(words[index])
    if written == "-m":
        return program_name(words[0]) in ("uv", "debugpy-run", HOLE)
    if written == "exec":
        return False  # no program, but a subcommand, as in `docker exec`
    if written.startswith("-") or "=" in written or chars(words[index - 1]) in _NAMES_A_PROGRAM:
        return False
    is_text = " -" in written or starts_others(written.partition(" ")[0])
    return starts_others(name) or (name.endswith(SCRIPT_ENDINGS) and not is_text)


def own_ranks(launcher: Text) -> World:
    """Return the unknown world of a command behind a launcher whose ranks are not read."""
    if (name := program_name(launcher)) != HOLE:
        return World(None, f"specgen cannot tell how many ranks {name.replace(HOLE, '...')} starts")
    reason = next(piece.unknown for piece in reversed(launcher) if piece.text)
    return World(None, f"the launcher is unknown: {reason}")


def inner_launcher(wrapper: Text, options: list[Text], command: list[Text]) -> Text | None:
    """The word before `command` that may start ranks of its own, whatever an outer one says."""
    name = program_name(wrapper)
    if name in _STARTS_RANKS:
        return wrapper
    # An unset variable may stand for extra options, unless nothing else can start the entry.
    bare = not command or chars(command[0]).endswith(".py") or chars(command[0]) == "-m"
    words = [wrapper, *options] if name == HOLE else options
    others = operands([word for word in words if bare or not is_absent(word)])
    # After an option that may be a switch, an unknown word need not be that option's value.
    unknown = [word for word in words[-1:] if bare and program_name(word) == HOLE]
    return next(iter(others[WRAPPERS.get(name, 0) :] + unknown), None)


def operands(words: Sequence[Text]) -> list[Text]:
    """Return the words that are neither an option, nor its value, nor an assignment."""
    found, values = [], 0
    for word in words:
        written = chars(word)
        if written.startswith("-"):
            alone = written in _SWITCHES or "=" in written or re.match(rf"-\w[\d{HOLE}]", written)
            values = 2 if written in _TAKES_TWO else 0 if alone else 1
        elif values:
            values -= 1
        elif "=" not in written:
            found.append(word)
    return found


def repeated_command(words: list[Text]) -> list[Text]:
    """Return what one of the REPEATERS starts, with holes for the item that it fills in."""
    name, written = program_name(words[0]), [chars(word) for word in words]
    end = next((i for i, word in enumerate(written) if word in _COMMAND_ENDS), len(words))
    begin = next((i for i in range(1, end) if starts_others(program_name(words[i]))), end)
    pattern = _PLACEHOLDER
    for option, following in pairwise(written[1 : begin + 1]):
        if own := re.fullmatch(r"(?:-[0rt]*[IJ]|--replace=)(.*)|-i(.+)", option):
            pattern = re.escape(own[1] or own[2] or following) or pattern
    if name == "find" and written[begin - 1] not in ("-exec", "-execdir"):
        return []
    reason, command = f"{name} fills it in", words[begin:end]
    filled = [_with_holes(word, pattern, reason) for word in command]
    return filled if filled != command or not command else [*command, hole(reason, place(words[0]))]


def _with_holes(word: Text, pattern: str, reason: str) -> Text:
    source, start = Source(word), 0
    pieces: list[Text] = []
    for found in re.finditer(pattern, source.chars):
        pieces += (source.cut(start, found.start()), hole(reason, source.span(found.start())))
        start = found.end()
    if not pieces:
        return word
    return tuple(piece for text in (*pieces, source.cut(start)) for piece in text if piece.text)

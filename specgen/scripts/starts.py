"""Finds the trainer behind the wrappers of a command line."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from specgen.bash.shell import Invocation, Shell
from specgen.bash.text import HOLE, Text, after, chars, known
from specgen.diagnostics import Span
from specgen.launch import World
from specgen.scripts import launchers
from specgen.verl.defaults import ENTRIES

_WRAPPERS = {
    *("apptainer", "command", "conda", "debugpy-run", "docker", "env", "exec", "micromamba"),
    *("mpiexec", "mpirun", "nice", "nohup", "nsys", "numactl", "pixi", "poetry", "ray", "sbatch"),
    *("setsid", "singularity", "srun", "stdbuf", "sudo", "taskset", "time", "timeout", "uv"),
    *("accelerate", "deepspeed", "pdsh", "ssh"),
}
_SHELLS = ("bash", "sh", "dash", "zsh")
_TORCHRUN = ("torchrun", "ft_launcher", "torch.distributed.run", "torch.distributed.launch")
_PYTHON = re.compile(r"python[\d.]*")
_SCRIPT_ENDINGS = (".py", ".sh", ".sbatch", ".slurm", ".sub")
_NAMES_A_PROGRAM = ("--python", "--job-name", "-J", "--name", "--container-image", "--with")
_MEGATRON_FLAGS = {
    "--tensor-model-parallel-size",
    "--pipeline-model-parallel-size",
    "--expert-model-parallel-size",
    "--num-layers",
    "--num-attention-heads",
    "--max-position-embeddings",
    "--micro-batch-size",
    "--actor-num-nodes",
    "--actor-num-gpus-per-node",
}
_SUPERVISED = {"data", "model", "engine", "trainer"}
_PRETRAIN = re.compile(r"(?:.*/)?pretrain_(?:gpt|bert|t5|mamba|hybrid|vlm)\.py", re.DOTALL)
_FEWEST_WORDS = 6  # a shorter command only names a trainer, as pkill does
NO_LAUNCHER = World(None, "no torchrun, srun or mpirun in the script says how many ranks start")


class Start(NamedTuple):
    """One start of a trainer."""

    verl: bool
    entry: str
    """The module or the Python file."""
    words: tuple[Text, ...]
    env: tuple[tuple[str, Text], ...]
    world: World
    span: Span
    forwards: bool
    """The script passes on its own arguments, and was given none."""


@dataclass(frozen=True)
class Finder:
    """Hears of each command of a script, and records the Starts."""

    allocation: launchers.Options
    world: World = NO_LAUNCHER

    def __call__(self, shell: Shell, call: Invocation) -> None:
        finder: Finder | None = self
        while finder and call.words:
            shell.run.budget.spend(1 + len(call.words) // 20)
            finder, call = finder._unwrap(shell, call)

    def _unwrap(self, shell: Shell, call: Invocation) -> tuple[Finder | None, Invocation]:
        """Take off one wrapper, or deal with the command that is left."""
        first, rest = call.words[0], call.words[1:]
        name = _name(first)
        if name in _TORCHRUN:
            world, is_module, words = launchers.torchrun(rest, call.env, call.span)
            if words and not is_module and _is_program(_name(words[0])):
                return replace(self, world=world), call._replace(words=words)
            _record(shell, call._replace(words=words), world)
        elif _PYTHON.fullmatch(name):
            words = _after_python(rest)
            if words and chars(words[0]) in _TORCHRUN:
                return self, call._replace(words=words)
            _record(shell, call._replace(words=words), self.world)
        elif name.endswith(".py"):
            _record(shell, call, self.world)
        elif name in _SHELLS:
            self._shell(shell, call)
        elif name.endswith(_SCRIPT_ENDINGS):
            self._script(shell, call)
        elif name in _WRAPPERS or name == HOLE:
            return self._wrapper(shell, call, name)
        elif len(rest) >= _FEWEST_WORDS and (inner := _python_command(rest)):
            # A site's own launcher. How many ranks it starts is unknown.
            return replace(self, world=NO_LAUNCHER), call._replace(words=inner)
        return None, call

    def _wrapper(
        self, shell: Shell, call: Invocation, name: str
    ) -> tuple[Finder | None, Invocation]:
        words = call.words
        index = next((i for i in range(1, len(words)) if _starts_command(words, i)), len(words))
        options, command = words[1:index], words[index:]
        if name in ("ssh", "pdsh") and " " in chars(words[-1]):
            shell.child(words[-1], call._replace(words=[], env={}), self)
            return None, call
        if name == HOLE and not command:
            _record(shell, call, self.world)
        if command and chars(command[0]) == "-m":
            command = [known("python", call.span), *command]
        env = dict(call.env)
        for word in options if name in ("env", "sudo") else ():
            if (variable := chars(word).partition("=")[0]).isidentifier() and "=" in chars(word):
                env[variable] = after(word, len(variable) + 1)
        finder, call = self, call._replace(words=command, env=env)
        if name == "sbatch":
            self._script(shell, call, launchers.slurm_options(options))
            return None, call
        if name == "srun":
            own = launchers.slurm_options(options)
            env |= launchers.slurm_variables({**self.allocation, **own} if own else {})
            finder = replace(self, world=launchers.srun_world(self.allocation, own, call.span))
        elif name in ("mpirun", "mpiexec"):
            for flag, value in pairwise(options):
                if chars(flag) in ("-n", "-np", "--np"):
                    finder = replace(self, world=launchers.task_world(f"{name} -np", value))
        return finder, call

    def _shell(self, shell: Shell, call: Invocation) -> None:
        words, inline = call.words[1:], False
        while words and (option := chars(words[0])).startswith(("-", "+")):
            short = not option.startswith("--")
            inline = inline or (short and "c" in option)
            words = words[2 if short and option.endswith("o") else 1 :]
        if inline and words:
            shell.child(words[0], call._replace(words=words[1:]), self)
        elif words:
            self._script(shell, call._replace(words=words))
        elif call.stdin:
            shell.child(call.stdin, call._replace(words=[]), self)

    def _script(
        self, shell: Shell, call: Invocation, sbatch: launchers.Options | None = None
    ) -> None:
        path = shell.locate(call.words[0]) if call.words else None
        code = shell.files.read(path) if path else None if call.words else call.stdin
        if code is None or path in shell.ancestors:
            return
        finder = self
        if sbatch is not None:
            finder = Finder({**launchers.header(code), **sbatch})
            call = call._replace(env={**call.env, **launchers.slurm_variables(finder.allocation)})
        shell.child(code, call, finder, path)


def is_pretraining(entry: str) -> bool:
    """Whether the entry is one of Megatron-LM's own, whose arguments are all known."""
    return bool(_PRETRAIN.fullmatch(entry))


def _name(word: Text) -> str:
    return chars(word).rpartition("/")[2]


def _is_program(name: str) -> bool:
    return name in _SHELLS or name in _TORCHRUN or bool(_PYTHON.fullmatch(name))


def _python_command(words: list[Text]) -> list[Text]:
    names = enumerate(map(_name, words[: -_FEWEST_WORDS + 1]))
    return next((words[i:] for i, n in names if n in _TORCHRUN or _PYTHON.fullmatch(n)), [])


def _starts_command(words: list[Text], index: int) -> bool:
    written, name = chars(words[index]), _name(words[index])
    if written == "-m":
        return _name(words[0]) in ("uv", "debugpy-run", HOLE)
    if written.startswith("-") or "=" in written or chars(words[index - 1]) in _NAMES_A_PROGRAM:
        return False
    return _is_program(name) or name in _WRAPPERS or name.endswith(_SCRIPT_ENDINGS)


def _after_python(words: list[Text]) -> list[Text]:
    """The module or file, and its arguments."""
    index = 0
    while index < len(words) and (option := chars(words[index])).startswith("-"):
        if option in ("-c", "-"):
            return []
        if option.startswith("-m") and len(option) > 2:
            return [after(words[index], 2), *words[index + 1 :]]
        if re.fullmatch("-[a-zA-Z]*m", option):
            return words[index + 1 :]
        index += 2 if option in ("-W", "-X") else 1
    return words[index:]


def _record(shell: Shell, call: Invocation, world: World) -> None:
    if not call.words:
        return
    if call.words[1:] and chars(call.words[1]) in ENTRIES:
        call = call._replace(
            words=call.words[1:]
        )  # a module that registers a plug-in, then runs verl
    entry, words = chars(call.words[0]), tuple(call.words[1:])
    written = [chars(word) for word in words]
    dotted = "." + entry.removesuffix(".py").replace("/", ".")
    module = next((name for name in ENTRIES if dotted.endswith("." + name)), None)
    other = dotted.startswith((".recipe.", ".verl")) or HOLE in entry
    if (
        not module
        and other
        and any(word.startswith("actor_rollout_ref.actor.") for word in written)
    ):
        module = dotted[1:].replace(HOLE, "?")
    elif not module and HOLE in entry and {w.partition(".")[0] for w in written} >= _SUPERVISED:
        module = "verl.trainer.sft_trainer"
    flags = _MEGATRON_FLAGS.intersection(word.partition("=")[0] for word in written)
    parallel = any(flag.endswith(("-parallel-size", "-nodes", "-per-node")) for flag in flags)
    if module or is_pretraining(entry) or (parallel and len(flags) > 1) or len(flags) > 2:
        env = () if module else tuple(call.env.items())
        if world is NO_LAUNCHER and (size := call.env.get("WORLD_SIZE")):
            world = launchers.task_world("WORLD_SIZE", size)
        start = Start(
            bool(module), module or entry, words, env, world, call.span, shell.run.forwards
        )
        shell.run.found.append(start)

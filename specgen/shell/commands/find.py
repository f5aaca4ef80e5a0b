"""Finds the trainer behind the wrappers of a command line."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, takewhile

from specgen.core.values import World
from specgen.files.reads import ENTRY
from specgen.shell.bash.continuation import ARGUMENT
from specgen.shell.bash.interpreter import Invocation, Shell
from specgen.shell.bash.words import HOLE, Text, after, chars, known
from specgen.shell.commands import world_size, wrappers
from specgen.shell.commands.command import NO_FRAMEWORK, Command
from specgen.shell.commands.environment import handed_on, slurm_export
from specgen.shell.commands.heuristics import Trainers, only_reads, states_sizes
from specgen.shell.commands.launchers import LAUNCHER_MODULES, read_launcher
from specgen.shell.commands.world_size import NO_LAUNCHER
from specgen.shell.commands.wrappers import PYTHON, SHELLS, TORCHRUN, own_ranks, program_name

_NO_TRAINERS = {
    *("salloc", "scontrol", "sinfo", "hostname", "nvidia-smi", "pip", "venv", "sleep", "true"),
    *("chmod", "cp", "ln", "ls", "mkdir", "mv", "rm", "rsync", "tar", "touch"),
}
"""They allocate nodes or prepare them."""
_FEWEST_WORDS = 6  # a shorter command only names a trainer, as pkill does


@dataclass(frozen=True)
class Finder:
    """Hears of each command of a script, and records those that start a trainer."""

    trainers: Trainers
    allocation: world_size.Options
    world: World = NO_LAUNCHER
    remote: bool = False
    launcher: str = ""
    """The distributed launcher that the command runs under."""
    rank_flag: Text = ()
    submitted: bool = False
    """Whether a program that may add arguments starts the command."""

    def __call__(self, shell: Shell, call: Invocation) -> None:
        finder: Finder | None = self
        if shell.run.remarks.breaks and ARGUMENT.match(chars(call.words[0])):
            return  # the rest of a command that was cut off
        words, found = tuple(call.words), len(shell.run.found)
        while finder and call.words:
            shell.run.budget.spend(1 + len(call.words) // 20)
            finder, call = finder._unwrap(shell, call)
        if len(shell.run.found) > found:
            shell.run.remarks.launch_lines[words] = None

    def _unwrap(self, shell: Shell, call: Invocation) -> tuple[Finder | None, Invocation]:
        """Take off one wrapper, or deal with the command that is left."""
        first, rest = call.words[0], call.words[1:]
        name = program_name(first)
        if name in TORCHRUN:
            world, is_module, words = world_size.torchrun(rest, call.env, call.span)
            finder = replace(self, world=world, launcher="torchrun")
            if words and not is_module and wrappers.is_interpreter(program_name(words[0])):
                return finder, call._replace(words=words)
            finder._start(shell, call._replace(words=words), world)
        elif launched := read_launcher(name, rest, partial(_file_text, shell)):
            finder = replace(self, world=launched.world, launcher=launched.name)
            finder = replace(finder, rank_flag=launched.rank_flag)
            finder._python(shell, call._replace(words=launched.words))
        elif PYTHON.fullmatch(name):
            words = _after_python(rest)
            if any(re.match("-[a-zA-Z]*O", chars(each)) for each in rest[: -len(words)]):
                call = call._replace(env={**call.env, "PYTHONOPTIMIZE": known("1", call.span)})
            if words and chars(words[0]) in (*TORCHRUN, *LAUNCHER_MODULES):
                return self, call._replace(words=words)
            self._python(shell, call._replace(words=words))
        elif name.endswith(".py"):
            self._python(shell, call)
        elif name in SHELLS:
            self._shell(shell, call)
        elif name.endswith(wrappers.SCRIPT_ENDINGS):
            self._script(shell, call)
        elif name in wrappers.WRAPPERS or name == HOLE:
            return self._wrapper(shell, call, name)
        elif name in wrappers.REPEATERS and (inner := wrappers.repeated_command(call.words)):
            if not only_reads(call):
                return replace(self, world=own_ranks(first)), call._replace(words=inner)
        else:
            self._unknown_program(shell, call)
        return None, call

    def _python(self, shell: Shell, call: Invocation) -> None:
        """Follow a module or file. One that is given another to run is a launcher itself."""
        rest = call.words[1:]
        launches = any(chars(word).endswith(".py") for word in wrappers.operands(rest)) or any(
            word.endswith(".py") and self.trainers.is_entry(word) for word in map(chars, rest)
        )
        world = own_ranks(call.words[0]) if launches else self.world
        if not call.words or self._submitted(shell, call):
            return
        found = len(shell.run.found)
        self._start(shell, call, world)
        taken = (each for each in shell.run.found[found:] if isinstance(each, Command))
        is_known = any(each.framework != NO_FRAMEWORK for each in taken)
        if not is_known and self.trainers.quotes_launch(call):
            self._pass_over(shell, call)

    def _submitted(self, shell: Shell, call: Invocation) -> bool:
        """Follow the launch behind the `--` of a program that submits it. Say if there is one."""
        texts = [chars(word) for word in call.words]
        inner = _python_command(call.words[texts.index("--") :]) if "--" in texts else []
        inner = list(takewhile(lambda word: chars(word) not in ("&&", "||", ";", "|"), inner))
        found = len(shell.run.found)
        if inner:
            finder = replace(self, world=own_ranks(call.words[0]), remote=True, submitted=True)
            name, own = program_name(call.words[0]), call.words[1 : texts.index("--")]
            finder(shell, handed_on(name, own, call)._replace(words=inner))
        return len(shell.run.found) > found

    def _unknown_program(self, shell: Shell, call: Invocation) -> None:
        """Look for a launch behind an unreadable program, such as a site's own launcher."""
        first, rest = call.words[0], call.words[1:]
        if (inner := _python_command(rest)) and not only_reads(call):
            found = len(shell.run.found)
            call = handed_on(program_name(first), rest[: -len(inner)], call)
            replace(self, world=own_ranks(first))(shell, call._replace(words=inner))
            if len(shell.run.found) > found:
                return
        self._program(shell, call, [] if inner else call.words)

    def _program(
        self, shell: Shell, call: Invocation, words: list[Text], launcher: str = ""
    ) -> None:
        """Record a program. `words` are the call from it on, and `launcher` starts it directly."""
        own = call._replace(words=words)
        if words and self._record(shell, own, own_ranks(words[0]), python=False):
            return
        if not self._pass_over(shell, call) and words:
            _note_unknown(shell, own, launcher)

    def _wrapper(
        self, shell: Shell, call: Invocation, name: str
    ) -> tuple[Finder | None, Invocation]:
        words = call.words
        options, command = wrappers.split(words)
        remote = name in ("ssh", "pdsh") and " " in chars(words[-1])
        if remote and len(command) < _FEWEST_WORDS and not only_reads(call):
            call = handed_on(name, words[1:-1], call)
            finder = replace(self, world=own_ranks(words[0]), remote=True)
            shell.child(words[-1], call._replace(words=[]), finder)
            return None, call
        if name == "ray" and options and chars(options[0]) == "start":
            shell.run.remarks.ray_starts[tuple(options)] = None
        if name == "sbatch":
            self._submit(shell, handed_on(name, options, call), options, command)
            return None, call
        launcher = wrappers.inner_launcher(words[0], options, command)
        under = name if wrappers.is_launcher(words) else ""
        if not command:
            if name != HOLE or not self._record(shell, call, own_ranks(words[0])):
                self._program(shell, call, wrappers.unknown_command(words), under)
            return None, call
        if chars(command[0]) == "-m":
            command = [known("python", call.span), *command]
        world, call = self.world, handed_on(name, options, call)._replace(words=command)
        if name == "srun":
            own = world_size.slurm_options(options)
            call = slurm_export(own.get("export"), call)
            step = world_size.slurm_variables({**self.allocation, **own} if own else {})
            call = call._replace(env={**call.env, **step})
            world = world_size.srun_world(self.allocation, own, call.span)
        elif name in ("mpirun", "mpiexec"):
            world = own_ranks(words[0])
            for flag, value in pairwise(options):
                if chars(flag) in ("-n", "-np", "--np"):
                    world = world_size.task_world(f"{name} -np", value)
        remote = self.remote or name in ("ray", "ssh", "pdsh")
        world = own_ranks(launcher) if launcher else world
        return replace(self, world=world, remote=remote, launcher=under or self.launcher), call

    def _submit(
        self, shell: Shell, call: Invocation, options: list[Text], command: list[Text]
    ) -> None:
        allocation = world_size.slurm_options(call.words[1:])
        # ray.sub starts a Ray cluster, and runs $COMMAND on its head node.
        on_ray = bool(command) and program_name(command[0]) == "ray.sub"
        if wrapped := allocation.get("wrap") or (call.env.get("COMMAND") if on_ray else None):
            shell.child(
                wrapped,
                _in_job(allocation, call._replace(words=[])),
                Finder(self.trainers, allocation),
            )
        elif command or call.stdin:
            self._script(shell, call._replace(words=command), world_size.slurm_options(options))
        else:
            self._pass_over(shell, call)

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
        self, shell: Shell, call: Invocation, sbatch: world_size.Options | None = None
    ) -> None:
        path = shell.locate(call.words[0], ENTRY) if call.words else None
        code = shell.files.read(path) if path else None if call.words else call.stdin
        if code is None:
            self._unknown_program(shell, call)
        elif path not in shell.ancestors:
            finder = self
            if sbatch is not None:
                finder = Finder(self.trainers, {**world_size.header(code), **sbatch})
                call = _in_job(finder.allocation, call)
            shell.child(code, call, finder, path)

    def _start(self, shell: Shell, call: Invocation, world: World) -> bool:
        """Whether a Python file or module is a known trainer."""
        recorded = self._record(shell, call, world)
        if call.words and not recorded:
            _note_unknown(shell, call, self.launcher)
        return recorded

    def _record(self, shell: Shell, call: Invocation, world: World, *, python: bool = True) -> bool:
        if not call.words:
            return False
        if world is NO_LAUNCHER and (size := call.env.get("WORLD_SIZE")):
            world = world_size.task_world("WORLD_SIZE", size)
        entry, line, env = chars(call.words[0]), tuple(call.words[1:]), tuple(call.env.items())
        if entry.endswith(".py"):
            shell.locate(call.words[0], ENTRY)
        forwards = shell.run.forwards or self.submitted
        command = Command(entry, line, env, world, call.span, python, forwards)
        command = command._replace(remote=self.remote, may_fail=shell.run.may_fail)
        command = command._replace(launcher=self.launcher, rank_flag=self.rank_flag)
        if HOLE in entry:
            command = command._replace(entry_word=call.words[0])
        if taken := self.trainers.take(command):
            shell.run.found.append(taken)
        return taken is not None

    def _pass_over(self, shell: Shell, call: Invocation) -> bool:
        """Whether the command holds a launch that cannot be followed."""
        holds = self.trainers.holds_launch(call)
        if holds:
            where, name = _place(shell, call), _shown(call)
            reason = f"{where} hands a launch to {name}, which specgen cannot follow"
            shell.run.remarks.passed_over[reason] = None
        return holds


def _file_text(shell: Shell, name: Text) -> Text | None:
    path = shell.locate(name, "launcher config")
    return shell.files.read(path) if path else None


def _in_job(allocation: world_size.Options, call: Invocation) -> Invocation:
    call = slurm_export(allocation.get("export"), call)
    return call._replace(env={**call.env, **world_size.slurm_variables(allocation)})


def _shown(call: Invocation) -> str:
    return program_name(call.words[0]).replace(HOLE, "...")[:60]


def _place(shell: Shell, call: Invocation) -> str:
    own = call.span.path == shell.files.shown(shell.files.script)
    return f"line {call.span.line}" if own else f"{call.span.path}:{call.span.line}"


def _note_unknown(shell: Shell, call: Invocation, launcher: str) -> None:
    """Remember a command that no framework knows, if it is given sizes or runs under a launcher."""
    if program_name(call.words[0]) in _NO_TRAINERS:
        return
    if states_sizes(call):
        what = f"gives sizes to {_shown(call)}"
    elif launcher and not only_reads(call):
        what = f"has {launcher} start {_shown(call)}"
    else:
        return
    reason = f"{_place(shell, call)} {what}, which specgen does not know"
    shell.run.remarks.unknown_trainers[reason] = None


def _python_command(words: list[Text]) -> list[Text]:
    names = enumerate(map(program_name, words[: -_FEWEST_WORDS + 1]))
    launchers = (*TORCHRUN, "accelerate", "deepspeed", "uv")
    return next((words[i:] for i, n in names if n in launchers or PYTHON.fullmatch(n)), [])


def _after_python(words: list[Text]) -> list[Text]:
    """Return the module or file, and its arguments."""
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

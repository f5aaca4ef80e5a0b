"""A launch that no framework claims. Its own source says what it accepts."""

from __future__ import annotations

from contextlib import suppress

from specgen.core.diagnostics import Finding, SpecgenError, Unchecked
from specgen.frameworks.aspects import ALL_RULES, Aspect
from specgen.frameworks.framework import Context, Launch, Role
from specgen.frameworks.needs import Demand
from specgen.frameworks.program.entry import EntryFile, find_entry
from specgen.shell.bash.words import chars
from specgen.shell.commands.command import NO_FRAMEWORK, Command

_TOOLS = (
    *("pip", "pytest", "unittest", "venv", "build", "coverage", "ruff", "black", "mypy", "uv"),
    *("sphinx", "mkdocs", "pre_commit", "twine", "setup.py", "specgen"),
)


def own_program(command: Command, context: Context) -> Command | None:
    """Take a Python command whose source is at hand, if it has arguments or several ranks."""
    if not command.python or command.entry.rpartition("/")[2] in _TOOLS:
        return None
    has_settings = any(word[:1] == "-" or "=" in word for word in map(chars, command.line))
    if not (has_settings or command.world.size) or isinstance(find_entry(command, context), str):
        return None
    return command._replace(framework=NO_FRAMEWORK)


def check_own_parser(launch: Launch) -> list[Finding]:
    """Check a program that has flags like Megatron's, but whose source does not name Megatron."""
    command, context = launch.command, launch.context
    if command.strict or not (command.entry and command.python):
        return []
    entry = find_entry(command, context)
    if isinstance(entry, str):
        return []
    with suppress(SpecgenError):
        if "megatron" not in context.project.read_text(entry.path).lower():
            return _check(launch, entry)
    return []


def _check(launch: Launch, entry: EntryFile) -> list[Finding]:
    from specgen.frameworks.program.remembered import check_program

    command, context = launch.command, launch.context
    world = context.caller.completed(command.world)
    return check_program(command, context, entry, launch.coverage, world)


class ProgramLaunch(Launch):
    def check(self) -> list[Finding]:
        command = self.command
        reason = "specgen cannot tell which Python program gets these arguments"
        entry = find_entry(command, self.context) if command.entry and command.python else reason
        if not isinstance(entry, str):
            found = _check(self, entry)
            self.skip_sizes()
            return found
        self.coverage.skip(Aspect.FLAGS, entry)
        if command.framework == NO_FRAMEWORK or command.config is None:
            return []
        reason = "these are not the arguments of a trainer that specgen knows"
        return [Unchecked(ALL_RULES, command.span.path, reason)]

    def skip_sizes(self) -> None:
        for aspect in (Aspect.MODEL, Aspect.LAYOUT, Aspect.MEMORY):
            self.coverage.skip(aspect, "specgen has no rules for this trainer's sizes")

    def demand(self) -> Demand:
        """A rank may take several GPUs."""
        return super().demand()._replace(certain=False)

    def roles(self) -> list[Role]:
        return []

    def is_about_layout(self, rule: str) -> bool:
        """Say no, as specgen cannot tell which refusals other sizes would fix."""
        return False

"""One trainer process that is started, before any framework has read it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from specgen.core.diagnostics import Span
from specgen.core.values import Setting, World
from specgen.shell.bash.words import Text, hole, known

if TYPE_CHECKING:
    from specgen.shell.bash.sources import ShellFiles

NO_FRAMEWORK = "other"
"""The FRAMEWORK of a config, or of a command, that no framework's rules apply to."""


class Markers(NamedTuple):
    """Regular expressions that tell a framework's launch by the look of a text."""

    entry: str
    """The whole name of an entry script or module."""
    setting: str = "(?!)"
    """The beginning of an argument that only such a launch has."""
    file: str = "(?!)"
    """The beginning of a YAML text that states a whole launch. See `Command.is_file`."""


class FromConfig(NamedTuple):
    """What a model config, and the job that runs it, add to a command."""

    args: Mapping[str, Setting]
    """By flag as written, in command-line order."""
    env: Mapping[str, Setting] = {}
    position: int = 0
    """How many of the script's own words come before `args`."""
    mode: str = "pretraining"
    platform: str | None = None
    label: str = ""
    """Tells the commands of one config apart."""
    open_args: str = ""
    """Why the trainer may get more arguments. Empty when it gets no more."""
    open_env: str = ""
    """Why the trainer may get more variables. Empty when it gets no more."""
    model_elsewhere: str = ""
    """Why `args` state only the layout, and not the model. Empty when they state both."""
    others: Callable[[], Iterable[Command]] = tuple
    """The commands of the other jobs that run this config, which a repair must not break."""


class FromScript(NamedTuple):
    """The shell text that a command was found in."""

    files: ShellFiles
    complete: bool
    """All of it was followed, sourced files included."""


class Command(NamedTuple):
    entry: str
    """The Python file, module or program. Empty where only a config is known."""
    line: tuple[Text, ...]
    """The arguments that the script writes. `words` has a config's too."""
    env: tuple[tuple[str, Text], ...]
    """The variables that the script exports."""
    world: World
    span: Span
    python: bool = True
    """False for any other program, which may change the arguments before a trainer gets them."""
    forwards: bool = False
    """The script passes on its own arguments, and was given none."""
    framework: str = ""
    """The framework that claimed it, or that its config names."""
    strict: bool = False
    """The framework's own parser reads the arguments first, so a word too many is refused."""
    remote: bool = False
    """Ray or ssh starts it, so a second shell reads its words, maybe on another machine."""
    is_file: bool = False
    """`entry` is no program, but a file that states a whole launch in its framework's own form."""
    recipe: str = ""
    """The name of the function that states it, where such a file is Python."""
    branch: str = ""
    """The conditions under which the script starts it. Empty where all branches agree."""
    script: FromScript | None = None
    config: FromConfig | None = None
    platform: str | None = None
    """Of the job that starts it, where there is no `config` to say so."""
    may_fail: bool = False
    """The script starts it under `!`, as a test does that expects the trainer to refuse it."""
    launcher: str = ""
    """The distributed launcher that the script starts it with, such as torchrun."""
    rank_flag: Text = ()
    """The word that this launcher puts before the arguments, to give the rank."""
    entry_word: Text = ()
    """`entry` with the reason for each hole in it. Empty if it has none."""

    @property
    def words(self) -> tuple[Text, ...]:
        """All the arguments, as the trainer gets them."""
        if self.config is None:
            return self.line
        position = self.config.position
        return (*self.line[:position], *_words(self.config.args), *self.line[position:])


def _words(args: Mapping[str, Setting]) -> Iterator[Text]:
    """Yield a config's arguments as words. A key without dashes is passed as `key=value`."""
    for flag, (words, span, unknown, *_) in args.items():
        if flag.startswith("-"):
            yield known(flag, span)
            yield from [hole(unknown, span)] if unknown else (known(word, span) for word in words)
        else:
            value = hole(unknown, span) if unknown else known(" ".join(words) or "true", span)
            yield (*known(f"{flag}=", span), *value)

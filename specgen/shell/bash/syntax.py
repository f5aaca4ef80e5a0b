"""The tree that the parser builds."""

from __future__ import annotations

from typing import NamedTuple

from specgen.core.diagnostics import Span
from specgen.shell.bash.continuation import Cause
from specgen.shell.bash.words import Text, chars


class Literal(NamedTuple):
    text: Text
    quoted: bool


class Quoted(NamedTuple):
    parts: Parts
    span: Span


class Parameter(NamedTuple):
    name: str
    span: Span
    prefix: str = ""
    """`#` for a length, `!` for indirection or an array's keys."""
    subscript: Parts | None = None
    operator: str = ""
    operands: tuple[Parts, ...] = ()


class Arithmetic(NamedTuple):
    """`$((...))` in a word, or `((...))` as a command."""

    parts: Parts
    span: Span


class Substitution(NamedTuple):
    body: Block
    source: str
    span: Span


Part = Literal | Quoted | Parameter | Arithmetic | Substitution
Parts = tuple[Part, ...]


class Assignment(NamedTuple):
    name: str
    subscript: Parts | None
    append: bool
    value: Parts
    elements: tuple[Parts | Assignment, ...] | None
    """The words of `name=(...)`, where `[key]=value` is an Assignment without a name."""
    span: Span


class Redirects(NamedTuple):
    silenced: bool = False
    """Standard output goes elsewhere."""
    stdin: list[Parts] | None = None
    """A here-document or here-string. A list, as the text follows the command's line."""


class NextLine(NamedTuple):
    """The start of the line after a command, where that could be one more argument."""

    word: Parts
    span: Span
    cause: Cause
    """Why it is not one."""
    cause_span: Span


class Simple(NamedTuple):
    assignments: tuple[Assignment, ...]
    words: tuple[Parts | Assignment, ...]
    redirects: Redirects
    span: Span
    next_line: NextLine | None = None


class Test(NamedTuple):
    """`[[ ... ]]`. Its operators are words too."""

    words: tuple[Parts, ...]
    span: Span


class Pipeline(NamedTuple):
    commands: tuple[Command, ...]
    negated: bool
    source: str


class Chain(NamedTuple):
    """Pipelines, each with the `&&` or `||` before it."""

    links: tuple[tuple[str, Pipeline], ...]
    span: Span


Block = tuple[Chain, ...]


class CommandGroup(NamedTuple):
    body: Block
    subshell: bool


class If(NamedTuple):
    arms: tuple[tuple[Block, Block], ...]
    otherwise: Block


class CaseArm(NamedTuple):
    patterns: tuple[Parts, ...]
    body: Block
    ending: str


class CaseCommand(NamedTuple):
    subject: Parts
    source: str
    arms: tuple[CaseArm, ...]
    span: Span


class For(NamedTuple):
    name: str
    words: tuple[Parts, ...]
    body: Block
    span: Span


class While(NamedTuple):
    """Also `until`, and `for ((...))` with its last expression as `step`."""

    condition: Block
    until: bool
    body: Block
    step: Block
    span: Span


class FunctionDefinition(NamedTuple):
    name: str
    body: Command


class Redirected(NamedTuple):
    command: Command
    redirects: Redirects
    span: Span


Command = (
    Simple
    | Test
    | Arithmetic
    | CommandGroup
    | If
    | CaseCommand
    | For
    | While
    | FunctionDefinition
    | Redirected
)


def bare(word: Parts) -> str | None:
    """Return the text of a word that has no quotes and no expansions."""
    if len(word) == 1 and isinstance(part := word[0], Literal) and not part.quoted:
        return chars(part.text)
    return None


def only_exits(block: Block) -> bool:
    """Whether the block prints a message and then ends the shell."""
    names = [
        bare(first) if not isinstance(first, Assignment) else None
        for chain in block
        for _, pipeline in chain.links
        for command in pipeline.commands
        for first in (command.words[:1] if isinstance(command, Simple) else [()])
    ]
    plain = bool(block) and len(block[-1].links) == len(block[-1].links[0][1].commands) == 1
    return plain and names[-1:] == ["exit"] and {*names[:-1]} <= {"echo", "printf", "tail", "cat"}

"""Commands that end before their author meant them to."""

from __future__ import annotations

from collections.abc import Sequence

from specgen.core.diagnostics import Diagnostic, Note, Span
from specgen.core.registry import define
from specgen.shell.bash.continuation import ESCAPED_BLANK, Break
from specgen.shell.bash.sources import ShellFiles
from specgen.shell.bash.words import Text, chars, place
from specgen.shell.commands.command import Command

BROKEN = define(
    "broken-continuation",
    "error",
    """A command that spans several lines ends early, or is given its own backslash.

Bash continues a line only if a backslash is its last character. Without one, or at a comment or an
empty line, the job starts without its remaining arguments, and these then fail as a command:

    torchrun pretrain_gpt.py --tensor-model-parallel-size 2
        --pipeline-model-parallel-size 4

End each line but the last with a backslash. An array needs none, and may hold comments.""",
    subject="Launch scripts",
)

_CAUSES = {
    "backslash": ("the line has no backslash", "end the line with a backslash"),
    "blank": ("a blank follows the backslash", "make the backslash the last thing on its line"),
    "comment": ("a comment ends the command", "move the comment, or put the arguments in an array"),
    "empty line": ("an empty line ends the command", "remove the empty line"),
}


def report_break(found: Break) -> Diagnostic:
    cause, hint = _CAUSES[found.cause]
    message = f"{cause}, so bash runs {found.argument} as a command, not as an argument"
    return BROKEN.at(
        found.span, message, Note("a new command starts here", found.argument_span), hint=hint
    )


def without_strays(
    command: Command, files: ShellFiles, breaks: Sequence[Break]
) -> tuple[Command, list[Diagnostic]]:
    """Take out the arguments that are what is left of a backslash that continues nothing."""
    broken = {found.span for found in breaks}
    words, found = [], []
    stray = None
    for word in command.line:
        span = place(word)
        if stray and span[:2] == stray[:2] and span.column > stray.column:
            continue  # the words of a comment after it
        stray = _stray(word, files)
        if stray and command.strict and stray not in broken:
            found.append(_report_stray(stray, chars(word), files))
        elif stray not in broken:
            words.append(word)
            stray = None
    return command._replace(line=tuple(words)), found


def _stray(word: Text, files: ShellFiles) -> Span | None:
    """The place of the backslash, if `word` is nothing but one or the blank that it escapes."""
    written, span = chars(word), place(word)
    if written == "\\" and files.line(span)[span.column - 1 :].strip() == "\\":
        return span
    if written[:1].isspace() and ESCAPED_BLANK.match(files.line(span), span.column - 2):
        return span._replace(column=span.column - 1)
    return None


def _report_stray(span: Span, written: str, files: ShellFiles) -> Diagnostic:
    if files.line(span).endswith("\\") and written == "\\":
        cause, hint = "the backslash is quoted", "remove it, as quoted text may span lines"
    else:
        cause, hint = _CAUSES["blank"]
    argument = "it" if written == "\\" else "the blank"
    return BROKEN.at(span, f"{cause}, so the trainer gets {argument} as an argument", hint=hint)

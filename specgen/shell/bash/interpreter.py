"""Follows simple commands: builtins, functions, sourced files and child shells."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from specgen.core.diagnostics import Note, Span
from specgen.shell.bash import coreutils, syntax, variables
from specgen.shell.bash.conditions import classic_test
from specgen.shell.bash.continuation import ARGUMENT, Break
from specgen.shell.bash.flow import UNKNOWN_OUTPUT, Flow, Jump
from specgen.shell.bash.parser import DECLARATIONS
from specgen.shell.bash.scanner import BashSyntaxError
from specgen.shell.bash.sources import ShellFiles
from specgen.shell.bash.state import WORKING_FOLDER, Pass, Scope, Status, Undecided, Variable
from specgen.shell.bash.syntax import Assignment
from specgen.shell.bash.words import HOLE, Text, chars, hole, joined, known, why_unknown

# These prepare a machine or a Python environment, and are not expected to hold a job's settings.
_SETUP_FILE = re.compile(
    r"(?:^|/)(?:activate|\.?(?:bashrc|bash_profile|profile)|conda\.sh|set_?env\.(?:sh|bash)"
    r"|setvars\.sh|\.cargo/env)$|^/etc/"
)
_NOT_REDIRECTED = syntax.Redirects()
_JUMPS = ("exit", "return", "break", "continue")
_SUCCEEDING = (":", "true", "mkdir", "trap", "ulimit", "umask", "shopt", "wait", "sleep", "popd")


class Invocation(NamedTuple):
    """A program that the script would start."""

    words: list[Text]
    env: Mapping[str, Text]
    stdin: Text | None
    span: Span
    unseen: str = ""
    """How a variable that `env` lacks may be set all the same, as in "by --env-file"."""


Visitor = Callable[["Shell", Invocation], None]


class Shell(Flow):
    """One bash process. `visit` hears of every command that is not bash's own."""

    def __init__(self, run: Pass, files: ShellFiles, visit: Visitor, script: str) -> None:
        super().__init__(Scope(run, {}, []))
        self.files, self._visit = files, visit
        self.ancestors: tuple[str, ...] = (script,)
        """This script and those that started it. One that restarts itself is not followed again."""
        self._shadowed: dict[str, Variable | None] | None = None
        span = Span(files.shown(script))
        self.scope.variables["PWD"] = Variable({0: hole(WORKING_FOLDER, span)}, exported=True)
        self.scope.assign("0", known(script, span))
        self.scope.assign("BASH_SOURCE", known(script, span))

    def locate(self, path: Text, role: str) -> str | None:
        return self.files.locate(path, self.scope.scalar("PWD"), role)

    def child(
        self, code: Text, call: Invocation, visit: Visitor, script: str | None = None
    ) -> None:
        """Follow `code` in a new bash. The call's words are `$0`, `$1` and so on."""
        shell = Shell(self.run, self.files, visit, script or self.files.script)
        shell.scope.variables |= {name: Variable({0: v}, True) for name, v in call.env.items()}
        shell.ancestors += self.ancestors
        shell.scope.arguments, shell.scope.unseen = call.words[1:], call.unseen
        with self.subshell():
            shell.evaluate(code, call.span)

    def evaluate(self, code: Text, span: Span) -> Status:
        try:
            block = self.files.parse(code)
        except BashSyntaxError as error:
            return self._skip(
                f"line {span.line} runs text that is not bash ({error.message})", span
            )
        return self.block(block)

    def _skip(self, reason: str, span: Span) -> Status:
        self.run.unread.append(Note(reason, span))
        return Undecided(span)

    def simple(self, node: syntax.Simple) -> Status:
        first = node.words[0] if node.words else ()
        name = None if isinstance(first, Assignment) else syntax.bare(first)
        if name in DECLARATIONS:
            variables.declare(self.expander, name or "", node.words[1:], self._shadowed)
            return True
        words: list[Text] = []
        for word in node.words:
            if not isinstance(word, Assignment):
                words += self.expander.words(word)
        if not words:
            self.status = True
            for assignment in node.assignments:
                variables.assign(self.expander, assignment)
            return self.status
        if node.next_line and self._is_cut_off(node.next_line, chars(words[0])):
            line = node.next_line.cause_span.line
            words.append(hole(f"the command is cut off at line {line}", node.span))
        if not node.assignments and node.redirects == _NOT_REDIRECTED:
            return self._dispatch(words, node.span)
        with self.redirected(node.redirects, node.span), self._prefixed(node.assignments):
            return self._dispatch(words, node.span)

    def _is_cut_off(self, following: syntax.NextLine, name: str) -> bool:
        """Whether the next line starts with an argument, which bash will take for a command."""
        breaks = self.run.remarks.breaks
        assigns = name in self.functions or name in ("eval", "source", ".", "printf")
        if assigns and syntax.bare(following.word) is None:
            return False
        if name in variables.BUILTINS or name in (*_JUMPS, "[", "test") or ARGUMENT.match(name):
            return False
        argument = chars(next(iter(self.expander.words(following.word)), ()))
        if not ARGUMENT.match(argument):
            return False
        shown = argument.partition("=")[0].replace(HOLE, "...")[:100]
        breaks[following.span] = Break(following.cause, following.cause_span, shown, following.span)
        return True

    @contextmanager
    def _prefixed(self, assignments: tuple[Assignment, ...]) -> Iterator[None]:
        saved = {node.name: self.scope.variables.get(node.name) for node in assignments}
        for node in assignments:
            variables.assign(self.expander, node)
            self.scope.variables[node.name] = self.scope.variables[node.name]._replace(
                exported=True
            )
        try:
            yield
        finally:
            self._restore(saved)

    def _restore(self, saved: Mapping[str, Variable | None]) -> None:
        for name, variable in saved.items():
            if variable is None:
                self.scope.variables.pop(name, None)
            else:
                self.scope.variables[name] = variable

    def _dispatch(self, words: list[Text], span: Span) -> Status:
        name, rest = chars(words[0]), words[1:]
        if name in self.functions:
            return self._call(self.functions[name], rest, span)
        if name in variables.BUILTINS:
            return variables.BUILTINS[name](self.expander, rest, self.stdin, span)
        if name in ("[", "test"):
            return classic_test(self.expander, rest[:-1] if name == "[" else rest, span)
        if name in _JUMPS:
            raise self._jump(name, chars(rest[0]) if rest else "", span)
        if name in ("source", ".") and rest:
            return self._source(rest[0], rest[1:], span)
        if name == "eval":
            return self.evaluate(joined(rest, " ", span), span)
        if name == "printf" and len(rest) > 1 and chars(rest[0]) == "-v":
            printed = coreutils.output([words[0], *rest[2:]], None, span)
            self.scope.assign(chars(rest[1]), printed or hole("it comes from printf", span))
            return True
        if name in _SUCCEEDING or name == "false":
            return name != "false"
        return self._program(words, span)

    def _program(self, words: list[Text], span: Span) -> Status:
        name = chars(words[0])
        if name == "echo" and self.stdout is None:
            return True
        printed = (
            self.scope.scalar("PWD") if name == "pwd" else coreutils.output(words, self.stdin, span)
        )
        if self.stdout is not None and not coreutils.is_probe(words):
            self.stdout += printed or hole(UNKNOWN_OUTPUT, span)
        if printed is not None or name == "printf":
            self.run.budget.spend(characters=len(chars(printed or ())))
            return True
        self.run.budget.spend(len(self.scope.variables) // 20)
        call = Invocation(words, self.scope.exported(), self.stdin, span, self.scope.unseen)
        self._visit(self, call)
        if name == "exec" and len(words) > 1:
            raise Jump("exit", True, span)
        return Undecided(tuple(word if why_unknown(word) else chars(word) for word in words))

    def _jump(self, keyword: str, argument: str, span: Span) -> Jump:
        number = int(argument) if re.fullmatch("[0-9]{1,9}", argument) else None
        if keyword in ("break", "continue"):
            return Jump(keyword, True, span, number or 1)
        status = Undecided(span) if HOLE in argument else number == 0 if argument else self.status
        return Jump(keyword, status, span)

    @contextmanager
    def _arguments(self, arguments: list[Text]) -> Iterator[None]:
        scope = self.scope
        saved = scope.arguments, scope.shifted
        scope.arguments, scope.shifted = arguments, None
        try:
            yield
        finally:
            scope.arguments, scope.shifted = saved

    def _returning(self, follow: Callable[[], Status]) -> Status:
        try:
            return follow()
        except Jump as jump:
            if jump.keyword != "return":
                raise
            return jump.status

    def _call(self, body: syntax.Command, arguments: list[Text], span: Span) -> Status:
        self.descend(span)
        outer, self._shadowed = self._shadowed, {}
        shadowed = self._shadowed
        try:
            with self._arguments(arguments):
                return self._returning(lambda: self.command(body))
        finally:
            self.run.depth -= 1
            self._restore(shadowed)
            self._shadowed = outer

    def _source(self, name: Text, arguments: list[Text], span: Span) -> Status:
        if _SETUP_FILE.search(chars(name)):
            return True
        if (path := self.locate(name, "sourced file")) is None:
            tested = any(re.search(r"-[efrs] +\W*\$", label) for label in self.run.labels)
            if chars(name).startswith("/") and not why_unknown(name) and not tested:
                self.run.remarks.missing[span] = self.files.here(chars(name))
            written = chars(name).replace(HOLE, "...")
            shown = (self.files.shown(written) if written.startswith("/") else written)[-80:]
            return self._skip(f"line {span.line} sources {shown}, which was not found", span)
        saved = {"BASH_SOURCE": self.scope.variables.get("BASH_SOURCE")}
        self.scope.assign("BASH_SOURCE", known(path, span))
        try:
            if not arguments:
                return self._returning(lambda: self.evaluate(self.files.read(path), span))
            with self._arguments(arguments):
                return self._returning(lambda: self.evaluate(self.files.read(path), span))
        finally:
            self._restore(saved)

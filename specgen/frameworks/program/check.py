"""Follows a program with a launch's words, and reports what it would refuse."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Iterator
from typing import Any

from specgen.core import limits
from specgen.core.diagnostics import Diagnostic, Finding, Note, Span, errors_in
from specgen.core.registry import Rule
from specgen.core.values import World
from specgen.frameworks.aspects import Aspect, Coverage
from specgen.frameworks.framework import Context, per_context
from specgen.frameworks.program.entry import EntryFile
from specgen.frameworks.program.hydra import HYDRA, HydraLaunch
from specgen.frameworks.program.reading import StandIns, loaded_reader, program_reader
from specgen.frameworks.program.rules import IGNORED_FLAG, TRAINER_ARGUMENT
from specgen.frameworks.program.words import argv_texts, environment, given_words
from specgen.frameworks.source import refusal_findings
from specgen.python.files import parse
from specgen.python.imports import unclear_import
from specgen.python.modules import Modules
from specgen.python.outcome import Outcome
from specgen.python.script import FollowedScript
from specgen.python.stand_ins.command_line import ARGV, Argv, Mistake
from specgen.python.stand_ins.torch import machine
from specgen.python.state import Run
from specgen.python.values import PERHAPS_MISSING, UNKNOWN, Raised, Site, Unknown
from specgen.shell.bash.words import BLANK_TO_FILL, HOLE, Text, after, chars, place
from specgen.shell.commands.command import Command

_OUT_OF_STEPS = f"it takes more than {limits.PYTHON_STEPS:,} steps"
_RANKS = ("RANK", "LOCAL_RANK", "WORLD_SIZE")
_WORLD = ("WORLD_SIZE", "get_world_size")


class ProgramCheck:
    def __init__(
        self,
        command: Command,
        context: Context,
        entry: EntryFile,
        *,
        only_flags: bool = False,
        known: StandIns = (),
    ) -> None:
        """See `Argv` for `only_flags`."""
        self._command, self._context, self._entry = command, context, entry
        self._name = os.path.basename(command.entry).replace(HOLE, "...")
        self._words = (*filter(None, [command.rank_flag]), *given_words(command.words))
        self._only_flags, self._known = only_flags, known
        self.reads_more = False
        """Whether the verdict rests on more than Python files and the command."""
        self.steps = 0
        """How many the reader took."""
        self._script: FollowedScript | None = None
        self._reader = program_reader(context, entry.search, known)
        self._changes_arguments = False
        self._unset: list[str] = []
        """The attributes that it reads from its arguments, and that nothing was seen to set."""

    def findings(self, world: World) -> tuple[list[Finding], Coverage]:
        """Follow the program, and return its findings and what they cover.

        A mistake must also hold after all that the program's imports may change. Finding that out
        takes a search of many files, so it is done only for a mistake.
        """
        found = self._attempt(coverage := Coverage(), world)
        if self._script and any(isinstance(each, Diagnostic) for each in found):
            followed, paths = tuple(self._script.followed), self._script.paths
            reasons = (unclear_import(self._reader.files, path) for path in paths)
            if why := next(filter(None, reasons), ""):
                found, self.reads_more = [], True
                for aspect in (Aspect.FLAGS, Aspect.START_UP):
                    coverage.skip(aspect, why)
            elif loaded := loaded_reader(self._context, self._entry, self._known, followed):
                self._reader, self._changes_arguments = loaded
                found = self._attempt(coverage := Coverage(), world)
        return found, coverage

    def _attempt(self, coverage: Coverage, world: World) -> list[Finding]:
        more = self._command.forwards or given_words(self._command.words) != self._command.words
        self._argv = Argv(forwards=more, only_flags=self._only_flags)
        texts = [self._entry.path, *argv_texts(self._words, remote=self._command.remote)]
        if self._command.config and self._command.config.open_args:
            texts.append(UNKNOWN)
        hydra = HydraLaunch(
            self._command._replace(line=self._words, config=None), self._context, texts
        )
        env = environment(self._command)
        externals = machine(env, open_env=True, world=world.size)
        if not _gets_rank_variables(self._command, world):
            externals["os.environ"].update(
                {name: env.get(name, PERHAPS_MISSING) for name in _RANKS}
            )
        externals |= {"sys.argv": texts, ARGV: self._argv, HYDRA: hydra}
        outcome = self._reader.follow(self._follow, externals=externals)
        argv = self._argv
        coverage.sources |= {self._entry.source, *argv.libraries}
        found = [*hydra.findings, *self._mistakes(), *self._left_over(outcome)]
        self.reads_more = hydra.is_reached or bool(found)
        if blanks := list(filter(self._is_at_blank, found)):
            found = [each for each in found if each not in blanks]
            argv.unchecked = "the script has a blank to fill in"
        if argv.unchecked or not (argv.closed or found or argv.left == {}):
            reason = f"no parser that specgen knows was reached in {self._name}"
            if outcome.gave_up not in ("", _OUT_OF_STEPS):
                reason = f"{self._name} could not be followed to its parser: {outcome.gave_up}"
            coverage.skip(
                Aspect.FLAGS, f"{self._name}: {argv.unchecked}" if argv.unchecked else reason
            )
        else:
            coverage.claim(Aspect.FLAGS)
        if not errors_in(found):
            found += self._refusals(outcome, hydra, world, coverage)
        else:
            coverage.skip(Aspect.START_UP, "the trainer stops at its arguments")
        return found

    def _is_at_blank(self, finding: Finding) -> bool:
        """Whether it is about a line such as `--host <ip>`, which a reader is meant to edit."""
        if not (isinstance(finding, Diagnostic) and (script := self._command.script)):
            return False
        return bool(BLANK_TO_FILL.search(script.files.line(finding.span)))

    def _follow(self, run: Run) -> None:
        run.steps = limits.PYTHON_STEPS_TO_PARSER
        try:
            self._script = _script(self._context, self._entry, run.modules)
            if self._changes_arguments:
                run.lose(run.externals["sys.argv"])
            self._script.follow(run)
        except Raised as stop:
            status = [*stop.error.attrs.get("args", ()), None][0]
            if stop.error.cls is not SystemExit or not _may_be_success(status):
                raise
        finally:
            self._unset = list(run.unset)
            self.steps += limits.PYTHON_STEPS_TO_PARSER - run.steps - run.steps_removed

    def _mistakes(self) -> Iterator[Finding]:
        argv = self._argv
        if argv.mistakes and any(self._may_be_caught(site) for site in argv.sites):
            argv.unchecked = "it may go on after its parser has refused the arguments"
            return
        for mistake in argv.mistakes:
            site = argv.sites[-1]
            parsed_at = Note("the arguments are parsed here", Span(site.path, site.node.lineno))
            yield self._at(TRAINER_ARGUMENT, mistake, mistake.message, parsed_at)

    def _may_be_caught(self, site: Site) -> bool:
        """Whether a `try` around the statement may handle the parser's error, and go on."""
        names = {"BaseException", self._argv.raises}
        names |= set() if self._argv.raises == "SystemExit" else {"Exception"}
        statements = parse(self._reader.files.text(site.path), site.path)
        blocks = (node for each in statements for node in ast.walk(each) if type(node) is ast.Try)
        return any(
            not (type(handler.body[-1]) is ast.Raise or "exit(" in ast.unparse(handler.body[-1]))
            for block in blocks
            if block.handlers and block.lineno <= site.node.lineno < block.handlers[0].lineno
            for handler in block.handlers
            if handler.type is None or any(name in ast.unparse(handler.type) for name in names)
        )

    def _left_over(self, outcome: Outcome) -> Iterator[Finding]:
        """Report flags that no parser took. The program refuses them itself, or it drops them."""
        argv = self._argv
        if argv.closed or argv.mistakes or argv.unchecked or not argv.left:
            return
        flags = [each for each in argv.left.values() if each.flag.startswith("-")]
        for refusal in outcome.refusals[:1]:
            refused = Note("it is refused here", Span(refusal.path, refusal.line))
            for each in (each for each in flags if each.flag in refusal.message):
                yield self._at(TRAINER_ARGUMENT, each, each.message, refused)
        # A parser that takes few of the flags is a first one, and the main one was not reached.
        is_main = len(flags) <= len(set(filter(None, argv.flags.values())))
        if not is_main or not all(map(self._drops_rest, argv.lenient)):
            argv.unchecked = f"it may read {flags[0].flag} in another way" if flags else ""
            return
        texts = [*map(self._reader.files.text, self._script.paths if self._script else ())]
        for each in (each for each in flags if not self._is_rank_flag(each)):
            named = re.compile(rf"[\"']{re.escape(each.flag)}[\"'=]|\bsys\.argv\b")
            if any(map(named.search, texts)):
                argv.unchecked = f"it may read {each.flag} in another way"
            else:
                yield self._at(IGNORED_FLAG, each, f"{each.message}, and ignores it")

    def _drops_rest(self, site: Site) -> bool:
        """Whether the words that this statement's parser leaves over are at most printed."""
        code = ast.unparse(site.node)
        if not (rest := re.match(r"\(?[\w., ]+, \*?(\w+)\)? = ", code)):
            return code.endswith(")[0]") or ")[0])" in code
        statements = parse(self._reader.files.text(site.path), site.path)
        return rest[1] == "_" or not any(_uses(each, rest[1]) for each in statements)

    def _is_rank_flag(self, mistake: Mistake) -> bool:
        return chars(self._command.rank_flag).startswith(f"{mistake.flag}=")

    def _at(self, rule: Rule, mistake: Mistake, message: str, *notes: Note) -> Diagnostic:
        if self._is_rank_flag(mistake):
            hint = "deepspeed passes it; add it to the parser, or give deepspeed --no_local_rank"
            mistake = mistake._replace(hint=hint)
        words = self._flag_words(mistake.flag) if mistake.flag else []
        word = next((each for each in words[1:] if chars(each) == mistake.value), None)
        span = place(word or words[0]) if words else self._command.span
        if words:  # tyro takes either spelling.
            message = message.replace(mistake.flag, chars(words[0]).partition("=")[0], 1)
        message = f"{self._name} {message}".replace(HOLE, "...")
        return rule.at(
            span, message, *notes, hint=mistake.hint, facts=[mistake.flag, mistake.value]
        )

    def _flag_words(self, flag: str) -> list[Text]:
        """Return the last word that gives this flag, and the words of its value."""
        found: list[Text] = []
        inside = False
        for word in self._words:
            name, equals, _ = chars(word).partition("=")
            if name.replace("_", "-") == flag.replace("_", "-"):
                found, inside = [word, *([after(word, len(name) + 1)] if equals else [])], True
            elif inside := inside and not name.startswith("--"):
                found.append(word)
        return found

    def _refusals(
        self, outcome: Outcome, hydra: HydraLaunch, world: World, coverage: Coverage
    ) -> Iterator[Finding]:
        """Report the program's own failed checks, if they read one of its settings."""
        flags = {name.rpartition(".")[2]: flag for name, flag in self._argv.flags.items() if flag}

        def stated(name: str) -> list[Note]:
            words = self._flag_words(flags[name]) if name in flags else []
            if name in _WORLD and world.size:
                return [Note(f"{world.size} ranks = {world.origin}", world.span)]
            text = " ".join(map(chars, words[:1] if words and "=" in chars(words[0]) else words))
            return [Note(text[:80], place(words[:2][-1]))] if words else hydra.notes(name)

        settings = {name.rpartition(".")[2] for name in self._argv.flags} | hydra.keys
        for refusal in outcome.refusals[:1]:
            names = [*refusal.read, *refusal.around]
            given = any(map(stated, names if settings.isdisjoint(refusal.read) else refusal.read))
            # A caller may add flags. A program that submits the launch may also change some.
            may_differ = self._argv.forwards and (self._command.remote or not given)
            no_asserts = chars(dict(self._command.env).get("PYTHONOPTIMIZE", ())) not in ("", "0")
            if settings.isdisjoint(names) or may_differ or no_asserts:
                coverage.skip(Aspect.START_UP, f"{self._name} may stop at {refusal.place}")
                return
        if outcome.refusals:
            yield from refusal_findings(outcome, self._name, self._command.span, stated, (), ())
        if not settings or self._argv.only_flags:
            return
        if self._unset:
            why = (
                f"{self._name} reads the argument {self._unset[0]}, which its parser does not have"
            )
            coverage.skip(Aspect.START_UP, why)
        elif outcome.gap or (outcome.undecided and not outcome.refusals):
            why = outcome.gap.replace(_OUT_OF_STEPS, "only its start is read")
            why = why or "some of its checks depend on values that are not known"
            coverage.skip(Aspect.START_UP, f"{self._name} was followed only in part: {why}")
        else:
            coverage.claim(Aspect.START_UP)


@per_context
def _script(context: Context, entry: EntryFile, modules: Modules) -> FollowedScript:
    return FollowedScript(modules, entry.module, entry.path)


def _gets_rank_variables(command: Command, world: World) -> bool:
    """Whether a launcher sets RANK and the like. srun and mpirun have other names for them."""
    if command.script is None or world != command.world:  # The job or the caller gives the ranks.
        return True
    several = command.launcher == "accelerate" and (world.size or 1) > 1
    return several or command.launcher in ("torchrun", "deepspeed")


def _uses(node: ast.AST, name: str) -> bool:
    """Whether the code does more with a variable than to test it and print it."""
    if type(node) is ast.Call and re.match(r"print$|(?:log|warn)\w*\.", ast.unparse(node.func)):
        return False
    if type(node) is ast.Name:
        return node.id == name and type(node.ctx) is ast.Load
    inside = list(ast.iter_child_nodes(node))
    if type(node) is ast.If and "'" not in ast.unparse(node.test):  # It looks for no word.
        inside.remove(node.test)
    return any(_uses(each, name) for each in inside)


def _may_be_success(status: Any) -> bool:
    return not (status.text if type(status) is Unknown else status)

"""Follows control flow: lists, pipelines, conditions and loops."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from specgen.core import limits
from specgen.core.diagnostics import Span
from specgen.shell.bash import syntax
from specgen.shell.bash.budget import too_deep
from specgen.shell.bash.conditions import Condition, equals, learn
from specgen.shell.bash.expansion import Expander
from specgen.shell.bash.state import Scope, Status, Undecided, negate
from specgen.shell.bash.syntax import Block, Command, Pipeline
from specgen.shell.bash.variables import assigned_in
from specgen.shell.bash.words import HOLE, Piece, Source, Text, chars, hole, known, why_unknown

UNKNOWN_OUTPUT = "it is the output of a command"


class Jump(Exception):
    """`exit`, `return`, `break` or `continue`."""

    def __init__(self, keyword: str, status: Status, span: Span, levels: int = 1) -> None:
        self.keyword, self.status, self.span, self.levels = keyword, status, span, levels


class Rejoined(Exception):
    """This pass has reached a state that an earlier one went on from."""


class Flow(ABC):
    def __init__(self, scope: Scope) -> None:
        self.scope, self.run = scope, scope.run
        self.expander = Expander(scope, self._substitute)
        self.functions: dict[str, Command] = {}
        self.stdin: Text | None = None
        self.stdout: list[Piece] | None = None
        """What is printed, while something captures it."""
        self.status: Status = True

    @abstractmethod
    def simple(self, node: syntax.Simple) -> Status: ...

    def block(self, block: Block, *, tested: bool = False) -> Status:
        """Follow a block. It is `tested` if it is the condition of an `if` or a loop."""
        if not block:
            return True
        self.descend(block[0].span)
        try:
            for chain in block:
                decided = len(self.run.answers)
                self.status = self._chain(chain, tested)
                if len(self.run.answers) > decided and chain is not block[-1]:
                    self._rejoin(chain)
        finally:
            self.run.depth -= 1
        return self.status

    def descend(self, span: Span) -> None:
        """Count one more level of nesting. The caller takes it off again."""
        if self.run.depth >= limits.NESTING:
            raise too_deep(span)
        self.run.depth += 1

    def _rejoin(self, chain: syntax.Chain) -> None:
        """Keep conditions that change nothing from multiplying the branches."""
        run = self.run
        visit = run.visits[id(chain)] = run.visits.get(id(chain), 0) + 1
        if len(run.answers) >= len(run.planned) and self.stdout is None and not run.subshells:
            run.budget.spend(10 * len(run.found))
            known_so_far = (tuple(run.found), tuple(run.unread), tuple(run.equal.items()))
            functions = tuple(map(id, self.functions.values()))
            state = (id(chain), visit, self.scope.fingerprint(), functions, known_so_far)
            if state in run.seen:
                raise Rejoined
            run.seen.add(state)

    def _decide(self, status: Status, pipeline: Pipeline) -> bool:
        if isinstance(status, bool):
            return status
        source = " ".join(pipeline.source.replace("\\\n", " ").split())
        labels = [source if len(source) <= 60 else source[:57] + "..."] * 2
        labels[not pipeline.negated] = f"not {labels[0]}"
        answer = self.run.decide(status, *labels)
        learn(self.expander, status)
        return answer

    def _chain(self, chain: syntax.Chain, tested: bool) -> Status:
        last = chain.links[0][1]
        status = self._link(last, tested)
        for operator, pipeline in chain.links[1:]:
            status = self._decide(status, last)
            if status == (operator == "&&"):
                self.status, last = status, pipeline
                status = self._link(pipeline, tested)
        return status

    def _link(self, pipeline: Pipeline, tested: bool) -> Status:
        if tested or not pipeline.negated:  # `if ! train` handles a failure, and expects none
            return self._pipeline(pipeline)
        outer, self.run.may_fail = self.run.may_fail, True
        try:
            return self._pipeline(pipeline)
        finally:
            self.run.may_fail = outer

    def _pipeline(self, pipeline: Pipeline) -> Status:
        self.run.budget.spend()
        if len(pipeline.commands) == 1:
            status = self.command(pipeline.commands[0])
        else:
            piped = self.stdin
            for command in pipeline.commands[:-1]:
                printed: list[Piece] = []
                with self.streams(piped, printed), self.subshell():
                    self.command(command)
                piped = tuple(printed) or None
            with self.streams(piped, self.stdout), self.subshell():
                self.status = self.command(pipeline.commands[-1])
            status = (
                Undecided(pipeline.source) if isinstance(self.status, Undecided) else self.status
            )
        return negate(status) if pipeline.negated else status

    @contextmanager
    def streams(self, stdin: Text | None, stdout: list[Piece] | None) -> Iterator[None]:
        saved = self.stdin, self.stdout
        self.stdin, self.stdout = stdin, stdout
        try:
            yield
        finally:
            self.stdin, self.stdout = saved

    @contextmanager
    def redirected(self, redirects: syntax.Redirects, span: Span) -> Iterator[None]:
        stdin = self.expander.text(redirects.stdin[0], span) if redirects.stdin else self.stdin
        with self.streams(stdin, None if redirects.silenced else self.stdout):
            yield

    @contextmanager
    def subshell(self) -> Iterator[None]:
        scope = self.scope
        self.run.budget.spend(len(scope.variables) // 100)
        saved = dict(scope.variables), scope.arguments, scope.shifted, dict(self.functions)
        no_unset = scope.no_unset
        self.run.subshells += 1
        try:
            yield
        except Jump as jump:
            self.status = jump.status
        finally:
            self.run.subshells -= 1
            scope.no_unset = no_unset
            scope.variables, scope.arguments, scope.shifted, self.functions = saved

    def _substitute(self, node: syntax.Substitution) -> Text:
        reason = f"it comes from {' '.join(node.source[:60].split())}"
        if not node.body:
            return hole(reason, node.span)
        printed: list[Piece] = []
        with self.streams(None, printed), self.subshell():
            self.block(node.body)
        if any(piece.unknown == UNKNOWN_OUTPUT for piece in printed):
            return hole(reason, node.span)
        source = Source(tuple(printed) or known("", node.span))
        return source.cut(0, len(source.chars.rstrip("\n")))

    def command(self, node: Command) -> Status:
        if isinstance(node, syntax.Simple):
            return self.simple(node)
        if isinstance(node, syntax.If):
            return self._if(node)
        if isinstance(node, syntax.CaseCommand):
            return self._case(node)
        if isinstance(node, syntax.Test):
            return Condition(self.expander, node.words, node.span, extended=True).status()
        if isinstance(node, syntax.Arithmetic):
            expression = self.expander.text(node.parts, node.span)
            value = self.expander.number(expression, testing=True)
            return Undecided(object()) if why_unknown(value) else chars(value) != "0"
        if isinstance(node, syntax.CommandGroup) and not node.subshell:
            return self.block(node.body)
        if isinstance(node, syntax.CommandGroup):
            with self.subshell():
                self.block(node.body)
            return self.status
        if isinstance(node, syntax.Redirected):
            with self.redirected(node.redirects, node.span):
                return self.command(node.command)
        if isinstance(node, syntax.FunctionDefinition):
            self.functions[node.name] = node.body
        elif isinstance(node, syntax.For):
            self._for(node)
        else:
            self._while(node)
        return True

    def _if(self, node: syntax.If) -> Status:
        for condition, body in node.arms:
            status = self.block(condition, tested=True)
            if isinstance(status, Undecided) and self.stdout is None and syntax.only_exits(body):
                # Such a branch starts nothing, and scripts have dozens of these guards.
                self.run.facts.setdefault(status.key, status.negated)
            if not condition or self._decide(status, condition[-1].links[-1][1]):
                return self.block(body)
        return self.block(node.otherwise)

    def _case(self, node: syntax.CaseCommand) -> Status:
        subject = self.expander.tested(self.expander.text(node.subject, node.span))
        name = node.source.strip('"${}')
        status: Status = True
        falling = False
        for arm in node.arms:
            if falling or any(self._selects(subject, name, word) for word in arm.patterns):
                status, falling = self.block(arm.body), arm.ending == ";&"
                if arm.ending == ";;":
                    break
        return status

    def _selects(self, subject: Text, name: str, word: syntax.Parts) -> bool:
        pattern = self.expander.pattern(word)
        status = equals(self.expander, self.expander.tested(subject), pattern)
        shown = pattern.replace(HOLE, "...")
        answer = self.run.decide(status, f"{name}={shown}", f"{name}!={shown}")
        learn(self.expander, status)
        return answer

    def _for(self, node: syntax.For) -> None:
        items = [item for word in node.words for item in self.expander.words(word)]
        if any(chars(item) == HOLE or "*" in chars(item) for item in items):
            self.scope.forget(
                node.name, f"${node.name} comes from a list that is unknown", node.span
            )
            self._unknown_loop(node.body, node.span)
            return
        decided = len(self.run.answers)
        for item in items:
            self.scope.assign(node.name, item)
            if not self._round(node.body):
                break
            if len(self.run.answers) > decided and len(items) > limits.BRANCHES // 2:
                # A loop that polls: each of its many rounds would be a branch.
                self.scope.forget(node.name, f"${node.name} counts a loop's rounds", node.span)
                self._unknown_loop(node.body, node.span)
                break

    def _while(self, node: syntax.While) -> None:
        decided = len(self.run.answers)
        for _ in range(limits.LOOP_ROUNDS):
            earlier = len(self.run.tested)
            with self.streams(None, self.stdout):
                status = self.block(node.condition, tested=True)
            self.run.forwards |= any(n == "#" or n.isdigit() for n in self.run.tested[earlier:])
            if isinstance(status, Undecided):
                break
            if status == node.until or not self._round(node.body):
                return
            self.block(node.step)
            if len(self.run.answers) > decided and not node.step:
                break
        self._unknown_loop(node.body + node.step, node.span)

    def _round(self, body: Block) -> bool:
        """Follow a loop's body once, and say whether the loop goes on."""
        try:
            self.block(body)
        except Jump as jump:
            if jump.keyword not in ("break", "continue"):
                raise
            if jump.levels > 1:
                jump.levels -= 1
                raise
            return jump.keyword == "continue"
        return True

    def _unknown_loop(self, body: Block, span: Span) -> None:
        """Follow any one round of a loop of unknown length, and then forget its results."""
        names = set(assigned_in(body))
        self.run.budget.spend(len(names))

        def forget() -> None:
            for name in sorted(names):
                reason = f"${name} is set in the loop at line {span.line}, whose rounds are unknown"
                self.scope.forget(name, reason, span)

        forget()
        with self.subshell():
            self.block(body)
        forget()

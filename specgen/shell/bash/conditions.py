"""`test`, `[` and `[[`."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence

from specgen.core import limits
from specgen.core.diagnostics import Span
from specgen.shell.bash import globs
from specgen.shell.bash.expansion import Expander
from specgen.shell.bash.state import Status, Undecided, Variable, negate
from specgen.shell.bash.syntax import Literal, Parameter, Parts, bare
from specgen.shell.bash.words import HOLE, Text, chars, known, place, why_unknown

_NUMERIC = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_BINARY = {*_NUMERIC, "=", "==", "!=", "=~", "<", ">", "-nt", "-ot", "-ef"}
_INTEGER = re.compile(r"\s*[-+]?[0-9]{1,18}\s*")


def classic_test(expander: Expander, words: Sequence[Text], span: Span) -> Status:
    """Evaluate `test` or `[`, whose words are expanded already."""
    return Condition(expander, [(Literal(word, False),) for word in words], span, False).status()


def equals(expander: Expander, text: Text, pattern: str) -> Status:
    """Whether `text` matches a glob."""
    if pattern == "*":
        return True
    if not globs.is_supported(pattern) or why_unknown(text):
        return Undecided(("=", text, pattern))
    return globs.matches(chars(text), pattern, expander.scope.run.budget)


def learn(expander: Expander, status: Status) -> None:
    """Record that an unknown text was taken to equal one word, so that it equals no other."""
    run = expander.scope.run
    if isinstance(status, Undecided) and run.facts.get(status.key):
        match status.key:
            case ("=", tuple(text), str(word)) if not re.search(f"[*?[{HOLE}]", word):
                run.equal[text] = word


class Condition:
    def __init__(
        self, expander: Expander, words: Sequence[Parts], span: Span, extended: bool
    ) -> None:
        self._expander, self._span, self._extended = expander, span, extended
        self._words = list(words)
        self._tokens = [bare(word) for word in words]
        self._or, self._and = ("||", "&&") if extended else ("-o", "-a")

    def status(self) -> Status:
        return self._range(0, len(self._words), 0)

    def _range(self, start: int, end: int, depth: int) -> Status:
        tokens = self._tokens[start:end]
        self._expander.scope.run.budget.spend(len(tokens))
        if depth > limits.NESTING:
            return Undecided(self._span)
        if len(tokens) == 3 and tokens[1] in _BINARY:
            return self._binary(self._words[start], tokens[1] or "", self._words[start + 2])
        if len(tokens) < 2:
            return bool(tokens) and negate(self._unary("-z", self._words[start]))
        for joint in (self._or, self._and):
            if cut := _outermost(tokens, joint):
                left = self._range(start, start + cut, depth + 1)
                if left is (joint == self._or):
                    return left
                return _joined(
                    left, self._range(start + cut + 1, end, depth + 1), joint == self._or
                )
        if tokens[0] == "!":
            return negate(self._range(start + 1, end, depth + 1))
        if tokens[0] == "(" and tokens[-1] == ")":
            return self._range(start + 1, end - 1, depth + 1)
        if len(tokens) == 2 and re.fullmatch("-[a-zA-Z]", tokens[0] or ""):
            return self._unary(tokens[0] or "", self._words[start + 1])
        return False

    def _text(self, word: Parts) -> Text:
        return self._expander.tested(self._expander.text(word, self._span))

    def _unary(self, sign: str, word: Parts) -> Status:
        text = self._text(word)
        if sign == "-v" and chars(text).isidentifier():
            value = self._expander.lookup(Parameter(chars(text), self._span))
            if value is None:
                self._expander.scope.run.tested.append(chars(text))
            return value is not None
        if sign not in ("-z", "-n"):
            # The files of this machine say nothing of those where the job runs.
            return bool(chars(text)) and Undecided((sign, _identity(text)))
        if sign == "-z" and "!" not in self._tokens and text in self._expander.scope.run.presumed:
            # Giving an unknown value a default leaves it unknown, so this need not branch.
            return False
        only_holes = why_unknown(text) and not chars(text).strip(HOLE)
        empty: Status = Undecided(("-z", text)) if only_holes else not chars(text)
        return empty if sign == "-z" else negate(empty)

    def _binary(self, first: Parts, sign: str, second: Parts) -> Status:
        left = self._text(first)
        if sign == "=~":
            return self._search(left, self._expander.pattern(second, re.escape))
        if sign in ("=", "==", "!="):
            if not self._extended:
                second = (Literal(self._text(second), True),)
            same = equals(self._expander, left, self._expander.pattern(second))
            return negate(same) if sign == "!=" else same
        right = self._text(second)
        if sign in _NUMERIC and self._extended:
            left, right = (self._expander.number(side, testing=True) for side in (left, right))
        if why_unknown(left + right) or sign in ("-nt", "-ot", "-ef"):
            return Undecided((sign, _identity(left), _identity(right)))
        a, b = chars(left), chars(right)
        if sign in _NUMERIC:
            return all(map(_INTEGER.fullmatch, (a, b))) and bool(_NUMERIC[sign](int(a), int(b)))
        return a < b if sign == "<" else a > b

    def _search(self, text: Text, expression: str) -> Status:
        scope, subject = self._expander.scope, chars(text)
        if HOLE not in subject + expression and (cost := _worst_case(expression, subject)) < 10**7:
            scope.run.budget.spend(characters=cost // 10)
            try:
                found = re.search(expression, subject)
            except (re.error, OverflowError):
                return False
            groups = (found[0], *found.groups("")) if found else ()
            scope.variables["BASH_REMATCH"] = Variable(
                {index: known(group, place(text)) for index, group in enumerate(groups)}
            )
            return bool(found)
        scope.forget("BASH_REMATCH", "it comes from a match that cannot be decided", self._span)
        return Undecided(("=~", _identity(text), expression))


def _worst_case(expression: str, subject: str) -> int:
    """Bound the steps of Python's matcher, which backtracks where bash's does not."""
    # A repeated group has no small bound, and the other forms mean something else to Python.
    if len(expression) > 200 or re.search(r"\)[*+{]|\[\[|\(\?|--|&&|~~|\|\|", expression):
        return 10**9
    repeats = len(re.findall("[*+{]", expression)) + (not expression.startswith("^"))
    return int((len(subject) + 2) ** repeats) << len(re.findall("[?|]", expression))


def _identity(text: Text) -> object:
    return text if why_unknown(text) else chars(text)


def _outermost(tokens: list[str | None], joint: str) -> int:
    level = 0
    for index, token in enumerate(tokens[:-1]):
        level += (token == "(") - (token == ")")
        if token == joint and index and not level:
            return index
    return 0


def _joined(left: Status, right: Status, either: bool) -> Status:
    if isinstance(left, bool):
        return right
    if isinstance(right, bool):
        return right if right == either else left
    return Undecided((either, left, right))

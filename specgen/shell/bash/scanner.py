"""Parses words: quotes, parameters, arithmetic and command substitutions."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from functools import cache

from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.shell.bash.budget import Budget, too_deep
from specgen.shell.bash.syntax import (
    Arithmetic,
    Block,
    Literal,
    Parameter,
    Part,
    Parts,
    Quoted,
    Substitution,
)
from specgen.shell.bash.words import Source, Text, known

WORD_ENDS = " \t\n;&|<>()"
_SHORT_NAME = re.compile(r"[A-Za-z_]\w*|[0-9@*#?$!-]", re.ASCII)
_BRACED_NAME = re.compile(r"([#!](?=[\w@*]))?([A-Za-z_]\w*|[0-9]+|[@*#?$!-])", re.ASCII)
_OPERATOR = re.compile(r":?[-=?+]|##?|%%?|/[/#%]?|\^\^?|,,?|:|")
_ANSI_STRING = re.compile(r"\$'((?:[^'\\]|\\.)*)'", re.DOTALL)
_BACKQUOTED = re.compile(r"`((?:[^`\\]|\\.)*)`", re.DOTALL)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{4}|[0-7]{1,3}|.)", re.DOTALL)
_ESCAPES = dict(zip("abeEfnrtv\\'\"", "\a\b\x1b\x1b\f\n\r\t\v\\'\"", strict=True))


class BashSyntaxError(SpecgenError):
    """Text that bash would not parse either."""


def unescape(text: str) -> str:
    """Replace the backslash escapes of `$'...'` and printf."""

    def one(match: re.Match[str]) -> str:
        code = match[1]
        if code[0] in "01234567":
            return chr(int(code, 8))
        return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPES.get(code, match[0])

    return _ESCAPE.sub(one, text)


@cache
def _plain_run(stops: str) -> re.Pattern[str]:
    return re.compile(f"[^{re.escape(stops)}\\\\'\"$`]+")


class Scanner(ABC):
    def __init__(self, text: Text, budget: Budget, depth: int = 0) -> None:
        budget.spend(len(text), sum(len(piece.text) for piece in text) // 10)
        self.source = Source(text)
        self.chars = self.source.chars
        self.at = 0
        self.budget = budget
        self.depth = depth

    @abstractmethod
    def block(self) -> Block:
        """Parse commands up to the first token that cannot start one."""

    @abstractmethod
    def script(self) -> Block:
        """Parse commands up to the end of the text."""

    def error(self, message: str, offset: int | None = None) -> BashSyntaxError:
        return BashSyntaxError(message, self.source.span(self.at if offset is None else offset))

    def take(self, token: str) -> bool:
        if found := self.chars.startswith(token, self.at):
            self.at += len(token)
        return found

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.chars, self.at):
            self.at = found.end()
        return found

    def close(self, token: str, opener: str, start: int) -> None:
        if not self.take(token):
            raise self.error(f"this {opener} is never closed", start)

    def descend(self) -> None:
        self.depth += 1
        if self.depth > limits.NESTING:
            raise too_deep(self.source.span(self.at))

    def parts(self, stops: str, quoted: bool = False, quotes: str = "'\"") -> Parts:
        """Read up to an unquoted character of `stops`. Only `quotes` open a quotation."""
        self.descend()
        found: list[Part] = []
        plain = _plain_run(stops)
        while self.at < len(self.chars) and (char := self.chars[self.at]) not in stops:
            self.budget.spend()
            start = self.at
            if self.match(plain):
                found.append(Literal(self.source.cut(start, self.at), quoted))
            elif char == "\\":
                found += self._escaped(quoted, "$`\\" + stops + quotes)
            elif char in quotes:
                found.append(self._quotation())
            elif char == "`":
                found.append(self._backquoted())
            elif char == "$" and (expansion := self._dollar(quoted)):
                found.append(expansion)
            else:
                self.at += 1
                found.append(Literal(self.source.cut(start, self.at), quoted))
        self.depth -= 1
        return tuple(found)

    def _escaped(self, quoted: bool, special: str) -> Parts:
        start, following = self.at, self.chars[self.at + 1 : self.at + 2]
        self.at += 1 + len(following)
        if following in ("\n", ""):
            return ()
        kept = quoted and following not in special
        return (Literal(self.source.cut(start + (not kept), self.at), True),)

    def _quotation(self) -> Part:
        start = self.at
        if self.take('"'):
            inside = self.parts('"', quoted=True, quotes="")
            self.close('"', "double quote", start)
            return Quoted(inside, self.source.span(start + 1))
        end = self.chars.find("'", start + 1)
        if end < 0:
            raise self.error("this single quote is never closed")
        self.at = end + 1
        return Literal(self.source.cut(start + 1, end), True)

    def _backquoted(self) -> Substitution:
        span = self.source.span(self.at)
        if not (found := self.match(_BACKQUOTED)):
            raise self.error("this backquote is never closed")
        inside = known(re.sub(r"\\([$`\\])", r"\1", found[1]), self.source.span(found.start(1)))
        return Substitution(type(self)(inside, self.budget, self.depth).script(), found[0], span)

    def _dollar(self, quoted: bool) -> Part | None:
        start, span = self.at, self.source.span(self.at)
        if self.take("${"):
            return self._braced(start, quoted)
        if arithmetic := self.arithmetic("$(("):
            return arithmetic
        if self.take("$("):
            return self.substitution(start)
        if self.take("$["):
            return Arithmetic(self.subscript(start), span)
        if not quoted and (ansi := self.match(_ANSI_STRING)):
            return Literal(known(unescape(ansi[1]), span), True)
        if not quoted and self.chars.startswith('$"', start):
            self.at += 1
            return self._quotation()
        if name := _SHORT_NAME.match(self.chars, start + 1):
            self.at = name.end()
            return Parameter(name[0], span)
        return None

    def substitution(self, start: int) -> Substitution:
        body = self.block()
        self.close(")", "parenthesis", start)
        return Substitution(body, self.chars[start : self.at], self.source.span(start))

    def arithmetic(self, opener: str) -> Arithmetic | None:
        """Parse `((...))`. If the parentheses hold a subshell, consume nothing and return None."""
        start = self.at
        if self.take(opener):
            inside = self.balanced("()")
            if self.take("))"):
                return Arithmetic(inside, self.source.span(start))
        self.at = start
        return None

    def balanced(self, brackets: str, stops: str = "", quoted: bool = True) -> Parts:
        """Read up to a closing bracket that has no partner, or one of `stops` outside them."""
        found: list[Part] = []
        level = 0
        while True:
            found += self.parts(brackets + ("" if level else stops), quoted)
            char = self.chars[self.at : self.at + 1]
            if not char or (not level and char != brackets[0]):
                return tuple(found)
            self.budget.spend()
            level += 1 if char == brackets[0] else -1
            self.at += 1
            found.append(Literal(self.source.cut(self.at - 1, self.at), quoted))

    def subscript(self, start: int) -> Parts:
        inside = self.balanced("[]", quoted=False)
        self.close("]", "bracket", start)
        return inside

    def _braced(self, start: int, quoted: bool) -> Parameter:
        named = self.match(_BRACED_NAME)
        prefix, name = (named[1] or "", named[2]) if named else ("", "")
        subscript = self.subscript(start) if named and self.take("[") else None
        operator = found[0] if (found := self.match(_OPERATOR)) else ""
        if operator[:1] == "/" or operator == ":":
            operands = [self.parts(operator[0] + "}")]
            if self.take(operator[0]):
                operands.append(self.parts("}"))
        elif quoted and operator[-1:] in ("-", "=", "?", "+"):
            operands = [self.parts("}", quoted=True, quotes='"')]
        else:
            operands = [self.parts("}")]
        self.close("}", "${", start)
        if not name or (not operator and operands[0]):
            operator = "@"
        span = self.source.span(start)
        return Parameter(name, span, prefix, subscript, operator, tuple(operands))

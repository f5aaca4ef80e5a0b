"""Bash's 64-bit integer arithmetic. None is a value that cannot be known."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable

from specgen.core import limits

_TOKEN = re.compile(r"\d[\w#]*|[A-Za-z_]\w*|\+\+|--|\*\*|&&|\|\||(?:<<|>>|[-+*/%&|^<>=!])=?|\S")
_ASSIGNING = {"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="}
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %", "**")
_PRECEDENCE = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs.split()}


class Invalid(Exception):
    """An expression that bash would refuse."""


def _quotient(a: int, b: int) -> int:
    if not b:
        raise Invalid
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _power(a: int, b: int) -> int:
    if b < 0:
        raise Invalid
    return pow(a, b, 2**64)


_BINARY: dict[str, Callable[[int, int], int]] = {
    "|": operator.or_,
    "^": operator.xor,
    "&": operator.and_,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "<<": lambda a, b: a << (b % 64),
    ">>": lambda a, b: a >> (b % 64),
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": lambda a, b: a - b * _quotient(a, b),
    "**": _power,
}


def _wrapped(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


def _number(token: str) -> int:
    base, _, digits = token.rpartition("#")
    try:
        if len(token) > 70 or "_" in token:
            raise Invalid
        if base:
            return _wrapped(int(digits, int(base)))
        return _wrapped(
            int(token, 16 if token[:2] in ("0x", "0X") else 8 if token[0] == "0" else 10)
        )
    except ValueError:
        raise Invalid from None


class Evaluator:
    """Precedence climbing. `read` takes a variable's name and subscript."""

    def __init__(
        self,
        expression: str,
        read: Callable[[str, int], int | None],
        write: Callable[[str, int, int | None], None],
        depth: int = 0,
    ) -> None:
        self._tokens: list[str] = ["", *reversed(_TOKEN.findall(expression))]
        self._read, self._write = read, write
        self._depth = depth
        self._live: bool | None = True

    def value(self) -> int | None:
        result = self._sequence() if self._tokens[-1] else 0
        self._expect("")
        return result

    def _take(self, *tokens: str) -> str:
        return self._tokens.pop() if self._tokens[-1] in tokens else ""

    def _expect(self, token: str) -> None:
        if self._tokens.pop() != token:
            raise Invalid

    def _sequence(self) -> int | None:
        result = self._conditional()
        while self._take(","):
            result = self._conditional()
        return result

    def _only_if(self, wanted: bool | None, parse: Callable[[], int | None]) -> int | None:
        """Parse an operand that bash may skip, without its side effects if it does."""
        outer = self._live
        self._live = False if False in (outer, wanted) else outer and wanted
        result = self._deeper(parse)
        self._live = outer
        return result

    def _deeper(self, parse: Callable[[], int | None]) -> int | None:
        self._depth += 1
        if self._depth > limits.NESTING:
            raise Invalid
        result = parse()
        self._depth -= 1
        return result

    def _conditional(self) -> int | None:
        test = self._binary(0)
        if not self._take("?"):
            return test
        yes = self._only_if(None if test is None else test != 0, self._sequence)
        self._expect(":")
        no = self._only_if(None if test is None else test == 0, self._conditional)
        return None if test is None else yes if test else no

    def _binary(self, lowest: int) -> int | None:
        left = self._deeper(self._unary)
        while (level := _PRECEDENCE.get(self._tokens[-1], -1)) >= lowest:
            sign = self._tokens.pop()
            left = self._operation(sign, left, level + (sign != "**"))
        return left

    def _operation(self, sign: str, left: int | None, level: int) -> int | None:
        if sign not in ("&&", "||"):
            return self._apply(sign, left, self._deeper(lambda: self._binary(level)))
        decisive = sign == "||"
        needed = None if left is None else bool(left) != decisive
        right = self._only_if(needed, lambda: self._binary(level))
        if needed is False or (right is not None and bool(right) == decisive):
            return int(decisive)
        return None if left is None or right is None else int(not decisive)

    def _apply(self, sign: str, left: int | None, right: int | None) -> int | None:
        if left is None or right is None or self._live is False:
            return None
        return _wrapped(_BINARY[sign](left, right))

    def _unary(self) -> int | None:
        token = self._tokens[-1] and self._tokens.pop()
        if token in ("++", "--") and self._tokens[-1].isidentifier():
            name = self._tokens.pop()
            return self._store(name, 0, self._apply(token[0], self._read(name, 0), 1))
        if token in ("-", "+", "!", "~", "++", "--"):
            value = self._deeper(self._unary)
            if value is None:
                return None
            return _wrapped({"-": -value, "!": int(not value), "~": ~value}.get(token, value))
        if token == "(":
            value = self._sequence()
            self._expect(")")
            return value
        return self._variable(token) if token.isidentifier() else _number(token or "#")

    def _variable(self, name: str) -> int | None:
        index: int | None = 0
        if self._take("["):
            index = self._sequence()
            self._expect("]")
        if index is None:
            raise Invalid
        if self._take("="):
            return self._store(name, index, self._conditional())
        value = None if self._live is False else self._read(name, index)
        if sign := self._take(*_ASSIGNING):
            return self._store(name, index, self._apply(sign[:-1], value, self._conditional()))
        if sign := self._take("++", "--"):
            self._store(name, index, self._apply(sign[0], value, 1))
        return value

    def _store(self, name: str, index: int, value: int | None) -> int | None:
        if self._live is not False:
            self._write(name, index, value if self._live else None)
        return value

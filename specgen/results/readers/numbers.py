"""Numbers and delimited cells, as programs print them and spreadsheets save them."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from specgen.core.diagnostics import Span, SpecgenError

if TYPE_CHECKING:
    from _csv import Reader

DELIMITERS = ";\t|,"
"""The comma is last, so that a decimal comma does not pass for the delimiter."""
NUMBER = r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:nan|inf(?:inity)?))"
PRINTED = rf"(?:(?:np|numpy)\.\w+\(|tensor\()?({NUMBER})(?![\w.])"
"""A number as Python prints it: bare, or as in `np.float64(0.5)`. The group is the number."""
HOW_TO_WRITE = "write numbers like 1234.5"

_PLAIN = re.compile(NUMBER)
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?(?:[0-9]+,[0-9]*|,[0-9]+)(?:[eE][-+]?[0-9]+)?")
_OTHERWISE_GROUPED = re.compile(r"[-+]?[0-9]{1,3}(?:[\s,.'_][0-9]{3})+(?:[.,][0-9]+)?")
_ANY_UNIT = re.compile(r"([-+]?(?:[0-9]+ |[0-9]*[.,][0-9]+ ?))([^\W\d]+(?:/\w+)?)")
_USUAL_UNIT = re.compile(
    rf"({NUMBER}|{_GROUPED.pattern}) ?([nuµm]?s|sec|min|%|[kKMGT]i?B|[^\W\d]+/[^\W\d]+)"
)
_NO_VALUE = ("", "-", "n/a", "#n/a", "na", "none", "null")


def split_rows(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Reader:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def is_blank(cell: str) -> bool:
    return cell.lower() in _NO_VALUE


def is_numeral(word: str) -> bool:
    """Tell whether a word is a number. In free text, the comma of `5,` is punctuation."""
    forms = (_PLAIN, _GROUPED, _DECIMAL_COMMA)
    return word == word.strip(",") and any(form.fullmatch(word) for form in forms)


def has_decimal_comma(word: str) -> bool:
    """Whether the comma can only mark decimals, as in `0,5`."""
    return bool(_DECIMAL_COMMA.fullmatch(word)) and not _GROUPED.fullmatch(word)


def is_grouped(word: str) -> bool:
    """Whether the commas can only mark thousands, as in `1,234.5`."""
    return bool(_GROUPED.fullmatch(word)) and not _DECIMAL_COMMA.fullmatch(word)


def has_unread_groups(word: str) -> bool:
    """Whether it is a number such as `1 200`, which no function here reads."""
    return bool(_OTHERWISE_GROUPED.fullmatch(word))


def plain_number(word: str) -> float | None:
    return float(word) if _PLAIN.fullmatch(word) else None


def first_of_pair(word: str) -> float | None:
    """The latest value of `900.0/905.0`, which some loggers print with its running mean."""
    latest, _, mean = word.partition("/")
    return None if plain_number(mean.strip()) is None else plain_number(latest.strip())


def parse_number(text: str) -> float | None:
    """One number on its own. None for text. Refuses `1,234`, which could be read in two ways."""
    numbers, word = TableNumbers(), text.strip()
    value = numbers.parse(word) if is_numeral(word) else None
    numbers.refuse_unclear()
    return value


def has_unit(word: str) -> bool:
    """Whether it is a measurement such as `1.5 ms`, and cannot be a name such as `8KB`."""
    return bool(_ANY_UNIT.fullmatch(word))


def split_unit(word: str) -> tuple[float, str] | None:
    """The number and unit of `1.5 ms`, `100ms` or `93%`."""
    found = _USUAL_UNIT.fullmatch(word) or _ANY_UNIT.fullmatch(word)
    if found and (value := parse_number(found[1])) is not None:
        return value, found[2]
    return None


def with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


class TableNumbers:
    """Reads `1,234.5` and `0,5`. `1,234` has decimals only if the table's other cells show it."""

    def __init__(self) -> None:
        self._first_comma: tuple[str, int] | None = None
        self._decimal_commas = self._points = False

    def parse(self, word: str, line: int = 1) -> float | None:
        if _PLAIN.fullmatch(word):
            value = float(word)
        elif _DECIMAL_COMMA.fullmatch(word):
            self._first_comma = self._first_comma or (word, line)
            self._decimal_commas = self._decimal_commas or has_decimal_comma(word)
            return float(word.replace(",", "."))
        elif _GROUPED.fullmatch(word):
            value, self._points = float(word.replace(",", "")), True
        else:
            return None
        if "." in word:
            self._points = True
        return value

    def refuse_unclear(self, shown: str | None = None) -> None:
        """After the last cell, refuse a comma that could mark decimals or thousands."""
        if self._first_comma and (self._points or not self._decimal_commas):
            word, line = self._first_comma
            message = f"the comma in {word!r} could mark decimals or thousands"
            raise SpecgenError(message, Span(shown, line) if shown else None, hint=HOW_TO_WRITE)

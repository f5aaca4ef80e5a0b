"""The phrases that messages share: counts, lists, durations and "did you mean"."""

from __future__ import annotations

import re
from collections.abc import Iterable
from os.path import commonprefix

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_ANSI = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def listing(items: Iterable[object], most: int = 12) -> str:
    """`a, b, c`, cut off with a count past `most` items."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def duration(seconds: float) -> str:
    if seconds < 10 and seconds != int(seconds):
        return f"{seconds:.1f}s"
    minutes, second = divmod(round(seconds), 60)
    hour, minute = divmod(minutes, 60)
    parts = [f"{n}{unit}" for n, unit in ((hour, "h"), (minute, "m"), (second, "s")) if n]
    return " ".join(parts) or "0s"


def printable(text: str) -> str:
    """One line that a terminal shows as it is: control characters become their escapes."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def strip_ansi(text: str) -> str:
    """Without the codes that set a terminal's colours or move its cursor."""
    return _ANSI.sub("", text)


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` most likely stands for, if any is close."""
    from difflib import get_close_matches

    by_folded = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(word[:200].lower(), by_folded, 1, cutoff)
    return by_folded[matches[0]] if matches else None


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return a hint that names the nearest choice, if any is close."""
    meant = nearest(word, choices, cutoff)
    return f"did you mean {meant!r}?" if meant else None


def suggestion(word: str, choices: Iterable[str]) -> str | None:
    """Return a hint that names the nearest choice, or else all of them."""
    known = sorted(set(choices))
    return did_you_mean(word, known) or (f"choose from {listing(known)}" if known else None)


def is_typo_of(written: str, name: str) -> bool:
    """Whether one letter is added, dropped or changed, or two are swapped. Digits do not count."""
    start = len(commonprefix([written, name]))  # noqa: RUF071
    end = len(commonprefix([written[start:][::-1], name[start:][::-1]]))  # noqa: RUF071
    one, other = (each[start : len(each) - end] for each in (written, name))
    is_typo = max(len(one), len(other)) == 1 or (len(one) == 2 and one == other[::-1])
    return is_typo and not any(map(str.isdigit, one + other))

"""GitHub Actions workflow commands, with users' text escaped so that it stays text."""

from __future__ import annotations

from specgen.core.diagnostics import Span
from specgen.core.wording import printable


def github_annotation(
    level: str, message: str, *, title: str | None = None, span: Span | None = None
) -> str:
    """`level` is error, warning or notice."""
    place = {"file": span.path, "line": span.line, "col": span.column} if span else {}
    properties = {**place, **({"title": title} if title else {})}
    words = ",".join(
        f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
    )
    return f"::{level}{' ' * bool(words)}{words}::{_escaped(message)}"


def _escaped(text: str) -> str:
    return printable(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))

"""GitHub Actions workflow commands, in which users' text stays text, and step summaries."""

from __future__ import annotations

import os
from collections.abc import Callable

from specgen.core.diagnostics import Span
from specgen.core.wording import printable


def github_annotation(
    level: str, message: str, *, title: str | None = None, span: Span | None = None
) -> str:
    """Return the command for an annotation. `level` is error, warning or notice."""
    place = {"file": span.path, "line": span.line, "col": span.column} if span else {}
    properties = {**place, **({"title": title} if title else {})}
    words = ",".join(
        f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
    )
    return f"::{level}{' ' * bool(words)}{words}::{_escaped(message)}"


def add_step_summary(markdown: str, tell: Callable[[str], None]) -> None:
    """Add to the step's summary, in GitHub Actions only. A failure is only a note."""
    _append("GITHUB_STEP_SUMMARY", "the summary", markdown + "\n\n", tell)


def set_step_output(name: str, value: str, tell: Callable[[str], None]) -> None:
    """Set an output of the step, in GitHub Actions only."""
    _append("GITHUB_OUTPUT", f"the output {name}", f"{name}={value}\n", tell)


def _append(variable: str, what: str, text: str, tell: Callable[[str], None]) -> None:
    if path := os.environ.get(variable):
        try:
            with open(path, "a", encoding="utf-8") as stream:
                stream.write(text)
        except OSError as error:
            tell(f"note: cannot write {what} to {path}: {error.strerror}")


def _escaped(text: str) -> str:
    return printable(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))

"""The JSON that a script writes out for `ray job submit`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator

from specgen.core.diagnostics import Diagnostic
from specgen.core.registry import define
from specgen.shell.bash.words import HOLE, Source, Text, flag_value
from specgen.shell.commands import wrappers

RAY_JSON = define(
    "ray-json",
    "error",
    """The value of `--runtime-env-json` is not JSON, so Ray does not submit the job.

JSON needs a comma between two items, allows none after the last, and has only double quotes:

    ray job submit --runtime-env-json='{"env_vars": {"A": "1",}}' -- python3 train.py

Correct the text at the place that is shown.""",
    subject="Launch scripts",
)
_FLAG = "--runtime-env-json"


def invalid_json(lines: Iterable[tuple[Text, ...]]) -> Iterator[Diagnostic]:
    """Ray behind another program is left alone, as a second shell may take quotes off."""
    for words in lines:
        is_ray = wrappers.program_name(words[0]) == "ray"
        value = flag_value(wrappers.split(list(words))[0], _FLAG) if is_ray else None
        if not value or not (source := Source(value)).chars:
            continue
        try:
            json.loads(source.chars, parse_int=str)
        except RecursionError:
            continue
        except json.JSONDecodeError as error:
            if HOLE not in source.chars[error.pos : error.pos + 2]:  # That may be any JSON.
                message = f"the value of {_FLAG} is not JSON, so Ray refuses the job"
                yield RAY_JSON.at(source.span(error.pos), message, hint=_hint(error))


def _hint(error: json.JSONDecodeError) -> str:
    """Python's own words, and the place of a last comma, differ between its releases."""
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if (before[-1:] + "".join(rest.split())).startswith((",}", ",]")) or "trailing" in error.msg:
        return "remove the comma after the last item"
    return "a comma may be missing before this" if "','" in error.msg else "check the quotes"

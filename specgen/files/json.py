"""Reads JSON, and says where and why a text is not JSON."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from specgen.core import limits
from specgen.core.diagnostics import Span, SpecgenError
from specgen.files.text import read_text

_FAST_CHARACTERS = 16 * 2**20
"""orjson reserves 12 times the size of its input, and crashes where memory runs out."""


def read_json(path: Path, shown: str, hint: str | None = None) -> Any:
    """The value in `path`, which messages call `shown`. `hint` goes with a syntax error."""
    return parse_json(read_text(path, shown, limits.DATA_BYTES), shown, hint)


def parse_json(text: str, shown: str, hint: str | None = None) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        span = Span(shown, error.lineno, error.colno)
        rest = text[error.pos :].rstrip()
        in_a_number = error.msg.startswith("Expecting") and re.fullmatch("[-+.eE]*", rest)
        cut_off = in_a_number or error.msg.startswith("Unterminated")
        cause = "the file is cut off" if cut_off else error.msg.removesuffix(" at")
        if not text.strip():
            cause = "the file is empty"
        raise SpecgenError(f"this is not JSON: {cause}", span, hint=hint) from None
    except RecursionError:
        raise SpecgenError("the JSON nests too deeply", Span(shown), rule="over-limit") from None
    except ValueError:
        raise SpecgenError("the file holds a number too large", Span(shown), hint=hint) from None


def parse_bulk_json(text: str, shown: str) -> Any:
    """Parse a golden or results with orjson, which is worth its import for large texts.

    orjson refuses NaN and words its errors less well, so what it refuses is read again.
    """
    import orjson

    if len(text) <= _FAST_CHARACTERS:
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(text)
    return parse_json(text, shown)

"""Works out the answers that are not in the cache. Importing this loads the Python reader."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any

from specgen.frameworks.megatron.source.entry import Entry, read_entry
from specgen.frameworks.megatron.source.parser import ARGPARSE, Parser
from specgen.frameworks.megatron.source.stand_ins import KNOWN, skipped
from specgen.frameworks.megatron.source.startup import MODULE, StartUp
from specgen.frameworks.megatron.source.stored import restored, stored
from specgen.frameworks.megatron.source.verdict import Question, Verdict
from specgen.python.files import Files, Unreadable
from specgen.python.reader import Reader
from specgen.python.values import Builtin

_LITERAL = re.compile(r"""["'](--[\w-]+)["']""")


class Live:
    def __init__(self, files: Files) -> None:
        self._reader = Reader(files, KNOWN | ARGPARSE)
        self._passed: set[str] = set()
        self._read: dict[str, Entry] = {}
        self._restored: dict[str, Entry] = {}

    @cached_property
    def _base(self) -> tuple[Parser, str]:
        """Megatron's own parser, or why it cannot be read."""
        parser = Parser()
        outcome = self._reader.follow(
            lambda run: self._reader.call(run, MODULE, "parse_args"),
            hooks={"_get_field_docstrings": skipped(lambda _: {})},
            externals={"argparse.ArgumentParser": Builtin(parser.as_value)},
        )
        if parser.reached and parser.options:
            return parser, ""
        stopped = (f"{each.path}:{each.line}: {each.message}" for each in outcome.refusals)
        return parser, outcome.gave_up or next(stopped, "its parser cannot be followed")

    def _entry(self, path: str) -> Entry:
        if path not in self._read:
            base = self._base[0]
            self._read[path] = read_entry(self._reader, base, path) if path else Entry(base)
        return self._read[path]

    def flags(self, path: str) -> dict[str, Any]:
        """What the built-in rules need to know of an entry script's parser, as JSON."""
        base, problem = self._base
        if problem:
            return {"problem": problem, "followed": False}
        entry, files = self._entry(path), self._reader.files
        options = {option.spellings: option for option in entry.parser.options.values()}
        rows = self._reader.follow(
            lambda run: [[spellings, *option.row(run)] for spellings, option in options.items()]
        )
        if not rows.finished:
            return {"problem": rows.gave_up, "followed": False}
        literals: set[str] = set()
        for read in files.digests if entry.closed else ():
            with suppress(Unreadable):
                literals.update(_LITERAL.findall(files.text(read)))
        return {
            "problem": "",
            "rows": rows.value,
            "mentioned": sorted(literals - entry.parser.options.keys()),
            "whole": base.whole,
            "followed": entry.followed,
            "closed": entry.closed,
        }

    def parser(self, path: str) -> Any:
        """The rest of it, as JSON."""
        entry = self._entry(path)
        return self._reader.follow(lambda run: stored(self._reader, run, entry)).value

    def verdict(self, question: Question, parser: Callable[[], Any]) -> Verdict:
        path = question.entry
        if path not in self._restored:
            data = parser()
            self._restored[path] = self._reader.follow(
                lambda run: restored(self._reader, run, data, lambda: self._entry(path))
            ).value or self._entry(path)
        return StartUp(self._reader, self._restored[path], question, self._passed).verdict()

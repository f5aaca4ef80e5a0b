"""Works out the answers that are not in the cache. Importing this loads the Python reader."""

from __future__ import annotations

import re
from typing import Any

from specgen.frameworks.megatron.source.entry import Entry, read_entry
from specgen.frameworks.megatron.source.parser import ARGPARSE, Parser
from specgen.frameworks.megatron.source.stand_ins import KNOWN, skipped
from specgen.frameworks.megatron.source.startup import MODULE, StartUp
from specgen.frameworks.megatron.source.verdict import Question, Verdict
from specgen.python.files import Files
from specgen.python.reader import Reader
from specgen.python.values import Builtin

_LITERAL = re.compile(r"""["'](--[\w-]+)["']""")


class Live:
    def __init__(self, files: Files) -> None:
        self._reader = reader = Reader(files, KNOWN | ARGPARSE)
        self._base = Parser()
        outcome = reader.follow(
            lambda run: reader.call(run, MODULE, "parse_args"),
            hooks={"_get_field_docstrings": skipped(lambda _: {})},
            externals={"argparse.ArgumentParser": Builtin(self._base.as_value)},
        )
        stopped = (f"{each.path}:{each.line}: {each.message}" for each in outcome.refusals)
        self._problem = ""
        if not (self._base.reached and self._base.options):
            self._problem = outcome.gave_up or next(stopped, "its parser cannot be followed")
        self._passed: set[str] = set()
        self._entries = {"": Entry(self._base)}

    def _entry(self, path: str) -> Entry:
        if path not in self._entries:
            self._entries[path] = read_entry(self._reader, self._base, path)
        return self._entries[path]

    def parser(self, path: str) -> dict[str, Any]:
        """The parser of an entry script, as JSON."""
        if self._problem:
            return {"problem": self._problem, "rows": [], "followed": False, "closed": False}
        entry = self._entry(path)
        options = {option.spellings: option for option in entry.parser.options.values()}
        rows = self._reader.follow(
            lambda run: [[spellings, *option.row(run)] for spellings, option in options.items()]
        )
        files = self._reader.files
        texts = (files.text(path) for path, found in files.digests.items() if found)
        literals = (
            {flag for text in texts for flag in _LITERAL.findall(text)} if entry.closed else set()
        )
        mentioned = sorted(literals - entry.parser.options.keys())
        return {
            "problem": "",
            "rows": rows.value,
            "mentioned": mentioned,
            "whole": self._base.whole,
            "followed": entry.followed,
            "closed": entry.closed,
        }

    def verdict(self, question: Question) -> Verdict:
        return StartUp(self._reader, self._entry(question.entry), question, self._passed).verdict()

"""Works out the answers that are not in the cache. Importing this loads the Python reader."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from specgen.frameworks.megatron.source.entry import MegatronEntry, read_entry
from specgen.frameworks.megatron.source.later import AfterStartUp
from specgen.frameworks.megatron.source.stand_ins import HARMLESS_LATER, KNOWN, KNOWN_LATER
from specgen.frameworks.megatron.source.startup import MODULE, StartUp
from specgen.frameworks.megatron.source.stored import restored, stored
from specgen.frameworks.megatron.source.verdict import Question, Verdict
from specgen.python.files import Files, Unreadable
from specgen.python.outcome import Outcome
from specgen.python.reader import Reader
from specgen.python.stand_ins import skipped
from specgen.python.stand_ins.argparse import Parser
from specgen.python.values import Builtin

_LITERAL = re.compile(r"""--(?<=["']--)[\w-]+(?=["'])""")


class SourceReader:
    def __init__(self, files: Files, later_files: Files) -> None:
        self._reader = Reader(files, KNOWN)
        self._later_reader = Reader(
            later_files, KNOWN_LATER, trusting=True, harmless=HARMLESS_LATER
        )
        self._latest: StartUp | None = None
        self._calls: dict[str, Outcome] = {}
        self._read: dict[str, MegatronEntry] = {}
        self._restored: dict[str, MegatronEntry] = {}
        self._literals: dict[str, list[str]] = {}
        self._on_any_gpu: dict[str, Verdict] = {}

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

    def _entry(self, path: str) -> MegatronEntry:
        if path not in self._read:
            base = self._base[0]
            self._read[path] = read_entry(self._reader, base, path) if path else MegatronEntry(base)
        return self._read[path]

    def _added(self, path: str) -> Parser:
        """Return the options that the script adds. Without a script, return Megatron's own."""
        return self._entry(path).parser.without(self._base[0]) if path else self._base[0]

    def flags(self, path: str) -> dict[str, Any]:
        """Return what the built-in rules need to know of an entry script's parser, as JSON."""
        base, problem = self._base
        if problem:
            return {"problem": problem, "followed": False}
        entry = self._entry(path)
        options = {option.spellings: option for option in self._added(path).options.values()}
        rows = self._reader.follow(
            lambda run: [[spellings, *option.row(run)] for spellings, option in options.items()]
        )
        if not rows.finished:
            return {"problem": rows.gave_up, "followed": False}
        return {
            "problem": "",
            "rows": rows.value,
            "mentioned": sorted(
                self._mentioned() - entry.parser.options.keys() if entry.closed else ()
            ),
            "whole": base.whole,
            "followed": entry.followed,
            "closed": entry.closed,
        }

    def _mentioned(self) -> set[str]:
        """Return the flags that are written in the files read so far."""
        files = self._reader.files
        for path in files.digests.keys() - self._literals.keys():
            self._literals[path] = []
            with suppress(Unreadable):
                self._literals[path] = _LITERAL.findall(files.text(path))
        return set().union(*self._literals.values())

    def parser(self, path: str) -> Any:
        """Return the rest of what is known of that parser, as JSON."""
        entry = self._entry(path)._replace(parser=self._added(path))
        return self._reader.follow(lambda run: stored(self._reader, run, entry)).value

    def _restore(self, path: str, parser: Callable[[str], Any]) -> MegatronEntry:
        if path not in self._restored:
            base, data = self._restore("", parser).parser if path else Parser(), parser(path)
            self._restored[path] = self._reader.follow(
                lambda run: restored(self._reader, run, data, base, lambda: self._entry(path))
            ).value or self._entry(path)
        return self._restored[path]

    def verdict(self, question: Question, parser: Callable[[str], Any]) -> Verdict:
        """Follow start-up. `parser` returns the stored result of the method of that name."""
        key = repr(question._replace(generation=None))
        if key in self._on_any_gpu:
            return self._on_any_gpu[key]
        entry = self._restore(question.entry, parser)
        self._latest = start_up = StartUp(self._reader, entry, question, self._calls)
        verdict = start_up.verdict()
        if not start_up.asked_for_gpu:
            self._on_any_gpu[key] = verdict
        return verdict

    def later(self, question: Question, parser: Callable[[str], Any]) -> Verdict:
        """Follow the code after start-up, for GPUs of any generation."""
        start_up = self._latest
        if start_up is None or start_up.question._replace(generation=None) != question:
            entry = self._restore(question.entry, parser)
            start_up = StartUp(self._reader, entry, question, self._calls)
            start_up.only_validates = True
            start_up.verdict()
        self._later_reader.files.digests.update(self._reader.files.digests)
        return AfterStartUp(self._later_reader, start_up).verdict()

    def config_class(self, name: str, given: Mapping[str, str]) -> list[Any]:
        """Return the refusals of a config class, and why it was not followed in full."""
        from specgen.frameworks.megatron.source.classes import follow_class

        outcome = follow_class(self._reader, name, given)
        return [outcome.refusals, outcome.gave_up]

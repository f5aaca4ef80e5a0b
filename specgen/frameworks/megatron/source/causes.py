"""Turns the names that a refusal depends on into the launch's own flags and variables."""

from __future__ import annotations

from specgen.frameworks.megatron.source.verdict import WORLD_SIZE, Question
from specgen.python.outcome import Refusal
from specgen.python.stand_ins.argparse import Parser


class Causes:
    def __init__(self, parser: Parser, question: Question) -> None:
        self._env = question.env
        self._flags: dict[str, list[str]] = {}
        """By the argument that they set."""
        for flag in question.flags:
            self._flags.setdefault(parser.options[flag].dest, []).append(flag)

    def of(self, refusal: Refusal) -> Refusal:
        read, around = self.among(refusal.read), self.among(refusal.around)
        words = refusal.message.replace("-", "_").replace("=", " ").replace(",", " ").split()
        mentioned = self.among([word.strip("_`'\".:()") for word in words if "_" in word])
        around = [flag for flag in dict.fromkeys([*around, *mentioned]) if flag not in read]
        return refusal._replace(message=refusal.message[:600], read=read, around=around)

    def among(self, names: list[str]) -> list[str]:
        found: list[str] = []
        for name in names:
            found += self._flags.get(name, ())
            if name in self._env or name == WORLD_SIZE:
                found.append(name)
        return found

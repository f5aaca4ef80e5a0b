"""One Megatron source tree, with the answers that it has given kept in a cache."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from specgen.core.diagnostics import Stage
from specgen.files import reads
from specgen.frameworks.answers import Answers, reader_version
from specgen.frameworks.megatron.claim import is_pretraining
from specgen.frameworks.megatron.flags import Flag, find_flag
from specgen.frameworks.megatron.source import ARGUMENTS
from specgen.frameworks.megatron.source.verdict import Question, Verdict
from specgen.frameworks.megatron_launch import MegatronLaunch
from specgen.python.files import Files

if TYPE_CHECKING:
    from specgen.frameworks.megatron.source.follow import SourceReader
    from specgen.frameworks.megatron.source.stored import Listed

_LATER = "later verdicts"


class MegatronSource:
    def __init__(self, root: Path, project_root: Path, release: int) -> None:
        self.root, self._project_root, self._release = root, project_root, release
        self._files = Files(root, whole=[ARGUMENTS])
        self._later_files = Files(root)
        """Kept apart, so that an edit of the model's code leaves start-up's answers valid."""
        self._noted = 0
        self._programs: dict[str | None, Program] = {}
        self._answers: dict[str, Answers] = {}

    def shown(self, path: str = ".") -> str:
        """Return a path in the source, as the project's findings name it."""
        relative = os.path.relpath(self.root / path, self._project_root)
        return str(self.root / path) if relative.startswith("../..") else relative

    def program(self, launch: MegatronLaunch) -> Program:
        if launch.entry not in self._programs:
            path = self._entry_path(launch.entry) if launch.entry else ""
            own = self._own_program
            self._programs[launch.entry] = Program(self, path, self._release, own) if path else own
        return self._programs[launch.entry]

    @cached_property
    def _own_program(self) -> Program:
        return Program(self, "", self._release, None)

    def _entry_path(self, entry: str) -> str:
        """Find the entry. A path in an image, or with an unknown part, is matched by its end."""
        parts = PurePosixPath(entry).parts
        loose = entry.startswith("/") or "..." in entry or "$" in entry
        ends = ["/".join(parts[at:]) for at in range(loose, len(parts) if loose else 1)]
        for end in ends if entry.endswith(".py") else ():
            for folder in (self._project_root, self.root):
                if reads.is_file(folder / end):
                    return os.path.relpath(folder / end, self.root)
        return ""

    @cached_property
    def _reader(self) -> SourceReader:
        from specgen.frameworks.megatron.source.follow import SourceReader

        return SourceReader(self._files, self._later_files)

    def answer(self, topic: str, question: object, work: Callable[[SourceReader], Any]) -> Any:
        """Return a cached answer. Each topic has its own file, so a run loads only what it
        needs."""
        if topic not in self._answers:
            files = self._later_files if topic == _LATER else self._files
            version = f"{reader_version(Path(__file__).parent)} {files.digest(ARGUMENTS)}"
            self._answers[topic] = Answers(f"megatron {topic} {version}", files)
        return self._answers[topic].get(question, lambda: work(self._reader))

    def note_files(self) -> None:
        """Tell the hook's map that a launch depends on them, even if the cache answered."""
        if reads.is_recording():
            later = list(self._later_files.digests)
            for path in (*self._files.digests, *later[self._noted :]):
                reads.note(self.root / path)
            self._noted = len(later)  # They are hundreds, and once is enough for every launch.


class Program:
    """The source as one entry script starts it."""

    def __init__(
        self, source: MegatronSource, path: str, release: int, base: Program | None
    ) -> None:
        """`base` is Megatron without a script. Only what a script adds to it is stored."""
        self.source, self.path, self._release, self._base = source, path, release, base
        self.reshaped: set[str] = set()
        """Of the flags looked up so far, those whose values the built-in rules do not expect."""
        self._found: dict[str, Flag | None] = {}

    @cached_property
    def _parser(self) -> Any:
        return self.source.answer(
            f"flags {self.path}", None, lambda reader: reader.flags(self.path)
        )

    @property
    def problem(self) -> str:
        """Why its parser cannot be read, so that the source cannot be used at all."""
        problem = (self._base and self._base.problem) or str(self._parser["problem"])
        self.source.note_files()
        return problem

    @property
    def followed(self) -> bool:
        return bool(self._parser["followed"])

    @property
    def closed(self) -> bool:
        """Whether it is known to refuse every flag that its parser lacks."""
        return bool(self._parser["closed"])

    def refuses(self, flag: str) -> bool:
        """Whether the parser surely lacks the flag. One that a read file names may exist."""
        return self.closed and flag not in self._parser["mentioned"]

    @cached_property
    def rows(self) -> dict[str, list[Any]]:
        own = {spelling: row for row in self._parser["rows"] for spelling in row[0]}
        return self._base.rows | own if self._base else own

    @property
    def listing(self) -> dict[str, Listed]:
        """For each spelling, how the help lists it."""
        from specgen.frameworks.megatron.source.stored import listed

        own = listed(self._stored(self.path))
        return self._base.listing | own if self._base else own

    def _stored(self, path: str) -> Any:
        return self.source.answer(f"parser {path}", None, lambda reader: reader.parser(path))

    def flag(self, spelling: str) -> Flag | None:
        """Return the source's flag, under the name that the built-in rules have for it."""
        if spelling not in self._found:
            row, flag = self.rows.get(spelling), None
            if row is not None:
                built_in = filter(None, (find_flag(each, self._release) for each in row[0]))
                name = next((each.name for each in built_in if each.name in row[0]), row[0][0])
                flag = Flag(name, *row[1:])
                if not _same_kind(flag, find_flag(name, self._release)):
                    self.reshaped.add(name)
            elif not self._parser["whole"]:
                flag = find_flag(spelling, self._release)
            self._found[spelling] = flag
        return self._found[spelling]

    def is_trusted(self, launch: MegatronLaunch) -> bool:
        """Whether the launch surely gets to the checks as they are followed here."""
        if launch.entry:
            return self.followed or is_pretraining(launch.entry)
        return launch.mode == "pretraining"

    def verdict(self, question: Question, stage: Stage) -> Verdict:
        parser = self._stored
        if stage == "later":
            anywhere = question._replace(generation=None)
            answer = self.source.answer(
                _LATER, anywhere, lambda reader: reader.later(anywhere, parser)
            )
        else:
            answer = self.source.answer(
                "verdicts", question, lambda reader: reader.verdict(question, parser)
            )
        self.source.note_files()
        return Verdict.from_json(answer)


def _same_kind(own: Flag, built_in: Flag | None) -> bool:
    """Whether the built-in rules can compute with the values of the source's flag."""
    kinds = {
        (each.takes_value, each.nargs is None, each.type in ("int", "float"))
        for each in (own, built_in or own)
    }
    return len(kinds) == 1

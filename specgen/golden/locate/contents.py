"""What a results folder or zip holds: jobs' folders, and artifacts of Megatron-LM's CI."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.golden.locate.outputs import PERF_RESULTS, stored_names
from specgen.golden.locate.zips import Zips, is_zip
from specgen.results.folder import OUTPUT_FOLDER, RUN_FILE, RUNNING_FILE, STATUS_FILE

_VALUES_FILE = re.compile(r"(golden_values|generations).*\.json")
_RESULTS_FILE = re.compile(
    rf"{_VALUES_FILE.pattern}|(metrics|results)\.(jsonl?|[ct]sv)|.*tfevents.*"
)
_GITHUB = (
    re.compile(r"logs-(.+?)-([0-9]{1,20})(?:-[0-9a-f]{8}-[-0-9a-f]+)?"),
    re.compile(r"logs-(.+?)-([0-9]{1,20})\b.*"),
)
_GITLAB = re.compile(r"iteration=([0-9]{1,9})/([^/]+)/assets/basic/([^/]+)$")


class Artifact(NamedTuple):
    attempt: tuple[int, int]
    name: str
    """That of a test case or a job, hyphenated."""
    folder: Path
    files: list[Path]
    """Those that hold a run's values. A job that crashed leaves none."""


class Contents:
    def __init__(self, top: Path, job_ids: Collection[str], zips: Zips) -> None:
        self.jobs: dict[str, list[Path]] = {}
        """The folders that `specgen run` wrote, by job id."""
        self.artifacts: list[Artifact] = []
        self.loose: list[Path] = []
        """Files with the name of results, in a folder that names no job."""
        self.empty_zips: list[Path] = []
        self.unreadable: list[SpecgenError] = []
        self._ids, self._zips = job_ids, zips
        self._visit(top, 0)

    def _visit(self, folder: Path, depth: int, *, in_artifact: bool = False) -> None:
        try:
            names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
        except PermissionError:
            return
        artifact = _artifact(folder, names)
        in_artifact = in_artifact or bool(artifact and artifact.files)
        known, loose = len(self.artifacts), len(self.loose)
        for path in (folder / name for name in names if name != "__MACOSX"):
            if path.is_dir():
                if not in_artifact and self._is_job_folder(path, depth):
                    self.jobs.setdefault(path.name, []).append(path)
                elif depth + 1 < limits.FOLDER_DEPTH and not path.is_symlink():
                    self._visit(path, depth + 1, in_artifact=in_artifact)
            elif is_zip(path):
                if not in_artifact and RUN_FILE not in names and path.is_file():
                    self._open(path, depth + 1)
            elif not in_artifact and _RESULTS_FILE.fullmatch(path.name):
                self.loose.append(path)
        # A zip can hold a folder of its own name, and is then only a wrapper.
        if artifact and (artifact.files or len(self.artifacts) == known):
            self.artifacts.append(artifact)
            del self.loose[loose:]

    def _open(self, path: Path, depth: int) -> None:
        before = self._count()
        try:
            if depth < limits.FOLDER_DEPTH:
                self._visit(self._zips.unpack(path), depth)
        except SpecgenError as error:
            self.unreadable.append(error)
        if self._count() == before:
            self.empty_zips.append(path)

    def _count(self) -> int:
        others = (*self.artifacts, *self.loose, *self.empty_zips, *self.unreadable)
        return len(others) + sum(map(len, self.jobs.values()))

    def _is_job_folder(self, path: Path, depth: int) -> bool:
        if depth == 0 and path.name in self._ids:
            return True
        marks = [os.path.exists(path / name) for name in (STATUS_FILE, RUNNING_FILE, OUTPUT_FOLDER)]
        expected = path.name in self._ids or os.path.exists(path.parent / RUN_FILE)
        return sum(marks) >= (1 if expected else 2)


def _artifact(folder: Path, names: list[str]) -> Artifact | None:
    if gitlab := _GITLAB.search(folder.absolute().as_posix()):
        restart = int(gitlab[2]) if re.fullmatch("[0-9]{1,9}", gitlab[2]) else 0
        attempt, name = (int(gitlab[1]), restart), gitlab[3]
    elif github := next(filter(None, (each.fullmatch(folder.name) for each in _GITHUB)), None):
        attempt, name = (int(github[2]), 0), github[1]
    else:
        return None
    # The second run of a resume test goes with the first.
    second = {stored_names(each, 2)[0] for each in names}
    stored = [folder / n for n in names if _VALUES_FILE.fullmatch(n) and n not in second]
    files = list(filter(os.path.isfile, [*stored, folder / PERF_RESULTS]))
    return Artifact(attempt, hyphenated(name), folder, files)


def hyphenated(name: str) -> str:
    return name.lower().replace("_", "-")

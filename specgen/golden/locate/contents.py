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
_OTHER_ARCHIVE = re.compile(r"(?i).*\.(tar(\.\w+)?|t[gx]z|7z|rar)")
_DOWNLOADING = re.compile(r"(?i).*\.zip\.(crdownload|part|partial)")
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
        self.unread: list[tuple[Path, str]] = []
        """What may hold results and is not searched or matched with a job, with the reason."""
        self.unreadable: list[SpecgenError] = []
        self._ids, self._zips = job_ids, zips
        self._visit(top, 0)
        self._take_single_job(top)

    def _visit(self, folder: Path, depth: int, *, in_artifact: bool = False) -> None:
        try:
            names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
        except PermissionError:
            self.unread.append((folder, "there is no permission to read it"))
            return
        artifact = _artifact(folder, names)
        in_artifact = in_artifact or bool(artifact and artifact.files)
        known = len(self.artifacts)
        for path in (folder / name for name in names if name != "__MACOSX"):
            if path.is_dir():
                if not in_artifact and self._is_job_folder(path, depth):
                    self.jobs.setdefault(path.name, []).append(path)
                elif reason := _why_not_entered(path, depth + 1, in_artifact=in_artifact):
                    self.unread.append((path, reason))
                else:
                    self._visit(path, depth + 1, in_artifact=in_artifact)
            elif in_artifact:
                continue
            elif reason := _why_not_read(path, beside_run=RUN_FILE in names):
                self.unread.append((path, reason))
            elif is_zip(path):
                self._open(path, depth + 1)
        # A zip can hold a folder of its own name, and is then only a wrapper.
        if artifact and (artifact.files or len(self.artifacts) == known):
            self.artifacts.append(artifact)
            # Values in a subfolder show that the job did not crash.
            inside = self._forget_unread(folder)
            self.unread += (each for each in inside if _VALUES_FILE.fullmatch(each[0].name))

    def _open(self, path: Path, depth: int) -> None:
        before = self._count()
        try:
            if depth < limits.FOLDER_DEPTH:
                folder = self._zips.unpack(path)
                self._visit(folder, depth)
                self._take_single_job(folder)
        except SpecgenError as error:
            self.unreadable.append(error)
        if self._count() == before:
            self.unread.append((path, "it holds no job's folder and no CI artifact"))

    def _take_single_job(self, folder: Path) -> None:
        """Add a results folder or a zip that is itself one job's folder."""
        if folder.name in self._ids and self._is_job_folder(folder, 1):
            self.jobs.setdefault(folder.name, []).append(folder)
            self._forget_unread(folder)

    def _forget_unread(self, folder: Path) -> list[tuple[Path, str]]:
        """Remove and return the unread files inside a result, as they are a part of it."""
        inside = []
        while self.unread and self.unread[-1][0].is_relative_to(folder):
            inside.append(self.unread.pop())
        return inside[::-1]

    def _count(self) -> int:
        others = len(self.artifacts) + len(self.unread) + len(self.unreadable)
        return others + sum(map(len, self.jobs.values()))

    def _is_job_folder(self, path: Path, depth: int) -> bool:
        if depth == 0 and path.name in self._ids:
            return True
        marks = [os.path.exists(path / name) for name in (STATUS_FILE, RUNNING_FILE, OUTPUT_FOLDER)]
        expected = path.name in self._ids or os.path.exists(path.parent / RUN_FILE)
        return sum(marks) >= (1 if expected else 2)


def _why_not_entered(folder: Path, depth: int, *, in_artifact: bool) -> str | None:
    if depth >= limits.FOLDER_DEPTH:
        return f"it lies deeper than the limit of {limits.FOLDER_DEPTH} folders"
    # Any other link may lead to a data set, or in a circle.
    if folder.is_symlink() and (in_artifact or not _is_whole_artifact(folder)):
        return "it is a link to a folder; give that folder to --results"
    return None


def _is_whole_artifact(folder: Path) -> bool:
    artifact = _artifact(folder, [path.name for path in folder.glob("*.json")])
    return bool(artifact and artifact.files)


def _why_not_read(file: Path, *, beside_run: bool) -> str | None:
    """Say why a file that may hold results is not read. None for a good zip or any other file."""
    if is_zip(file) and not file.is_file():
        return "it is a broken link"
    if is_zip(file) and beside_run:
        return "it lies in a folder of `specgen run`; give the zip itself to --results"
    if _OTHER_ARCHIVE.fullmatch(file.name):
        return "only zips are opened; unpack it first"
    if _RESULTS_FILE.fullmatch(file.name):
        place = "at the top of a folder or zip named logs-TEST_CASE-RUN"
        return f"it is neither in JOB_ID/output nor {place}"
    if _DOWNLOADING.fullmatch(file.name):
        return "its download has not finished"
    if _GITHUB[0].fullmatch(file.name):
        return "only a file whose name ends in .zip is opened"
    return None


def _artifact(folder: Path, names: list[str]) -> Artifact | None:
    if gitlab := _GITLAB.search(folder.absolute().as_posix()):
        restart = re.fullmatch("(?:restart=)?([0-9]{1,9})", gitlab[2])
        attempt, name = (int(gitlab[1]), int(restart[1]) if restart else 0), gitlab[3]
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
    """The name of a unit test is a glob, and GitHub's artifact has a hyphen for `/` and `*`."""
    return re.sub("[_/*]", "-", name.lower())

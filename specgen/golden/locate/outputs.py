"""Finds a job's results: in its output folder, and among downloaded CI artifacts."""

from __future__ import annotations

import filecmp
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.wording import listing
from specgen.golden.locate.provenance import Found, examine
from specgen.recipes.job import Job
from specgen.results.folder import LOG_FILE, OUTPUT_FOLDER, RUN_FILE, read_record
from specgen.results.readers import event_files, read_run, tensorboard, walk
from specgen.results.values import NoResults, Values
from specgen.suite.suite import Suite

PERF_RESULTS = "perf_results/results.json"


class Output(NamedTuple):
    """A job's $OUTPUT_PATH, and what is known of where its results lie."""

    folder: Path
    shown: str
    golden_name: str
    stated: str | None = None
    """The recipe's `results`."""
    resumes: bool = False

    def read(self, run: int = 1) -> Values:
        """The results of the first run, or of the second run of a resume test."""
        if not self.folder.is_dir():
            raise NoResults("the folder does not exist", Span(self.shown))
        for place in self._places(run):
            if os.path.exists(self.folder / place):
                return read_run(self.folder / place, self._show(place))
        if self.stated:
            wanted = self._show(next(self._places(run)))
            raise NoResults("the recipe's `results` does not exist", Span(wanted))
        return self._resumed(run) if self.resumes else self._single()

    def _show(self, place: str | Path) -> str:
        return os.path.normpath(os.path.join(self.shown, place))

    def _places(self, run: int) -> Iterator[str]:
        if self.stated:
            stated = re.sub(r"^\$\{?OUTPUT_PATH\}?/*", "", self.stated)
            # Only the job's own folder is emptied before it starts, so any other may be stale.
            place = os.path.normpath(stated)
            if place.split("/")[0] in ("", "..") and place != f"../{LOG_FILE}":
                hint = "have the job write, or copy, its results there"
                message = f"the recipe's `results`, {self.stated}, is not under $OUTPUT_PATH"
                raise SpecgenError(message, hint=hint)
            if self.resumes:
                yield from (os.path.join(f"run_{run}", stated), os.path.join(stated, f"run_{run}"))
            else:
                yield stated
            return
        yield from stored_names(self.golden_name, run)
        # Megatron-LM's driver gives each repeat a numbered folder, and keeps the last one's values.
        repeats = [name for name in os.listdir(self.folder) if re.fullmatch("[0-9]{1,6}", name)]
        last = os.path.join(max(repeats, key=int), "tensorboard") if repeats else "tensorboard"
        if self.resumes:
            yield from (f"run_{run}", os.path.join(last, f"run_{run}"))
        elif repeats:
            yield last

    def _single(self) -> Values:
        try:
            return read_run(self.folder, self.shown)
        except NoResults as nothing:
            log = self.folder.parent / LOG_FILE
            if self.folder.name != OUTPUT_FOLDER or not log.is_file():
                raise
            try:
                return read_run(log, self._show(f"../{LOG_FILE}"))
            except SpecgenError:
                raise nothing from None

    def _resumed(self, run: int) -> Values:
        named = [where for where, _ in walk(self.folder) if where.name in ("run_1", "run_2")]
        for where in named:
            if where.name == f"run_{run}":
                return read_run(where, self._show(where.relative_to(self.folder)))
        # Older drivers put both runs of every repeat in one folder, an event file each.
        paths, shown = ([], "") if named else event_files(self.folder, self.shown)
        files = tensorboard.read_event_files(paths, shown) if paths else []
        if files and len(files) % 2 == 0:
            return tensorboard.merge([files[-2:][run - 1]], shown)
        if run == 1 and not named:
            return self._single()
        hint = "a resume test leaves its first run in run_1/ and the resumed one in run_2/"
        raise NoResults(f"the folder has no run_{run}", Span(self.shown), hint=hint)


def stored_names(golden_name: str, run: int = 1) -> list[str]:
    """The files in which Megatron-LM's drivers leave a run's values."""
    if golden_name == "baseline_values.json":
        return [PERF_RESULTS]
    if run == 2:
        return [golden_name.removesuffix(".json") + "_2nd.json"]
    return [golden_name, golden_name.replace("golden_values", "generations")]


class ResultsFolder:
    """What `specgen run` wrote, or artifacts downloaded from Megatron-LM's GitHub or GitLab CI."""

    def __init__(self, path: Path, suite: Suite, jobs: Sequence[Job]) -> None:
        if not path.is_dir():
            fault = "is a file" if path.exists() else "does not exist"
            raise SpecgenError(f"the results folder {path} {fault}")
        self.path, self.suite = path, suite
        self._namesakes: dict[str, list[Job]] = {}
        for job in jobs:
            self._namesakes.setdefault(_hyphenated(job.test_case or job.name), []).append(job)

    def own(self, job: Job) -> Found | None:
        """The results in the folder that has the job's id."""
        folder = self.path / job.id
        return examine(self.suite, job, folder, self._last_run) if folder.is_dir() else None

    def find(self, job: Job) -> Found | None:
        if own := self.own(job):
            return own
        case = _hyphenated(job.test_case or job.name)
        cluster = _hyphenated(f"{case}-{job.environment}-{job.platform}")
        golden = self.suite.wiring(job).golden or ""
        for key in (_hyphenated(job.name), cluster, case):
            note = ""
            for attempts in self._artifacts.get(key, {}).values():
                stored = {folder: path for folder in attempts if (path := _stored(folder, golden))}
                # It may be another platform's, so it does not void the ones before it.
                for folder in attempts:
                    if not any(folder.glob("g*.json")) and not (folder / PERF_RESULTS).exists():
                        which = "another" if stored else "a later"
                        note = f"{which} attempt left no results: {folder.relative_to(self.path)}"
                if stored:
                    folder = next(iter(stored))
                    self._refuse_namesakes(job, golden, folder, by_case=key == case)
                    self._refuse_unordered(stored)
                    return Found(folder, note=note)
        return None

    def _refuse_unordered(self, stored: Mapping[Path, Path]) -> None:
        """GitHub gives a job that is run again the same run id, and a download keeps no times."""
        first, *others = stored.values()
        if not all(filecmp.cmp(first, other, shallow=False) for other in others):
            names = listing((folder.relative_to(self.path) for folder in stored), 3)
            message = f"several attempts differ, and nothing says which is the latest: {names}"
            raise SpecgenError(message, hint="delete all but one")

    def _refuse_namesakes(self, job: Job, golden: str, folder: Path, *, by_case: bool) -> None:
        """An artifact's name leaves out the model, and a benchmark's the platform too."""
        rivals = [
            other.id
            for other in self._namesakes[_hyphenated(job.test_case or job.name)]
            if os.path.basename(path := self.suite.wiring(other).golden or "")
            == os.path.basename(golden)
            if (path, other.platform) != (golden, job.platform)
            if by_case or other.name == job.name
        ]
        if rivals:
            message = f"these results could also be those of {listing(rivals, 3)}"
            hint = "select one with --model or --platform"
            raise SpecgenError(message, Span(str(folder)), hint=hint)

    @cached_property
    def _last_run(self) -> dict[str, Any] | None:
        return read_record(self.path / RUN_FILE)

    @cached_property
    def _artifacts(self) -> dict[str, dict[tuple[int, int], list[Path]]]:
        """By the name that they carry, then by attempt, the latest first."""
        found = []
        for folder, _ in walk(self.path):
            github = re.fullmatch(
                r"logs-(.+?)-([0-9]{1,20})(?:-[0-9a-f]{8}-[-0-9a-f]+)?", folder.name
            )
            github = github or re.fullmatch(r"logs-(.+?)-([0-9]{1,20})\b.*", folder.name)
            gitlab = re.search(
                r"iteration=([0-9]{1,9})/([^/]+)/assets/basic/([^/]+)$",
                folder.absolute().as_posix(),
            )
            if gitlab:
                restart = int(gitlab[2]) if re.fullmatch("[0-9]{1,9}", gitlab[2]) else 0
                found.append(((int(gitlab[1]), restart), gitlab[3], folder))
            elif github:
                found.append(((int(github[2]), 0), github[1], folder))
        artifacts: dict[str, dict[tuple[int, int], list[Path]]] = {}
        for attempt, name, folder in sorted(found, reverse=True):
            artifacts.setdefault(_hyphenated(name), {}).setdefault(attempt, []).append(folder)
        return artifacts


def _stored(folder: Path, golden: str) -> Path | None:
    paths = (folder / name for name in stored_names(os.path.basename(golden)))
    return next(filter(Path.is_file, paths), None)


def _hyphenated(name: str) -> str:
    return name.lower().replace("_", "-")

"""Finds a job's results in its output folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from specgen.core.diagnostics import Span, SpecgenError
from specgen.files.nodes import Scalar, elements
from specgen.recipes.model_config import ModelConfig
from specgen.results.folder import LOG_FILE, OUTPUT_FOLDER
from specgen.results.readers import event_files, read_run, tensorboard, walk
from specgen.results.readers.ending import hidden_crash
from specgen.results.readers.patterns import Patterns, compile_pattern
from specgen.results.values import NoResults, RunFault, Values

PERF_RESULTS = "perf_results/results.json"


class Output(NamedTuple):
    """A job's $OUTPUT_PATH, and what is known of where its results lie."""

    folder: Path
    shown: str
    golden_name: str
    stated: str | None = None
    """The recipe's `results`."""
    resumes: bool = False
    patterns: Patterns = ()

    def read(self, run: int = 1) -> Values:
        """The results of the first run, or of the second run of a resume test."""
        values = self._read(run)
        if crash := job_crash(self.folder):
            values.faults += (crash,)
        is_of_a_job = self.folder.name == OUTPUT_FOLDER and (self.folder.parent / LOG_FILE).exists()
        return values.of_ended_writer() if is_of_a_job else values

    def _read(self, run: int) -> Values:
        if not self.folder.is_dir():
            raise NoResults("the folder does not exist", Span(self.shown))
        for place in self._places(run):
            if os.path.exists(self.folder / place):
                return read_run(self.folder / place, self._show(place), self.patterns)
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
        yield from stored_names(self.golden_name, run) if self.golden_name else ()
        # Megatron-LM's test scripts number each repeat's folder, and keep the last one's values.
        repeats = [name for name in os.listdir(self.folder) if re.fullmatch("[0-9]{1,6}", name)]
        last = os.path.join(max(repeats, key=int), "tensorboard") if repeats else "tensorboard"
        if self.resumes:
            yield from (f"run_{run}", os.path.join(last, f"run_{run}"))
        elif repeats:
            yield last

    def _single(self) -> Values:
        try:
            return read_run(self.folder, self.shown, self.patterns)
        except NoResults as nothing:
            log = self.folder.parent / LOG_FILE
            if self.folder.name != OUTPUT_FOLDER or not log.is_file():
                raise
            try:
                return read_run(log, self._show(f"../{LOG_FILE}"), self.patterns)
            except SpecgenError as error:
                if self.patterns or error.rule == "over-limit":
                    raise
                raise nothing from None

    def _resumed(self, run: int) -> Values:
        named = [where for where, _ in walk(self.folder) if where.name in ("run_1", "run_2")]
        for where in named:
            if where.name == f"run_{run}":
                return read_run(where, self._show(where.relative_to(self.folder)), self.patterns)
        # Older test scripts put both runs of every repeat in one folder, an event file each.
        paths, shown = ([], "") if named else event_files(self.folder, self.shown)
        files = tensorboard.read_event_files(paths, shown) if paths else []
        if files and len(files) % 2 == 0:
            return tensorboard.merge([files[-2:][run - 1]], shown)
        if run == 1 and not named:
            return self._single()
        hint = "a resume test leaves its first run in run_1/ and the resumed one in run_2/"
        raise NoResults(f"the folder has no run_{run}", Span(self.shown), hint=hint)


def job_crash(output: Path) -> RunFault | None:
    """Return the crash that the job's log shows, even if its script hid the exit status."""
    return hidden_crash(output.parent / LOG_FILE) if output.name == OUTPUT_FOLDER else None


def log_patterns(config: ModelConfig | None, given: Sequence[str] = ()) -> Patterns:
    """The regular expressions of the command line, or else those of the config."""
    nodes = elements(config.checked("METRIC_PATTERNS")) if config and not given else []
    stated = [compile_pattern(node.text, node.span) for node in nodes if isinstance(node, Scalar)]
    return stated or list(map(compile_pattern, given))


def stored_names(golden_name: str, run: int = 1) -> list[str]:
    """The files in which Megatron-LM's test scripts leave a run's values."""
    if golden_name == "baseline_values.json":
        return [PERF_RESULTS]
    if run == 2:
        return [golden_name.removesuffix(".json") + "_2nd.json"]
    return [golden_name, golden_name.replace("golden_values", "generations")]

"""A shell command as one side of a comparison."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

from specgen.ab.metrics import BenchmarkOutput
from specgen.core.wording import duration
from specgen.files.secrets import Secrets
from specgen.results.folder import OUTPUT_FOLDER
from specgen.results.readers import read_run
from specgen.results.values import NoResults, Values
from specgen.run.logs import tail
from specgen.run.process import MaskedLog, run_process
from specgen.run.task import exit_outcome

_QUOTED_CHARACTERS = 200

Run = Callable[[Path], BenchmarkOutput]
"""Runs something once, with its logs in the given folder. Raises RunFailed."""


class RunFailed(Exception):
    """Says how it failed, in the words of its own logs where they have any."""

    def __init__(self, how: str, *logs: Path) -> None:
        last = next((lines[0] for log in logs if (lines := tail(log, 1))), "").strip()
        cut = last[:_QUOTED_CHARACTERS] + "..." if len(last) > _QUOTED_CHARACTERS else last
        super().__init__(f"{how}: {cut}" if cut else how)


class BenchmarkCommand(NamedTuple):
    text: str
    cwd: Path
    side: str
    timeout: float
    env: Mapping[str, str] = {}

    def run(self, folder: Path) -> BenchmarkOutput:
        stdout, stderr = folder / "stdout.log", folder / "stderr.log"
        results = folder.absolute() / OUTPUT_FOLDER
        results.mkdir(parents=True)
        own = {"PWD": str(self.cwd), "OUTPUT_PATH": str(results), "SPECGEN_AB_SIDE": self.side}
        secrets = Secrets()
        with closing(MaskedLog(stdout, secrets)) as out, closing(MaskedLog(stderr, secrets)) as err:
            ending = run_process(
                # Otherwise `make; benchmark | tee log` would outlive a failed build or benchmark.
                ["bash", "-eo", "pipefail", "-c", "--", self.text],
                cwd=self.cwd,
                env={**os.environ, **self.env, **own},
                stdout=out.pipe,
                stderr=err.pipe,
                time_limit=self.timeout,
            )
        secrets.mask_files([stdout, stderr])
        if ending.timed_out:
            raise RunFailed(f"ran past the timeout of {duration(self.timeout)}")
        if ending.exit_code:
            raise RunFailed(exit_outcome(ending.exit_code, None).reason, stderr, stdout)
        return BenchmarkOutput(
            (stdout, stderr),
            cache(lambda: _results(results, stdout).of_ended_writer()),
            ending.seconds,
        )


def _results(folder: Path, stdout: Path) -> Values:
    try:
        return read_run(folder, "$OUTPUT_PATH")
    except NoResults:
        if not stdout.stat().st_size:
            raise
        return read_run(stdout, stdout.name)

"""A whole comparison: finds the base, checks it out and builds, then runs the rounds."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from specgen.ab.base_code import Checkouts
from specgen.ab.command import BenchmarkCommand, Run, RunFailed
from specgen.ab.metrics import MetricsReader
from specgen.ab.policy import Policy
from specgen.ab.rounds import LOGS_FOLDER, Bench, Pair, failed, run_rounds
from specgen.ab.samples import SAMPLES_FILE, Samples, write_samples
from specgen.ab.worktree import checked_out, delete, first_parent
from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import plural
from specgen.files import git
from specgen.files.secrets import Secrets
from specgen.files.write import write_file
from specgen.render.script import ScriptOptions
from specgen.results.ownership import has_mark, holds_data, refuse_to_replace
from specgen.results.readers.patterns import compile_pattern
from specgen.run.state import locked

if TYPE_CHECKING:
    from specgen.ab.jobs import Jobs

_NO_BASE = "there is no base: HEAD is no merge commit, and neither --base nor --base-ref is given"


class AbRequest(NamedTuple):
    """The options of `specgen ab` that say what to run and how to read it."""

    base: str | None
    base_ref: str | None
    build: str | None
    base_build: str | None
    source: str | None
    patterns: tuple[str, ...]
    rounds: int
    warmup: int
    time_limit: int | None
    timeout: int
    out: Path | None


class BaseAndHead(NamedTuple):
    """What to compare. `head` is a command or a selection of jobs, started in `folder`."""

    folder: Path
    head: str | Jobs
    base: str | None
    commit: str | None
    build: str | None
    base_build: str | None
    timeout: float


def measure(
    root: Path, head: str | Jobs, request: AbRequest, policy: Policy, say: Callable[[str], None]
) -> tuple[Samples, Path]:
    """The samples, and the folder in which they are saved. `say` takes a line of progress."""
    folder, usual = (Path.cwd(), "json") if isinstance(head, str) else (head.root, "results")
    if not isinstance(head, str) and head.may_share_code:
        say("note: `launcher` must mount $PWD, or base and head run the same code")
    patterns = tuple(map(compile_pattern, request.patterns))
    source = "regex" if patterns else request.source or usual
    reader = MetricsReader(source, patterns, every_result=bool(policy.only))
    commit = _base_commit(folder, request)
    builds = request.build, request.base_build
    sides = BaseAndHead(folder, head, request.base, commit, *builds, request.timeout)
    out = request.out or Path(os.path.relpath(_fresh_folder(root)))
    with locked(out):
        if not has_mark(out / SAMPLES_FILE, b'\n  "head": '):
            refuse_to_replace(list(filter(holds_data, (out / SAMPLES_FILE, out / LOGS_FOLDER))))
        say(f"samples and logs go to {out}")
        bench = Bench(reader, out, request.warmup, request.time_limit, say)
        empty = Samples(None, "", round_limit=request.rounds, policy=policy)
        return _build_and_run(bench, sides, empty), out


def _base_commit(folder: Path, request: AbRequest) -> str | None:
    """The commit to check out, if any. Two commands need none."""
    if request.base_ref is not None:
        return git.resolve(folder, request.base_ref)
    return first_parent(folder) if request.base is None else None


def _fresh_folder(root: Path) -> Path:
    """A new folder for the samples of a run that was given none. git does not see it."""
    parent = root / ScriptOptions().output_root
    parent.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="ab.", dir=parent))
    write_file(folder / ".gitignore", "*\n")
    return folder


def _build_and_run(bench: Bench, sides: BaseAndHead, samples: Samples) -> Samples:
    """Build both sides and run the rounds. The empty `samples` has the policy and the limit."""
    samples = _described(sides, samples)
    write_samples(bench.out, samples)
    delete(bench.out / LOGS_FOLDER)
    try:
        _build(bench, sides.build, sides.folder, "head", sides.timeout)
    except RunFailed as failure:
        samples = failed(samples, "head", f"head failed to build: {failure}")
        write_samples(bench.out, samples)
        return samples
    with ExitStack() as stack:
        try:
            bases = _bases(bench, sides, stack)
        except RunFailed as failure:
            bases, samples = {}, failed(samples, "base", str(failure))
        heads = _heads(sides).items()
        return run_rounds(bench, [Pair(job, bases.get(job), run) for job, run in heads], samples)


def _described(sides: BaseAndHead, samples: Samples) -> Samples:
    of_jobs = not isinstance(sides.head, str)
    head = sides.head if isinstance(sides.head, str) else plural(len(sides.head.head), "job")
    base = f"{sides.base or head} at {sides.commit[:12]}" if sides.commit else sides.base
    masked = Secrets().masked
    return samples._replace(base=base and masked(base), head=masked(head), of_jobs=of_jobs)


def _heads(sides: BaseAndHead) -> dict[str | None, Run]:
    if isinstance(sides.head, str):
        return {None: BenchmarkCommand(sides.head, sides.folder, "head", sides.timeout).run}
    return dict(sides.head.head.items())


def _bases(bench: Bench, sides: BaseAndHead, stack: ExitStack) -> dict[str | None, Run]:
    if sides.commit is None and sides.base is None:
        raise RunFailed(_NO_BASE)
    folder = _check_out(sides.folder, sides.commit, stack) if sides.commit else sides.folder
    # Two commands in one folder share head's build.
    build = sides.base_build or (sides.build if sides.commit else None)
    try:
        _build(bench, build, folder, "base", sides.timeout)
    except RunFailed as failure:
        raise RunFailed(f"base failed to build: {failure}") from None
    if isinstance(sides.head, str):
        command = BenchmarkCommand(sides.base or sides.head, folder, "base", sides.timeout)
        return {None: (_on_own_code(command, sides) if sides.commit else command).run}
    try:
        runs = sides.head.base(folder, Checkouts(git.top(sides.folder), git.top(folder)))
    except SpecgenError as error:
        raise RunFailed(f"base cannot run the jobs: {error.one_line()}") from None
    if not runs:
        raise RunFailed("base has none of the selected jobs")
    return dict(runs.items())


def _on_own_code(command: BenchmarkCommand, sides: BaseAndHead) -> BenchmarkCommand:
    """Point the base's command at the base's files, unless it was given for the base alone."""
    checkouts = Checkouts(git.top(sides.folder), git.top(command.cwd))
    if sides.base is None:
        if program := checkouts.head_program(command.text):
            raise RunFailed(f"base would run head's {program}; build its own with --build")
        command = command._replace(text=checkouts.moved(command.text))
    return command._replace(env=checkouts.environment())


def _check_out(folder: Path, commit: str, stack: ExitStack) -> Path:
    try:
        counterpart = stack.enter_context(checked_out(folder, git.resolve(folder, commit)))
    except git.GitError as error:
        raise RunFailed(f"base cannot be checked out: {error.one_line()}") from None
    if not counterpart.is_dir():
        raise RunFailed(f"base has no folder {git.prefix(folder)}")
    return counterpart


def _build(bench: Bench, text: str | None, folder: Path, side: str, timeout: float) -> None:
    if text:
        bench.say(f"building {side}")
        BenchmarkCommand(text, folder, side, timeout).run(bench.out / LOGS_FOLDER / f"build-{side}")

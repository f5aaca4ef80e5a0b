"""Gets both sides ready: finds the base, checks it out and builds, then measures."""

from __future__ import annotations

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from specgen.ab.command import Command, Run, RunFailed
from specgen.ab.rounds import LOGS_FOLDER, Bench, Pair, failed, measure
from specgen.ab.samples import Samples, write_samples
from specgen.ab.worktree import checked_out, delete, first_parent
from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import plural
from specgen.files import git
from specgen.files.write import write_file
from specgen.golden.compare.jobs import explain
from specgen.render.script import ScriptOptions

if TYPE_CHECKING:
    from specgen.ab.jobs import Jobs

_NO_BASE = "there is no base: HEAD is no merge commit, and neither --base nor --base-ref is given"


class Sides(NamedTuple):
    """What to compare. `head` is a command or a selection of jobs, started in `folder`."""

    folder: Path
    head: str | Jobs
    base: str | None
    commit: str | None
    build: str | None
    base_build: str | None
    timeout: float


def base_commit(folder: Path, revision: str | None, base: str | None) -> str | None:
    """The commit to check out, if any. Two commands need none."""
    if revision is not None:
        return git.resolve(folder, revision)
    return first_parent(folder) if base is None else None


def fresh_folder(root: Path) -> Path:
    """A new folder for the samples of a run that was given none. git does not see it."""
    parent = root / ScriptOptions().output_root
    parent.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="ab.", dir=parent))
    write_file(folder / ".gitignore", "*\n")
    return folder


def conduct(bench: Bench, sides: Sides, samples: Samples) -> Samples:
    """`samples` is empty, and brings the policy and the round limit."""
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
        return measure(bench, [Pair(job, bases.get(job), run) for job, run in heads], samples)


def _described(sides: Sides, samples: Samples) -> Samples:
    of_jobs = not isinstance(sides.head, str)
    head = sides.head if isinstance(sides.head, str) else plural(len(sides.head.head), "job")
    base = f"{sides.base or head} at {sides.commit[:12]}" if sides.commit else sides.base
    return samples._replace(base=base, head=head, of_jobs=of_jobs)


def _heads(sides: Sides) -> dict[str | None, Run]:
    if isinstance(sides.head, str):
        return {None: Command(sides.head, sides.folder, "head", sides.timeout).run}
    return dict(sides.head.head.items())


def _bases(bench: Bench, sides: Sides, stack: ExitStack) -> dict[str | None, Run]:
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
        return {None: Command(sides.base or sides.head, folder, "base", sides.timeout).run}
    try:
        runs = sides.head.base(folder)
    except SpecgenError as error:
        raise RunFailed(f"base cannot run the jobs: {explain(error)}") from None
    if not runs:
        raise RunFailed("base has none of the selected jobs")
    return dict(runs.items())


def _check_out(folder: Path, commit: str, stack: ExitStack) -> Path:
    try:
        counterpart = stack.enter_context(checked_out(folder, git.resolve(folder, commit)))
    except git.GitError as error:
        raise RunFailed(f"base cannot be checked out: {explain(error)}") from None
    if not counterpart.is_dir():
        raise RunFailed(f"base has no folder {git.prefix(folder)}")
    return counterpart


def _build(bench: Bench, text: str | None, folder: Path, side: str, timeout: float) -> None:
    if text:
        bench.say(f"building {side}")
        Command(text, folder, side, timeout).run(bench.out / LOGS_FOLDER / f"build-{side}")

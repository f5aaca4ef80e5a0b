"""Checks a scope's recipes, jobs, scripts and unused files, on two cores where that is faster."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import takewhile
from typing import NamedTuple, TypeVar

from specgen.core.diagnostics import Finding, SpecgenError
from specgen.frameworks.aspects import Examined
from specgen.recipes.job import Job
from specgen.validate.checker import Checker
from specgen.validate.scope import CheckScope

Item = TypeVar("Item")
Result = TypeVar("Result")

_PIECES = 128  # A piece is claimed by reading one byte from a pipe, which must hold them all.
_FEWEST_ITEMS_TO_FORK = 50


class _Checked(NamedTuple):
    """What checking one job or file found. It may come from another process."""

    findings: list[Finding]
    inactive: list[Finding]
    files: set[str]
    absent_entries: list[str]
    used_source: bool | None
    launches: set[Examined]


def check_scope(checker: Checker, scope: CheckScope) -> None:
    """Check all that the scope holds.

    The findings are added in the suite's order, whichever process found them.
    """
    jobs = [job for job in checker.suite.jobs if job.id in scope.jobs]
    goldens = [path for path, kind in scope.unused.items() if kind == "golden"]
    configs = [path for path, kind in scope.unused.items() if kind == "config"]
    # Jobs of one config share most of their work, so they stay together.
    order = sorted(range(len(jobs)), key=lambda index: _by_config(checker, jobs[index]))
    queue: list[Job | str] = [*(jobs[index] for index in order), *configs, *sorted(scope.scripts)]
    order += range(len(jobs), len(queue) + len(goldens))
    work = partial(_check, Checker(checker.suite, checker.context), scope)
    with in_background(work, goldens) as finish_goldens:
        # The first one loads the rules and Megatron's source, which the next process then has.
        done = work(queue[:1])
        with in_background(work, queue[1:]) as finish:
            for path in (*checker.suite.recipes, *checker.suite.broken):
                if path in scope.recipes:
                    checker.check_recipe(path)
            done += (each for piece in (*finish(), *finish_goldens()) for each in piece)
    for index, each in sorted(zip(order, done, strict=True), key=lambda pair: pair[0]):
        checker.findings += each.findings
        checker.inactive += each.inactive
        checker.files |= each.files
        checker.launches |= each.launches
        checker.absent_entries += ((jobs[index], path) for path in each.absent_entries)
        if each.used_source is not None:
            checker.context.used_source = checker.context.used_source or each.used_source
    checker.jobs += len(jobs)


def _by_config(checker: Checker, job: Job) -> tuple[bool, str]:
    """Give the order in which jobs are checked.

    A job without a config comes last, as it may not load the rules.
    """
    config = None
    with suppress(SpecgenError):  # It is reported when the job is checked.
        config = checker.suite.files(job).config
    return not config, config or ""


def _check(worker: Checker, scope: CheckScope, items: Sequence[Job | str]) -> list[_Checked]:
    done = []
    for item in items:
        worker.findings, worker.inactive, worker.files, worker.absent_entries = [], [], set(), []
        worker.launches = set()
        if isinstance(item, Job):
            worker.check_jobs([item])
        elif item in scope.scripts:
            worker.check_script(item)
        elif scope.unused[item] == "config":
            worker.check_lone_config(item, worker.context.caller.world)
        else:
            worker.check_lone_golden(item)
        absent, used = [path for _, path in worker.absent_entries], worker.context.used_source
        done.append(
            _Checked(worker.findings, worker.inactive, worker.files, absent, used, worker.launches)
        )
    return done


@contextmanager
def in_background(
    work: Callable[[Sequence[Item]], Result], items: Sequence[Item]
) -> Iterator[Callable[[], list[Result]]]:
    """Gives a function that helps to finish `items`, and returns what `work` made of each piece.

    `work` must change nothing that the caller needs. Where forking is unsafe or the child fails,
    this process does it all. With `concurrent.futures` in place of the bare fork, `validate` takes
    5 to 12% longer in a Megatron-LM checkout.
    """
    safe = sys.platform == "linux" and threading.active_count() == 1
    if not (len(items) > _FEWEST_ITEMS_TO_FORK and safe and len(os.sched_getaffinity(0)) > 1):
        yield lambda: [work(items)]
        return
    import pickle
    import signal

    size = -(-len(items) // _PIECES)
    pieces = [items[start : start + size] for start in range(0, len(items), size)]
    queue, filler = os.pipe()
    os.write(filler, bytes(len(pieces)))
    os.close(filler)

    def take_pieces(order: Iterable[int]) -> dict[int, Result]:
        """The two start at opposite ends, because neighbours need the same files."""
        return {at: work(pieces[at]) for at in takewhile(lambda _: os.read(queue, 1), order)}

    child, reader = _fork(lambda: pickle.dumps(take_pieces(reversed(range(len(pieces))))))

    def finish() -> list[Result]:
        done = take_pieces(range(len(pieces)))
        with suppress(EOFError, pickle.UnpicklingError):
            done |= pickle.loads(answers.read())
        return [done[at] if at in done else work(piece) for at, piece in enumerate(pieces)]

    try:
        with open(reader, "rb") as answers:
            yield finish
    finally:
        os.close(queue)
        if child > 0:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)


def _fork(work: Callable[[], bytes]) -> tuple[int, int]:
    """Do `work` in a child. Return its process id, or -1, and the pipe with its result."""
    reader, writer = os.pipe()
    try:
        child = os.fork()
    except OSError:
        child = -1
    if child == 0:
        try:
            os.close(reader)
            with open(writer, "wb") as stream:
                stream.write(work())
        finally:
            os._exit(0)
    os.close(writer)
    return child, reader

"""Does one piece of work on a second core."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Result = TypeVar("Result")


@contextmanager
def in_background(work: Callable[[], Result], *, worth_it: bool) -> Iterator[Callable[[], Result]]:
    """Gives a function that waits for the result of `work`, which must change nothing.

    A bare fork shares the loaded suite, and `multiprocessing` takes longer to import than a hook
    may. Where forking is unsafe or the child fails, `work` runs in this process instead.
    """
    safe = sys.platform == "linux" and threading.active_count() == 1
    if not (worth_it and safe and len(os.sched_getaffinity(0)) > 1):
        yield work
        return
    import pickle
    import signal

    reader, writer = os.pipe()
    try:
        child = os.fork()
    except OSError:
        child = -1
    if child == 0:
        try:
            os.close(reader)
            with open(writer, "wb") as stream:
                pickle.dump(work(), stream)
        finally:
            os._exit(0)
    os.close(writer)

    def result() -> Result:
        try:
            answer: Result = pickle.loads(answers.read())
        except (EOFError, pickle.UnpicklingError):
            return work()
        return answer

    try:
        with open(reader, "rb") as answers:
            yield result
    finally:
        if child > 0:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)

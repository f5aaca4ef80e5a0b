"""Starts pieces of work on a second core."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_PIECES = 128  # A piece is claimed by reading one byte from a pipe, which must hold them all.
_WORTH_A_FORK = 50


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
    if not (len(items) > _WORTH_A_FORK and safe and len(os.sched_getaffinity(0)) > 1):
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

    reader, writer = os.pipe()
    try:
        child = os.fork()
    except OSError:
        child = -1
    if child == 0:
        try:
            os.close(reader)
            with open(writer, "wb") as stream:
                pickle.dump(take_pieces(reversed(range(len(pieces)))), stream)
        finally:
            os._exit(0)
    os.close(writer)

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

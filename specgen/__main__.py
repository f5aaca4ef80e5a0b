"""Starts the command line."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn


def main() -> NoReturn:
    # Importing and loading make many objects and almost no cycles, so collecting them often only
    # costs time.
    gc.set_threshold(2_000_000, 1_000)
    status: list[int] = []
    atexit.register(_leave, status)  # Registered first, so it runs last.
    from specgen.cli.main import run_process

    status.append(run_process())
    raise SystemExit(status[0])


def _leave(status: list[int]) -> None:
    """Python would free each object before it exits, which only costs time."""
    with suppress(AttributeError, IndexError, OSError, ValueError):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status[0])


if __name__ == "__main__":
    main()

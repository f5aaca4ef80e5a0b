"""Starts the command line."""

import gc
from typing import NoReturn


def main() -> NoReturn:
    # Importing and loading make many objects and almost no cycles, so collecting them often, or
    # once more at exit, only costs time.
    gc.set_threshold(2_000_000, 1_000)
    from specgen.cli.main import run_process

    status = run_process()
    gc.freeze()
    raise SystemExit(status)


if __name__ == "__main__":
    main()

"""The `specgen` command: dispatch, and the one handler that turns faults into exit codes."""

from __future__ import annotations

import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from specgen import __version__
from specgen.cli.group import LazyGroup
from specgen.core.diagnostics import InvalidInput, SpecgenError
from specgen.core.wording import printable

# Each is the `command` of the module of that name, imported only when it is used.
TASKS = {
    "Every day": ("expand", "validate", "golden"),
    "Write tests": ("init", "new", "disable", "enable", "cover", "schema"),
    "Understand a suite": ("explain", "layout", "diff", "audit"),
    "Run jobs": ("plan", "run", "render", "ci"),
    "Judge results": ("triage", "ab"),
}
COMMANDS = tuple(name for names in TASKS.values() for name in names)


class _ClosedPipe(Exception):
    """Gets a closed pipe past click, which would exit 1 as if for a finding."""


@contextmanager
def _closed_pipe() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise _ClosedPipe from None


class _Commands(LazyGroup):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _closed_pipe():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with _closed_pipe():
            return super().invoke(ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for task, names in TASKS.items():
            self.format_section(ctx, formatter, task, names)


@click.group(
    cls=_Commands,
    package="specgen.cli",
    names=COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="specgen %(version)s")
@click.option(
    "-C",
    "folder",
    type=click.Path(exists=True, file_okay=False),
    metavar="DIR",
    help="Work as if started in DIR.",
)
def cli(folder: str | None) -> None:
    """Compile, lint and run distributed-training test suites.

    \b
    Examples:
      specgen expand --scope mr
      specgen validate
    """
    if folder:
        os.chdir(folder)


def run_process() -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # A cancelled CI job gets SIGTERM, which by default would leave temporary files behind.
    for number in (signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)
    status = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:
        # Python would try again at exit and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status


def run(arguments: list[str]) -> int:
    """Run one command and return its exit status."""
    try:
        status = cli.main(arguments, "specgen", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        return 2
    except (click.Abort, KeyboardInterrupt):
        return 130
    except (BrokenPipeError, _ClosedPipe):
        return 141
    except SpecgenError as error:
        _report(error)
        return 2
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(printable(f"error: {where}{error.strerror or error}"), file=sys.stderr)
        return 2
    except MemoryError:
        print("error: there is not enough memory for this input", file=sys.stderr)
        return 2
    except Exception as error:
        if os.environ.get("SPECGEN_DEBUG"):
            raise
        print(printable(f"internal error: {type(error).__name__}: {error}"), file=sys.stderr)
        print("This is a bug in specgen. Set SPECGEN_DEBUG=1 for the traceback.", file=sys.stderr)
        return 3
    return int(status or 0)


def _report(error: SpecgenError) -> None:
    from specgen.output.terminal import finding, painter
    from specgen.project.project import find_root

    paint = painter(sys.stderr)
    if isinstance(error, InvalidInput) or error.span:
        root = find_root(Path.cwd()) or Path.cwd()
        print(
            "\n\n".join(finding(each, root, paint) for each in error.diagnostics()), file=sys.stderr
        )
        return
    print(f"{paint('error', 'red')}: {printable(error.message)}", file=sys.stderr)
    if error.hint:
        print(f"  {printable(error.hint)}", file=sys.stderr)

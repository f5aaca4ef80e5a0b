"""The options and habits that commands share, so that they agree."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from specgen.core import limits
from specgen.core.wording import printable
from specgen.output.terminal import painter
from specgen.project.project import Project, find_project
from specgen.recipes.job import Job
from specgen.recipes.selection import FILTERS, Selection
from specgen.suite.suite import Suite

if TYPE_CHECKING:
    from specgen.output.blocks import Block

Command = Callable[..., int]
Option = Callable[[Command], Command]

_FILTER_HELP = {
    "scope": "Only jobs of this scope. Each filter is repeatable, and takes comma lists and globs.",
    "job": "Only the job with this id.",
    "flag": "Only jobs that pass this flag to their trainer. Its dashes may be left out.",
}
_METAVARS = {"job": "ID", "flag": "NAME[=VALUE]"}
_OPENED: list[Suite] = []
"""Keeps the suite until the process ends, as freeing it only costs time."""


class Choice(NamedTuple):
    """What the selection options said."""

    filters: Selection
    overrides: Mapping[str, str]

    @property
    def narrows(self) -> bool:
        return any(self.filters.values())


def selection_options(function: Command) -> Command:
    """Add the filters, such as --scope, and --set. They are passed as one argument, `choice`."""

    @wraps(function)
    def command(**options: Any) -> int:
        filters = {key: options.pop(key) for key in FILTERS}
        return function(choice=Choice(filters, options.pop("overrides")), **options)

    return with_options(command, *map(_filter_option, FILTERS), set_option)


def _filter_option(key: str) -> Option:
    text = _FILTER_HELP.get(key, f"Only jobs of this {key.replace('_', ' ')}.")
    name, metavar = "--" + key.replace("_", "-"), _METAVARS.get(key, "NAME")
    return click.option(name, multiple=True, metavar=metavar, help=text)


def with_options(function: Command, *options: Option) -> Command:
    """Add options to a command, in the order in which its help lists them."""
    for option in reversed(options):
        function = option(function)
    return function


def whole_number(least: int, most: int | None = None) -> Callable[[Any], int]:
    """Click's own range, without the note such as [1<=x<=2147483648] that it adds to the help."""
    return lambda value: click.IntRange(least, most).convert(value, None, None)


def assignments(context: click.Context, option: object, words: Sequence[str]) -> dict[str, str]:
    """The callback of a repeatable KEY=VALUE option."""
    for word in words:
        if "=" not in word[1:]:
            raise click.BadParameter(f"{word!r} is not KEY=VALUE")
    return dict(word.split("=", 1) for word in words)


set_option = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    callback=assignments,
    help="Override a value of the recipes, or fill in a placeholder. Repeatable.",
)

merge_base_option = click.option(
    "--merge-base",
    is_flag=True,
    help="Compare with the merge base of REV and HEAD, as a pull request does.",
)
gpus_option = click.option(
    "--gpus",
    type=whole_number(0, limits.MACHINE_GPUS),
    metavar="N",
    help="Use N of this machine's GPUs.  [default: all that are visible]",
)


def format_option(*formats: str) -> Option:
    """Adds --format, passed as `output_format`. The first is the default."""
    return click.option(
        "--format",
        "output_format",
        type=click.Choice(formats),
        default=formats[0],
        show_default=True,
        help="How to print the result.",
    )


def current_project() -> Project:
    return find_project(Path.cwd())


def open_suite(choice: Choice, recipes: Sequence[str] = ()) -> Suite:
    """The current project's suite, or just the recipes named."""
    project = current_project()
    named = list(dict.fromkeys(map(project.relative, recipes))) or None
    suite = Suite(project, choice.overrides, named)
    if not suite.has_recipes:
        raise project.no_recipes()
    _OPENED[:] = [suite]
    return suite


def selected_jobs(suite: Suite, choice: Choice, *, include_disabled: bool = False) -> list[Job]:
    """The chosen jobs. Says on stderr which filter value matches nothing, or why none is left."""
    jobs = suite.select(choice.filters, include_disabled=include_disabled)
    sentences = suite.unmatched(choice.filters)
    if not jobs and not sentences:
        sentences = [suite.why_empty(choice.filters)]
    for sentence in sentences:
        say(sentence)
    return jobs


def say(message: str) -> None:
    """One line on stderr: everything that is not the command's result."""
    sys.stdout.flush()  # Where both streams go to one log, they keep their order.
    print(printable(message), file=sys.stderr)


def print_json(document: Mapping[str, object]) -> None:
    import json

    # In batches, as the pieces of a large document take ten times the memory of its text.
    pieces = json.JSONEncoder(indent=2, allow_nan=False).iterencode({"version": 1, **document})
    while batch := "".join(islice(pieces, 100_000)):
        sys.stdout.write(batch)
    print()


def print_result(output: str | Mapping[str, object]) -> None:
    """Print a command's result, which is a text or a JSON document."""
    if not isinstance(output, str):
        print_json(output)
    elif output:
        print(output.rstrip("\n"))
    sys.stdout.flush()


def print_report(output_format: str, title: str, headline: str, blocks: Sequence[Block]) -> None:
    """Print blocks as text, Markdown or HTML. On a terminal, the headline comes last."""
    from specgen.output.blocks import Paragraph, as_text
    from specgen.output.html import as_html
    from specgen.output.markdown import as_markdown

    if output_format == "html":
        print(as_html(title, headline, blocks))
    elif output_format == "markdown":
        print(as_markdown([Paragraph(headline, "bold"), *blocks]))
    else:
        print(as_text([*blocks, Paragraph(headline, "bold")], painter(sys.stdout)))

"""The options and habits that commands share, so that they agree."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click

from specgen.core.wording import printable
from specgen.project.project import Project, find_project
from specgen.recipes.job import Job
from specgen.recipes.selection import FILTERS, Selection
from specgen.suite.suite import Suite

Function = TypeVar("Function", bound=Callable[..., Any])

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


def selection_options(function: Callable[..., int]) -> Callable[..., int]:
    """Adds --scope and its kin and --set, and passes them as one argument, `choice`."""

    @wraps(function)
    def command(**options: Any) -> int:
        filters = {key: options.pop(key) for key in FILTERS}
        return function(choice=Choice(filters, options.pop("overrides")), **options)

    decorated: Callable[..., int] = set_option(command)
    for key in reversed(FILTERS):
        decorated = click.option(
            "--" + key.replace("_", "-"),
            key,
            multiple=True,
            metavar=_METAVARS.get(key, "NAME"),
            help=_FILTER_HELP.get(key, f"Only jobs of this {key.replace('_', ' ')}."),
        )(decorated)
    return decorated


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


def format_option(*formats: str) -> Callable[[Function], Function]:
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

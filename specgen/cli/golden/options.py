"""What the `golden` commands share."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import click

from specgen.cli.options import print_json
from specgen.output.terminal import Paint, painter
from specgen.project.project import Project
from specgen.recipes.model_config import ModelConfig, parse_model_config

Result = TypeVar("Result")
Formats = Mapping[str, Callable[[Result], str | Mapping[str, object]]]
"""By the name that --format takes: what turns a result into text, or into a JSON document."""

metric_option = click.option(
    "--metric", "metrics", multiple=True, metavar="NAME", help="Only this metric. Repeatable."
)
regex_option = click.option(
    "--regex",
    "patterns",
    multiple=True,
    metavar="PATTERN",
    help="Read the log by this pattern's named groups; `step` is the step. Repeatable.",
)
config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The model config that gives the metrics, tolerances, checks and length of the run.",
)


def named_config(project: Project, path: Path | None) -> ModelConfig | None:
    return parse_model_config(project.read_yaml(project.relative(path))) if path else None


def painted(text: Callable[[Result, Paint], str]) -> Callable[[Result], str]:
    return lambda result: text(result, painter(sys.stdout))


def show(output: str | Mapping[str, object]) -> None:
    if not isinstance(output, str):
        print_json(output)
    elif output:
        print(output.rstrip("\n"), flush=True)

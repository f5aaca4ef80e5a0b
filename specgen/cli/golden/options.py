"""What the `golden` commands share."""

from __future__ import annotations

from pathlib import Path

import click

from specgen.project.project import Project
from specgen.recipes.model_config import ModelConfig, parse_model_config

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


verbose_option = click.option(
    "-v", "--verbose", is_flag=True, help="Show every file, also where there are many."
)

"""`specgen schema`."""

from __future__ import annotations

import json

import click

from specgen.cli.options import Choice, format_option, open_suite
from specgen.edit.editor_schema import model_config_schema
from specgen.files.schema import load_schema
from specgen.frameworks.framework import Context

_KINDS = ("model-config", "recipe", "specgen", "golden-values")


@click.command("schema")
@click.argument("kind", type=click.Choice(_KINDS), default=_KINDS[0])
@format_option("json")
def command(kind: str, output_format: str) -> int:
    """Print a JSON Schema for your editor, by default for model configs.

    \b
    Examples:
      specgen schema > .vscode/model-config.schema.json
      specgen schema recipe
    """
    if kind == "model-config":
        suite = open_suite(Choice({}, {}))
        schema = model_config_schema(suite, Context(suite.project))
    else:
        schema = load_schema(kind)
    print(json.dumps({"version": 1, **schema}, indent=2))
    return 0

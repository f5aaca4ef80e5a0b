"""A JSON Schema of model configs that knows the project's own Megatron flags."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import pairwise
from pathlib import Path
from typing import Any

from specgen.core.diagnostics import SpecgenError
from specgen.files.schema import load_schema
from specgen.files.text import read_text
from specgen.frameworks.framework import Context
from specgen.frameworks.megatron.flags import Flag
from specgen.frameworks.megatron.installed import chosen_release, megatron_source
from specgen.suite.suite import Suite
from specgen.suite.trainer_flags import ENUM, job_launches, readable_program, trainer_flags

_FROM_VARIABLE = {"type": "string", "pattern": r"\$"}
_MODEL_ARGS = "#/definitions/training/properties/MODEL_ARGS"
_DESCRIBED_IN = ("megatron/**/*arguments.py", "megatron/**/*config*.py", "megatron/**/config/*.py")


def model_config_schema(suite: Suite, context: Context) -> dict[str, Any]:
    """Return the schema with the project's Megatron flags. Without any, it takes any flag."""
    schema = deepcopy(load_schema("model-config"))
    flags = _flags(suite, context)
    if any(flags.values()):
        source = megatron_source(context)
        # A base class comes before the classes that repeat its fields.
        helps = dict(reversed(list(_helps(source.root)))) if source else {}
        training = schema["definitions"]["training"]
        block = training["properties"]["MODEL_ARGS"]
        training["patternProperties"]["^MODEL_ARGS_[0-9]+$"] = {"$ref": _MODEL_ARGS}
        block["properties"] = {name: _property(name, flags[name], helps) for name in sorted(flags)}
        block["additionalProperties"] = False
    return schema


def _flags(suite: Suite, context: Context) -> dict[str, Flag | None]:
    """Return each entry script's flags, and those in use that no parser is known to refuse."""
    source, release = megatron_source(context), chosen_release(context).release
    launches = [each for each in job_launches(suite, context) if each[0].config]
    flags: dict[str, Flag | None] = {}
    for command, launch in launches:
        program = readable_program(source, launch)
        for name in command.config.args if command.config else ():
            if not (program and program.refuses(name)):
                flags[name] = None
    return flags | trainer_flags((launch for _, launch in launches), source, release).flags


def _property(name: str, flag: Flag | None, helps: dict[str, str]) -> dict[str, Any]:
    if flag is None:
        return {}
    field = name.removeprefix("--").replace("-", "_")
    text = helps.get(name) or helps.get(field)
    words = [f"{text.rstrip('.')}." if text else ""]
    if not flag.takes_value:
        words.append("A switch: write `true`.")
    elif flag.default is not None:
        words.append(f"Default: {flag.default}.")
    described: dict[str, Any] = {"description": " ".join(filter(None, words))}
    if flag.type == ENUM:
        described["examples"] = flag.choices
    elif flag.choices and flag.nargs is None:
        choices = [each for each in flag.choices if each is not None]
        quoted = [str(each) for each in choices if not isinstance(each, str)]
        described["anyOf"] = [{"enum": choices + quoted}, _FROM_VARIABLE]
    elif not flag.takes_value:
        described["default"] = True
    return described


def _helps(root: Path) -> Iterator[tuple[str, str]]:
    """The help of each `add_argument` by flag, and the docstring of each field by its name."""
    paths = {path for pattern in ("*.py", *_DESCRIBED_IN) for path in root.glob(pattern)}
    for path in sorted(paths):
        with suppress(SpecgenError, SyntaxError):
            for node in ast.walk(ast.parse(read_text(path, path.name))):
                if isinstance(node, ast.Call):
                    for text in (_text(each.value) for each in node.keywords if each.arg == "help"):
                        yield from ((_text(flag), text.replace("%%", "%")) for flag in node.args)
                elif isinstance(node, ast.ClassDef):
                    for field, below in pairwise(node.body):
                        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr):
                            yield ast.unparse(field.target), _text(below.value)


def _text(node: ast.expr) -> str:
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return " ".join(ast.literal_eval(node).split()) if is_text else ""

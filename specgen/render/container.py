"""How a job's script is started where specgen cannot watch it: in a container or on a node."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from typing import Any

from specgen.core.diagnostics import SpecgenError
from specgen.files.nodes import Scalar
from specgen.recipes.job import Job
from specgen.recipes.placeholders import PlaceholderError, fill
from specgen.render.settings import PORT_VARIABLE, RunSettings, read_launcher
from specgen.results.folder import OWN_FOLDER
from specgen.suite.job_script import quote_expanding
from specgen.suite.suite import Suite

_HANDED_ON = ("OUTPUT_PATH", "MASTER_ADDR", "MASTER_PORT", "NUM_NODES")
_RECORDING = (
    """bash -c 'bash "$0/job.sh"; s=$?; mkdir -p "$0"; """
    """echo "$s $SECONDS" > "$0/exit.$NODE_RANK"; exit "$s"' """
    f'"$OUTPUT_PATH/{OWN_FOLDER}"'
)


def placeholders(suite: Suite, job: Job) -> dict[str, Any]:
    """What `{name}` can stand for in `launcher` and under `slurm`."""
    return {**job.spec, "nodes": job.nodes, "gpus": suite.gpus_per_node(job)}


def filled(node: Scalar, values: Mapping[str, Any], text: str | None = None) -> str:
    """The text of a setting, or a part of it, with its placeholders filled."""
    try:
        return fill(node.text if text is None else text, values)
    except PlaceholderError as error:
        raise SpecgenError(error.message, node.span, hint=error.hint, rule=error.rule) from None


def launcher_words(suite: Suite, job: Job) -> list[str]:
    """The project's `launcher` for this job. It is split first, so a value stays one word."""
    if not (items := read_launcher(suite.project.settings)):
        return []
    node, values = suite.project.settings.root.get("launcher"), placeholders(suite, job)
    if not isinstance(node, Scalar):
        return [filled(item, values) for item in items]
    try:
        words = shlex.split(node.text.replace("\\\n", " "))
    except ValueError as error:
        message = f"`launcher` cannot be split into words: {str(error).lower()}"
        raise SpecgenError(message, node.span, rule="invalid-shape") from None
    return [filled(node, values, word) for word in words]


def handed_on(settings: RunSettings) -> list[str]:
    """The variables that a job needs, and that a container may lack or set anew."""
    return [*_HANDED_ON, PORT_VARIABLE] if settings.ports else list(_HANDED_ON)


def start_command(launcher: list[str], settings: RunSettings, *, contained: bool) -> str:
    """Shell text that runs the copy of job.sh and records how it ended."""
    names = [*handed_on(settings), "NODE_RANK"] if launcher else []
    handed = [f'{name}="${name}"' for name in names]
    if contained:  # Not every kind of container can be told from a host.
        handed.append("SPECGEN_ALLOW_HOST=1")
    words = [*map(quote_expanding, launcher), *(["env", *handed] if handed else []), _RECORDING]
    return "exec " + " ".join(words)

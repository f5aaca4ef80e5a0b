"""Which files a job reads and how many ranks it starts."""

from __future__ import annotations

import posixpath
import re
from typing import NamedTuple

from specgen.core.diagnostics import Span, SpecgenError
from specgen.core.values import World
from specgen.core.wording import plural
from specgen.files.nodes import MapNode
from specgen.project.project import Project
from specgen.recipes.job import Job
from specgen.recipes.model_config import ModelConfig
from specgen.recipes.placeholders import PlaceholderError, fields, fill
from specgen.suite.job_script import entry_module

_UNSET = dict.fromkeys(("model", "test_case", "environment", "platforms", "scope"), "default")


class JobFiles(NamedTuple):
    """A job's files and size. Paths are relative to the project and need not exist."""

    config: str | None
    golden: str | None
    entry: str | None
    gpus: int
    """Per node, as really started. That can differ from the recipe's `gpus`."""
    ranks: int | None
    """Per node. None where only the script knows."""
    ranks_origin: str = ""
    """Says where `ranks` comes from, unless that is plainly the recipe's `gpus`."""
    ranks_span: Span | None = None


def plain_files(job: Job, project: Project) -> JobFiles:
    gpus = job.spec.get("gpus")
    key = "ranks_per_node" if job.spec.get("ranks_per_node") else "gpus"
    ranks, origin = job.spec.get(key), ""
    if not ranks and not job.template("script"):
        ranks, origin = 1, "one rank per node is the default"
    config = _config(job, project)
    golden = _path(job, project, "golden") if config or job.spec.get("golden") else None
    entry = _entry(job, project)
    return JobFiles(
        config, golden, entry, 1 if gpus is None else gpus, ranks or None, origin, job.origin(key)
    )


def _entry(job: Job, project: Project) -> str | None:
    """Return the entrypoint. A module stands for its file if its package is in the project."""
    entry = job.text("entrypoint")
    if not entry or not (module := entry_module(entry)):
        return entry
    path = module.replace(".", "/")
    if (project.root / path).is_dir():
        return f"{path}/__main__.py"
    package = project.root / path.partition("/")[0]
    own = project.exists(f"{path}.py") or (package / "__init__.py").is_file()
    return f"{path}.py" if own else module


def uses_model_args(job: Job) -> bool:
    script = job.template("script")
    if script is None:
        return job.text("entrypoint") is not None
    try:
        return any(field.name == "model_args" for field in fields(script.text))
    except PlaceholderError:
        return False


def _config(job: Job, project: Project) -> str | None:
    """Return the config's path if it or the golden exists, or if the job or project needs it."""
    path = _path(job, project, "model_config")
    stated = "model_config" in job.spec or project.settings.place("model_config")
    if path and (stated or job.args or uses_model_args(job) or project.exists(path)):
        return path
    return path if path and "golden" not in job.spec and _has_golden(job, project) else None


def _has_golden(job: Job, project: Project) -> bool:
    try:
        return project.exists(_path(job, project, "golden") or "")
    except SpecgenError:
        return False


def _path(job: Job, project: Project, key: str) -> str | None:
    if key in job.spec:
        own = job.text(key)
        return own and posixpath.normpath(own)
    settings = project.settings
    values = _UNSET | {key: value for key, value in job.spec.items() if value is not None}
    try:
        path = posixpath.normpath(fill(getattr(settings, key), values))
    except PlaceholderError as error:
        message = f"`{key}` cannot be filled for job {job.id}: {error.message}"
        span = settings.place(key) or job.span
        raise SpecgenError(message, span, hint=error.hint, rule=error.rule) from None
    return job.own_path(path) if job.covered and key == "golden" else path


def config_world(config: ModelConfig, block: str, nodes: int) -> World | None:
    """The size, where the config itself sets GPUS_PER_NODE for this block or for all."""
    sections: tuple[MapNode, ...] = (
        config.root.mapping("MODEL_ENV_VARS").mapping(block),
        config.root.mapping("ENV_VARS"),
    )
    for section in sections:
        if (text := section.text("GPUS_PER_NODE")) is not None:
            if not re.fullmatch("[1-9][0-9]{0,5}", text):
                return World(None, f"GPUS_PER_NODE is {text}")
            origin = f"{plural(nodes, 'node')} x GPUS_PER_NODE {text}"
            return World(nodes * int(text), origin, section.values["GPUS_PER_NODE"].span, int(text))
    return None

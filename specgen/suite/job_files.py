"""Which files a job reads and how many ranks it starts."""

from __future__ import annotations

import posixpath
import re
from functools import lru_cache
from typing import NamedTuple

from specgen.core.diagnostics import Span, SpecgenError
from specgen.project.project import Project
from specgen.recipes.job import Job
from specgen.recipes.placeholders import PlaceholderError, fields, fill
from specgen.suite.harness.megatron_lm import Driver

DRIVER_GPUS = 8
_WORD = re.compile(
    r"\b(TRAINING_PARAMS_PATH|CONFIG_PATH|GOLDEN_VALUES_PATH|TRAINING_SCRIPT_PATH|GPUS_PER_NODE)"
    r"""=["']?([^\s"';]+)"""
)
_NPROC = re.compile(r"--nproc.per.node[ =]+(\S+)")
_UNSET = dict.fromkeys(("model", "test_case", "environment", "platforms", "scope"), "default")


class Wiring(NamedTuple):
    """Paths are relative to the project and need not exist."""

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


def wire(job: Job, project: Project, driver: Driver | None) -> Wiring:
    if driver and job.template("script"):
        return _through_driver(job, driver)
    gpus = job.spec.get("gpus")
    key = "ranks_per_node" if job.spec.get("ranks_per_node") else "gpus"
    ranks, origin = job.spec.get(key), ""
    if not ranks and not job.template("script"):
        ranks, origin = 1, "one rank per node is the default"
    elif key == "gpus" and (stated := _torchrun_ranks(job)) and stated != {gpus}:
        ranks = stated.pop() if len(stated) == 1 else None
        key, origin = "script", "the script sets that"
    config = _config(job, project)
    golden = _path(job, project, "golden") if config or job.spec.get("golden") else None
    entry = job.text("entrypoint")
    return Wiring(
        config, golden, entry, 1 if gpus is None else gpus, ranks or None, origin, job.origin(key)
    )


def _torchrun_ranks(job: Job) -> set[int]:
    """The numbers that a script gives to --nproc-per-node where it passes the model's arguments."""
    script = job.template("script")
    words = (_filled(word, job) or "" for word in _nproc_words(script.text if script else ""))
    return {int(word) for word in words if re.fullmatch("[1-9][0-9]{0,5}", word)}


@lru_cache(maxsize=1024)
def _nproc_words(template: str) -> list[str]:
    commands = _code(template).replace("\\\n", " ").split("\n")
    training = [command for command in commands if "{model_args}" in command]
    return [word.strip("\"'") for word in _NPROC.findall("\n".join(training or commands))]


def _code(template: str) -> str:
    return "\n".join(line for line in template.split("\n") if not line.lstrip().startswith("#"))


def uses_model_args(job: Job) -> bool:
    script = job.template("script")
    if script is None:
        return job.text("entrypoint") is not None
    try:
        return any(field.name == "model_args" for field in fields(script.text))
    except PlaceholderError:
        return False


def _config(job: Job, project: Project) -> str | None:
    """A job has a config if that or its golden exists, or if the job or project counts on one."""
    path = _path(job, project, "model_config")
    stated = "model_config" in job.spec or project.settings.root.get("model_config")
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
        return posixpath.normpath(fill(getattr(settings, key), values))
    except PlaceholderError as error:
        message = f"`{key}` cannot be filled for job {job.id}: {error.message}"
        span = settings.root.values[key].span if key in settings.root.values else job.span
        raise SpecgenError(message, span, hint=error.hint, rule=error.rule) from None


def _through_driver(job: Job, driver: Driver) -> Wiring:
    """Megatron-LM's jobs name their files in `KEY=value` words, and start 8 ranks unless told."""
    script = job.template("script")
    assert script is not None
    words = {key: _filled(value, job) for key, value in _words(script.text).items()}
    config = _in_checkout(words.get("TRAINING_PARAMS_PATH") or words.get("CONFIG_PATH"))
    golden = _in_checkout(words.get("GOLDEN_VALUES_PATH"))
    if config and "TRAINING_PARAMS_PATH" not in words:
        golden = posixpath.join(posixpath.dirname(config), "baseline_values.json")
    entry, asked = words.get("TRAINING_SCRIPT_PATH"), job.spec.get("gpus")
    stated = re.fullmatch(
        r"(?:\$\{GPUS_PER_NODE:-)?([1-9][0-9]{0,5})\}?", words.get("GPUS_PER_NODE") or ""
    )
    # Before torchrun, Slurm started one task for each GPU.
    if (stated and int(stated[1]) == asked) or (asked and config and not driver.nested):
        return Wiring(config, golden, entry, asked, asked, "", job.origin("gpus"))
    if stated:
        count = int(stated[1])
        return Wiring(config, golden, entry, count, count, "the script sets that", script.span)
    if "TRAINING_PARAMS_PATH" in words and "GPUS_PER_NODE" not in words:
        origin = "" if asked == DRIVER_GPUS else "the launcher's default, as GPUS_PER_NODE is unset"
        return Wiring(config, golden, entry, DRIVER_GPUS, DRIVER_GPUS, origin, job.origin("gpus"))
    return Wiring(config, golden, entry, DRIVER_GPUS if asked is None else asked, None)


@lru_cache(maxsize=1024)
def _words(template: str) -> dict[str, str]:
    code = _code(template)
    words = dict(_WORD.findall(code))
    if "GPUS_PER_NODE" not in words and (direct := _NPROC.search(code)):
        words["GPUS_PER_NODE"] = direct[1]
    return words


def _filled(template: str, job: Job) -> str | None:
    try:
        return fill(template, job.spec)
    except PlaceholderError:
        return None


def _in_checkout(path: str | None) -> str | None:
    """None for a path that depends on the shell or lies outside the checkout."""
    relative = (path or "").removeprefix("/opt/megatron-lm/")
    if not relative or relative[0] == "/" or "$" in relative:
        return None
    return posixpath.normpath(relative)

"""A driver: the script that allocates a recipe's nodes and overrides some of its values."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator

from specgen.core.diagnostics import Finding, Note, Unchecked
from specgen.core.registry import define
from specgen.core.sizes import Size
from specgen.core.wording import plural
from specgen.frameworks.checks import Violations, attempt, violation
from specgen.frameworks.config.rules import OVERRIDE, check_keys
from specgen.frameworks.nemo_rl.launch import NODES, PER_NODE, NemoRun
from specgen.project.project import Project
from specgen.shell.bash.words import Source

ALLOCATION = define(
    "nemo-rl-allocation",
    "warning",
    """A driver allocates other nodes than its recipe uses.

The recipe uses `cluster.num_nodes`, and `env.nemo_gym.num_gpu_nodes` on top. More nodes than that
stand idle, and with fewer nodes or GPUs the job cannot start, which is an error:

    # ===== BEGIN CONFIG =====
    NUM_NODES=4

Make `NUM_NODES` and `GPUS_PER_NODE` agree with the recipe.""",
    subject="NeMo-RL",
)
_BLOCK = re.compile(r"(?ms)^# =+ BEGIN CONFIG =+ *$.*?^# =+ END CONFIG =+")
_SIZE = re.compile(r"\b(?:policy|teacher|value|cluster)\.[\w.]+=|\.num_\w+_per_\w+=")


def driver_of(project: Project, recipe: str) -> str | None:
    """Return the driver of a recipe, if it is where NeMo-RL keeps drivers."""
    before, found, name = recipe.rpartition("configs/recipes/")
    path = f"{before.removesuffix('examples/')}tests/test_suites/{name[:-5]}.sh"
    return path if found and project.exists(path) else None


def overrides_sizes(project: Project, driver: str) -> bool:
    """Whether the driver's text sets a size. Most override only steps, logs and checkpoints."""
    return bool(_SIZE.search(project.read_text(driver)))


def resizing_script(project: Project, recipe: str) -> str | None:
    """Find a script beside the recipe that gives the cluster another size."""
    beside = project.glob(os.path.join(glob.escape(os.path.dirname(recipe)), "*.sh"))
    return next((path for path in beside if f"{NODES}=" in project.read_text(path)), None)


def check(run: NemoRun, strict: bool) -> Iterator[Finding]:
    """Check a driver's overrides and allocation.

    `strict` means that the entry hands all its arguments but --config to Hydra.
    """
    if strict:
        yield from (OVERRIDE.at(each.span or run.span, each.message) for each in run.line.malformed)
    if run.config.unread:
        yield Unchecked(OVERRIDE.id, run.span.path, run.config.unread)
    elif strict:
        yield from check_keys(run.line.overrides, run.written, "the recipe")
    yield from attempt(ALLOCATION, run.span, _allocation(run))


def _allocation(run: NemoRun) -> Violations:
    if run.script is None:
        return
    source = Source(run.script.files.read(run.script.files.script))
    if not (block := _BLOCK.search(source.chars)):
        return
    stated = {
        line[1]: Size(int(line[2]), (Note(line[0], source.span(line.start(2))),))
        for line in re.compile(r"(?m)^(\w+)=(\d{1,6})\b").finditer(source.chars, *block.span())
    }
    if nodes := stated.get("NUM_NODES"):
        cluster = run.config.size(NODES)
        gym = run.config.optional_size("env.nemo_gym.num_gpu_nodes", least=0) or Size(0)
        if not cluster <= nodes <= cluster + gym:
            message = (
                f"the driver allocates {plural(nodes, 'node')}, but the recipe uses {cluster + gym}"
            )
            severity = "error" if nodes < cluster else ALLOCATION.severity
            yield violation(message, nodes, cluster, gym, severity=severity)
    if (gpus := stated.get("GPUS_PER_NODE")) and gpus < (used := run.config.size(PER_NODE)):
        message = (
            f"the driver allocates {plural(gpus, 'GPU')} on a node, but the recipe uses {used}"
        )
        yield violation(message, gpus, used, severity="error")

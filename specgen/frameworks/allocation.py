"""Whether a launch takes the GPUs that `#SBATCH` and `ray start` provide."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from specgen.core.diagnostics import Diagnostic, Finding, Note, Span, Unchecked
from specgen.core.registry import define
from specgen.core.sizes import Size, UnknownSize
from specgen.core.wording import plural
from specgen.frameworks.checks import Violations, violation
from specgen.frameworks.framework import Launch
from specgen.frameworks.needs import Demand
from specgen.shell.bash.state import Remarks
from specgen.shell.bash.words import Text, chars, flag_value, place
from specgen.shell.commands.world_size import count, header

ALLOCATION = define(
    "allocation",
    "warning",
    """A launch takes more GPUs than its script allocates, or leaves some of them idle.

With too few, the job stops or waits for ever. All roles count, such as the rollout engines:

    #SBATCH --nodes=2 --gpus-per-node=8
    python3 -m verl.trainer.main_ppo trainer.nnodes=1 trainer.n_gpus_per_node=8

Take the sizes from one place, as in `trainer.nnodes=$SLURM_NNODES`. It is a warning, because
sbatch's command line overrides `#SBATCH`, and more nodes can join a Ray cluster. Idle GPUs are
reported only if the script starts nothing else that could use them. Under `ray start`, at least
half of them must be idle.""",
    subject="Launch scripts",
)
ENGINE_PLACEMENT = define(
    "engine-placement",
    "warning",
    """A rollout engine crosses a node boundary where its framework does not expect it.

slime and verl give GPUs to engines in turn, and work out each engine's host from its number. The
host is wrong if an engine lies on two nodes, or if slime's engines start in the middle of a node
and go on to the next:

    --actor-num-gpus-per-node 4 --rollout-num-gpus 12 --rollout-num-gpus-per-engine 4

Let the trainer fill whole nodes, and choose an engine size that divides a node. slime takes a node
to have `--num-gpus-per-node` GPUs.""",
    subject="Launch scripts",
)
_OTHER_USERS = re.compile(
    r"(?m)^[^#\n]*(?:vllm|sglang|trtllm)(?:[ -]serve|\.entrypoints|\.launch_server)"
    r"|^[^#\n]*_VISIBLE_DEVICES=|^#SBATCH +hetjob"
)
_USUAL_NODE = 8


class Supply(NamedTuple):
    name: str
    nodes: int | None
    per_node: int | None
    total: int | None
    notes: tuple[Note, ...]


def check_allocation(launches: Sequence[Launch], remarks: Remarks) -> list[Finding]:
    """Compare the launches of one script with what it allocates."""
    script = launches[0].command.script if launches else None
    if script is None:
        return []
    text = script.files.read(script.files.script)
    resized = any(name.startswith("SLURM_") for name in launches[0].context.caller.env)
    slurm = None if resized else _of_slurm(text)
    ray = _of_ray(list(remarks.ray_starts), slurm, chars(text))
    if not slurm and not ray:
        return []
    alone = len({each.command.span for each in launches}) == 1 and script.complete
    # Several launches of one line and branch come from a loop, which may start them side by side.
    alone = alone and len({each.command.branch for each in launches}) == len(launches)
    alone = alone and not remarks.unknown_trainers and not _OTHER_USERS.search(chars(text))
    found: dict[object, Finding] = {}
    for launch in (each for each in launches if _takes_gpus(each) and not each.command.may_fail):
        path = launch.command.span.path
        try:
            demand = launch.demand()
        except UnknownSize as why:
            found[str(why)] = Unchecked(ALLOCATION.id, path, str(why))
            continue
        # torchrun's ranks are not Ray's.
        for supply in filter(None, (slurm, None if launch.command.world.per_node else ray)):
            if finding := _compared(demand, supply, alone, launch.command.span):
                found[finding] = finding
                if isinstance(finding, Diagnostic):
                    break
    return list(found.values())


def _takes_gpus(launch: Launch) -> bool:
    """Any trainer under torchrun counts. Under srun alone, a program may well run on CPUs."""
    command = launch.command
    return bool(launch.roles() or (command.launcher == "torchrun" and command.world.size))


def _of_slurm(script: Text) -> Supply | None:
    options = header(script)
    name = next((n for n in ("gpus-per-node", "gres", "gpus", "gpus-per-task") if n in options), "")
    items = chars(options.get(name, ())).strip("'\"").split(",")
    items = [each[4:] for each in items if each.startswith("gpu:")] if name == "gres" else items
    stated = re.fullmatch(r"(?:[\w.-]+:)?(\d{1,6})", ",".join(items))
    gpus, nodes = int(stated[1]) if stated else None, count(options.get("nodes"))
    if name == "gpus-per-task":
        gpus = (gpus or 0) * (count(options.get("ntasks-per-node")) or 0) or None
    if not gpus and not nodes:
        return None
    notes = tuple(
        Note(f"#SBATCH --{each}={chars(options[each])}", place(options[each]))
        for each in ("nodes", name)
        if each in options
    )
    if name == "gpus":
        return Supply("#SBATCH", nodes, None, gpus, notes)
    return Supply("#SBATCH", nodes, gpus, nodes * gpus if nodes and gpus else None, notes)


def _of_ray(starts: Sequence[tuple[Text, ...]], slurm: Supply | None, script: str) -> Supply | None:
    """Return what the cluster has, if the script starts its head and all nodes are alike."""
    sizes = [flag_value(words, "--num-gpus") for words in starts]
    heads = ["--head" in map(chars, words) for words in starts]
    if not any(heads) or len(set(map(count, sizes))) > 1 or not (gpus := count(sizes[0])):
        return None
    notes = (Note(f"ray start --num-gpus {gpus}", place(sizes[0] or ())),)
    joined = not all(heads) or len(re.findall(r"(?m)^[^#\n]*\bray start\b", script)) > len(starts)
    nodes = slurm and slurm.nodes if joined else None if slurm and slurm.nodes != 1 else 1
    return Supply("ray start", nodes, gpus, nodes * gpus if nodes else None, notes)


def _compared(demand: Demand, supply: Supply, alone: bool, launch: Span) -> Finding | None:
    gpus, (name, nodes, per_node, total, notes) = demand.gpus, supply
    takes = f"the launch takes {plural(gpus, 'GPU')}"
    if per_node and demand.per_node and demand.per_node > per_node:
        message = f"the launch takes {demand.per_node} GPUs on a node, but {name} gives {per_node}"
    elif total is None:
        if not nodes or not demand.per_node or per_node:
            reason = f"the script does not state how many GPUs {name} gives in all"
            return Unchecked(ALLOCATION.id, launch.path, reason)
        return _by_nodes(demand, supply, alone, launch)
    elif gpus > total:
        if name == "ray start" and gpus > _USUAL_NODE:
            reason = f"{takes}, so more nodes must join the Ray cluster that the script starts"
            return Unchecked(ALLOCATION.id, launch.path, reason)
        message = f"{takes}, but {name} gives {total}"
    elif gpus < total and alone and demand.certain:
        if name == "ray start" and gpus > total // 2:
            return None  # It reserves nothing, and often just counts the machine's GPUs.
        message = f"{takes}, and leaves {total - gpus} of the {total} from {name} idle"
    else:
        return None
    return violation(message, gpus, *notes).diagnostic(ALLOCATION, launch)


def _by_nodes(demand: Demand, supply: Supply, alone: bool, launch: Span) -> Diagnostic | None:
    """Compare only the nodes, where the allocation takes whole ones and names no GPUs."""
    assert demand.per_node and supply.nodes
    needed = -(-demand.gpus // demand.per_node)
    idle = needed < supply.nodes and alone and demand.certain
    # Several small pools may share one node.
    if idle or (needed > supply.nodes and demand.per_node >= _USUAL_NODE):
        message = f"the launch takes {plural(needed, 'node')}, but #SBATCH gives {supply.nodes}"
        return violation(message, demand.gpus, *supply.notes).diagnostic(ALLOCATION, launch)
    return None


def check_borders(engine: Size, gpus: Size, node: Size, before: Size | None = None) -> Violations:
    """Check engines that fill `gpus` GPUs in turn, after the trainer has taken `before`."""
    start, used = (before or 0) % node, gpus - gpus % engine
    if start + used <= node:
        return
    if start and before:
        message = (
            f"the engines start at GPU {start} of a node of {node} and go on to the next node, "
            "so one gets the wrong host"
        )
        hint = "let the trainer fill whole nodes, or state the size of a node"
        yield violation(message, gpus, before, engine, node, hint=hint)
    elif node % engine and engine % node:
        message = f"engines of {engine} GPUs do not fit the borders of nodes of {node}"
        hint = f"choose a divisor or a multiple of {node}"
        yield violation(message, engine, node, gpus, hint=hint)

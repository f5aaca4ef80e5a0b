"""How many ranks torchrun, srun and mpirun start, and what Slurm tells a job."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import islice

from specgen.core.diagnostics import Span
from specgen.core.values import World
from specgen.core.wording import plural
from specgen.shell.bash.words import Source, Text, after, chars, hole, known, place, why_unknown

Options = Mapping[str, Text]
NO_LAUNCHER = World(None, "no torchrun, srun or mpirun in the script says how many ranks start")

_SLURM_SHORT = {"-N": "nodes", "-n": "ntasks", "-G": "gpus"}
_TORCHRUN_SWITCHES = (
    *("standalone", "module", "no-python", "run-path", "use-env", "virtual-local-rank"),
)
_TORCHRUN_SIZES = ("nnodes", "nproc-per-node")
_TORCHRUN_OTHERS = ("master-addr", "max-restarts", "monitor-interval", "node-rank", "redirects")
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")
_DIRECTIVE = re.compile(r"#SBATCH[ \t]+([^#\n]*)|#[^\n]*|\s+")


def count(text: Text | None) -> int | None:
    written = chars(text or ()).strip("'\"")
    found = re.fullmatch(r"([1-9][0-9]{0,8})(?:[:-]\1)?", written)
    return int(found[1]) if found else None


def _not_a_count(name: str, text: Text) -> str:
    if reason := why_unknown(text):
        return f"{name} is unknown: {reason}"
    return f"{name} is {chars(text)[:40] or 'empty'}, which is not a fixed number"


def grid_world(nodes: Text | None, per_node: Text, names: tuple[str, str]) -> World:
    """Return nodes x ranks on each. No `nodes` stands for the default of one."""
    for name, text in zip(names, (nodes, per_node), strict=True):
        if text and count(text) is None:
            return World(None, _not_a_count(name, text), place(text), count(per_node))
    hosts, ranks = count(nodes) or 1, count(per_node) or 1
    origin = f"{plural(hosts, 'node')} x {ranks}" + ("" if nodes else " (1 node is the default)")
    return World(hosts * ranks, origin, place(nodes if nodes and hosts > 1 else per_node), ranks)


def torchrun(words: Sequence[Text], env: Options, span: Span) -> tuple[World, bool, list[Text]]:
    """Return the ranks, whether the entry is a module, and the entry with its arguments."""
    options: dict[str, Text] = {}
    index, unknown = 0, ""
    while index < len(words):
        word, written = words[index], chars(words[index])
        if written.startswith("-"):
            name, value_at = _torchrun_option(written)
            if value_at:
                options[name] = after(word, value_at)
            elif name in _TORCHRUN_SWITCHES or not name:
                options[name] = word
            elif index + 1 < len(words):
                index += 1
                options[name] = words[index]
        elif (
            why_unknown(word)
            and any(map(_is_entry, words[index + 1 : index + 12]))
            and not _is_entry(word)
        ):
            unknown = f"torchrun's options are unknown: {why_unknown(word)}"
        else:
            break
        index += 1
    nodes = options.get("nnodes") or env.get("PET_NNODES")
    ranks = options.get("nproc-per-node") or env.get("PET_NPROC_PER_NODE")
    world = grid_world(nodes, ranks or known("1", span), ("--nnodes", "--nproc-per-node"))
    if unknown and not (nodes and ranks):
        world = World(None, unknown, span)
    return world, "module" in options, list(words[index:])


def _torchrun_option(written: str) -> tuple[str, int]:
    """The option's full name, and where in the word its value starts, or 0 if it is not there.

    torchrun's parser takes any unique beginning of a long option, and `-r3` for `-r 3`.
    """
    if not written.startswith("--"):
        return ("module", 0) if written == "-m" else (written[1:2], 2 if written[2:] else 0)
    name, equals, _ = written[2:].replace("_", "-").partition("=")
    options = (*_TORCHRUN_SIZES, *_TORCHRUN_SWITCHES, *_TORCHRUN_OTHERS)
    matches = [option for option in options if name and option.startswith(name)]
    return matches[0] if len(matches) == 1 else name, written.index("=") + 1 if equals else 0


def _is_entry(word: Text) -> bool:
    return chars(word).endswith(".py") or chars(word) in ("-m", "--module")


def slurm_options(words: Sequence[Text]) -> dict[str, Text]:
    """Return the long options by name. A switch gets the next word, which nothing reads."""
    options = {}
    for index, word in enumerate(words):
        written = chars(word)
        following = words[min(index + 1, len(words) - 1)]
        if written.startswith("--"):
            name, equals, _ = written[2:].partition("=")
            name = "ntasks-per-node" if name == "tasks-per-node" else name
            options[name] = after(word, written.index("=") + 1) if equals else following
        elif short := _SLURM_SHORT.get(written[:2]):
            options[short] = after(word, 2) if written[2:] else following
    return options


def header(script: Text) -> dict[str, Text]:
    """Return the `#SBATCH` options, which sbatch reads up to the first command."""
    if "#SBATCH" not in chars(script):
        return {}
    source, offset = Source(script), 0
    words: list[Text] = []
    while line := _DIRECTIVE.match(source.chars, offset):
        if line[1] and len(words) < 1_000:
            found = islice(_WORD.finditer(source.chars, *line.span(1)), 100)
            words += [source.cut(*word.span()) for word in found]
        offset = line.end()
    return slurm_options(words)


def srun_world(allocation: Options, own: Options, span: Span) -> World:
    options = {**allocation, **own}
    resized = "nodes" in own or "ntasks-per-node" in own
    if tasks := own.get("ntasks") or (None if resized else allocation.get("ntasks")):
        return task_world("--ntasks", tasks)
    if "nodes" not in options:
        return World(None, "no #SBATCH line or srun option gives the number of nodes", span)
    if "ntasks-per-node" not in options:
        return World(None, "no #SBATCH line or srun option gives --ntasks-per-node", span)
    return grid_world(
        options["nodes"], options["ntasks-per-node"], ("--nodes", "--ntasks-per-node")
    )


def task_world(name: str, tasks: Text) -> World:
    size = count(tasks)
    return World(size, f"{name} {size}" if size else _not_a_count(name, tasks), place(tasks))


def slurm_variables(allocation: Options) -> dict[str, Text]:
    """Return what Slurm exports to a job with these options."""
    if not allocation:
        return {}
    span = place(next(iter(allocation.values())))
    variables = {"SLURM_JOB_ID": hole("Slurm sets it", span)}
    if nodes := allocation.get("nodes"):
        fixed = known(str(count(nodes)), place(nodes)) if count(nodes) else None
        variables["SLURM_NNODES"] = fixed or hole(_not_a_count("--nodes", nodes), span)
        variables["SLURM_JOB_NUM_NODES"] = variables["SLURM_NNODES"]
    for name in ("ntasks-per-node", "gpus-per-node", "gpus", "cpus-per-task"):
        if name in allocation:
            variables["SLURM_" + name.upper().replace("-", "_")] = allocation[name]
    if tasks := srun_world(allocation, {}, span).size:
        variables["SLURM_NTASKS"] = variables["SLURM_NPROCS"] = known(str(tasks), span)
    gpus = allocation.get("gpus-per-node") or allocation.get("gres") or ()
    if found := re.fullmatch(r"(?:gpu:)?(?:\w+:)?(\d+)", chars(gpus)):
        variables["SLURM_GPUS_ON_NODE"] = known(found[1], place(gpus))
    return variables

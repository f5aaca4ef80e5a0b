"""The ranks that `deepspeed` and `accelerate launch` start, and the entry that they are given."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from specgen.core.values import World
from specgen.shell.bash.words import HOLE, Source, Text, after, chars, known, place, why_unknown
from specgen.shell.commands.world_size import grid_world, task_world

_SWITCHES = re.compile(
    r"m|q|module|no_(?:python|local_rank|ssh|ssh_check)|force_multi|save_pid|elastic_training"
    r"|bind_cores_to_rank|quiet|debug|cpu|multi_gpu|tpu(?:_cluster|_use_sudo)?|ipex|fp16|bf16"
    r"|(?:dynamo_|fp8_)?use_\w+|enable_cpu_affinity|same_network|downcast_bf16|no_tpu_cluster"
)
_SPELLINGS = {"H": "hostfile", "i": "include", "e": "exclude", "num_accelerators": "num_gpus"}
LAUNCHER_MODULES = {
    "accelerate.commands.launch": "accelerate",
    "accelerate-launch": "accelerate",
    "deepspeed.launcher.runner": "deepspeed",
    "deepspeed": "deepspeed",
}


class Launched(NamedTuple):
    name: str
    world: World
    words: list[Text]
    """The entry and its arguments."""
    rank_flag: Text


def read_launcher(
    name: str, words: Sequence[Text], read: Callable[[Text], Text | None]
) -> Launched | None:
    """Return None unless `name` is one of the two, and its entry can be told from its options.

    `read` gives the text of a file that a word names.
    """
    if name == "accelerate" and [*map(chars, words[:1])] == ["launch"]:
        words = words[1:]
    elif not (name := LAUNCHER_MODULES.get(name, "")):
        return None
    options: dict[str, Text] = {}
    rest = list(words)
    while rest and (written := chars(rest[0])).startswith("-"):
        word, (flag, equals, _) = rest.pop(0), written.partition("=")
        option = flag.lstrip("-").replace("-", "_")
        if equals:
            word = after(word, len(flag) + 1)
        elif rest and not _SWITCHES.fullmatch(option):
            word = rest.pop(0)
        options[_SPELLINGS.get(option, option)] = word
    entry = chars(rest[0]) if rest else HOLE
    is_module = options.keys() & {"m", "module"} and HOLE not in entry
    if "no_python" in options or not (is_module or entry.endswith(".py")):
        return None
    world = _deepspeed(options) if name == "deepspeed" else _accelerate(options, read)
    # With --launcher, deepspeed may leave it to MPI or Slurm to start the ranks.
    gives_rank = name == "deepspeed" and not options.keys() & {"no_local_rank", "launcher"}
    rank_flag = known("--local_rank=0", place(rest[0])) if gives_rank else ()
    return Launched(name, world, rest, rank_flag)


def _deepspeed(options: dict[str, Text]) -> World:
    if chosen := options.get("include"):
        hosts = [each.partition(":")[2] for each in chars(chosen).split("@")]
        if all(re.fullmatch(r"\d+(?:,\d+)*", each) for each in hosts):
            count = sum(each.count(",") + 1 for each in hosts)
            return World(count, f"--include {chars(chosen)[:60]}", place(chosen))
    nodes, gpus = options.get("num_nodes"), options.get("num_gpus")
    if not gpus or (not nodes and options.keys() & {"hostfile", "no_ssh", "node_rank"}):
        return World(None, "deepspeed starts a rank on each GPU that it finds")
    return grid_world(nodes, gpus, ("--num_nodes", "--num_gpus"))


def _accelerate(options: dict[str, Text], read: Callable[[Text], Text | None]) -> World:
    if "deepspeed_hostfile" in options:
        return World(None, "a hostfile says how many ranks accelerate starts")
    if count := options.get("num_processes"):
        return task_world("--num_processes", count)
    path = options.get("config_file")
    text = read(path) if path and not why_unknown(path) else None
    if text and (found := re.search(r"(?m)^num_processes: *(\d+)", chars(text))):
        return task_world("num_processes", known(found[1], Source(text).span(found.start(1))))
    return World(None, "accelerate takes its number of ranks from a config that was not found")

"""Whether a checkpoint on this machine can be loaded, judged by names and small files alone."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from specgen.core.registry import define
from specgen.core.wording import listing, plural

CHECKPOINT = define(
    "checkpoint",
    "warning",
    """The checkpoint that a launch resumes from cannot be loaded in this layout, or is incomplete.

Megatron's `torch` format has one folder for each tensor, pipeline and expert rank, and verl's FSDP
has one file for each GPU, so neither loads with other sizes:

    --load ckpt --tensor-model-parallel-size 2    # ckpt/iter_0000020 holds only mp_rank_00

Use the sizes that it was saved with, or convert it. Also reported are missing shards, and a
`--load` from which Megatron would load nothing. Only a folder that is on this machine is checked,
and nothing is unpickled. It is a warning, because the folder may change before the job starts.""",
    subject="Launch scripts",
)
TRACKER = "latest_checkpointed_iteration.txt"
_MOST_BYTES = 2**24
_MOST_RANKS = 2**16


class Fault(NamedTuple):
    message: str
    hint: str | None = None


def names_in(folder: str) -> list[str]:
    """List a folder. Raises OSError, as one that cannot be read is not an empty one."""
    return sorted(os.listdir(folder))


def start_of(path: str, size: int = 100) -> bytes:
    """Return the first bytes of a plain file, or none if there is no such file."""
    if not os.path.isfile(path):
        return b""
    with open(path, "rb") as stream:
        return stream.read(size)


def tracked_step(folder: str) -> str:
    return start_of(os.path.join(folder, TRACKER)).decode(errors="replace").strip()


def rank_folders(folder: str, tp: int, pp: int, ep: int) -> Iterator[Fault]:
    """Check one iteration in Megatron's `torch` format against a layout."""
    saved = {name for name in names_in(folder) if re.fullmatch(r"mp_rank(?:_\d+){1,3}", name)}
    if tp * pp * ep > _MOST_RANKS:
        return
    wanted = {
        f"mp_rank_{t:02}" + (f"_{p:03}" if pp > 1 else "") + (f"_{e:03}" if ep > 1 else "")
        for t, p, e in product(range(tp), range(pp), range(ep))
    }
    if saved != wanted:
        yield Fault(
            f"holds {listing(sorted(saved), 4)}, but TP {tp} x PP {pp} x EP {ep} "
            f"reads {listing(sorted(wanted), 4)}",
            "use the sizes that it was saved with, or convert it to torch_dist",
        )
    elif empty := [
        name
        for name in sorted(saved)
        if not os.path.exists(os.path.join(folder, name, "model_optim_rng.pt"))
    ]:
        yield Fault(f"has no model_optim_rng.pt in {listing(empty, 4)}")


def distributed_shards(folder: str) -> Iterator[Fault]:
    """Check that a checkpoint of torch.distributed.checkpoint is whole. It loads in any layout.

    `.metadata` is a pickle, so it is only searched for the names of the shards.
    """
    present = set(names_in(folder))
    if ".metadata" not in present:
        hint = "the save did not finish, or the copy left out hidden files"
        yield Fault("has no .metadata", hint)
        return
    named = re.findall(rb"__\d+_\d+\.distcp", start_of(f"{folder}/.metadata", _MOST_BYTES))
    if lost := sorted({name.decode() for name in set(named)} - present):
        yield Fault(f"lacks {listing(lost, 4)}, which its .metadata lists")


def fsdp_shards(folder: str, world: int) -> Iterator[Fault]:
    """Check the files that verl's FSDP ranks wrote for one role against the number of GPUs."""
    ranks: dict[int, set[int]] = {}
    for name in names_in(folder):
        if found := re.fullmatch(r"model_world_size_(\d+)_rank_(\d+)\.pt", name):
            ranks.setdefault(int(found[1]), set()).add(int(found[2]))
    if ranks and world not in ranks:
        yield Fault(
            f"was saved by {plural(max(ranks), 'GPU')}, and cannot be loaded by {world}",
            "resume on as many GPUs, or merge it with verl.model_merger and start from the result",
        )
    elif ranks and world <= _MOST_RANKS and (lost := sorted(set(range(world)) - ranks[world])):
        hint = "each node may have written to a disk of its own"
        yield Fault(f"lacks the model of rank {listing(lost, 4)}", hint)

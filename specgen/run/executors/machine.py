"""What this machine has to offer: GPUs, cores and ports."""

from __future__ import annotations

import os
import random
import re
import socket
import subprocess
from collections.abc import Collection
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import plural

_PORTS = range(20000, 32768)  # Below those that Linux gives to outgoing connections.
_SMI_SECONDS = 60


class Gpus(NamedTuple):
    ids: tuple[str, ...]
    """As CUDA_VISIBLE_DEVICES takes them."""
    source: str


def find_gpus(count: int | None) -> Gpus:
    """The first `count` of the visible GPUs. Where nothing lists any, `count` is believed."""
    if count == 0:
        return Gpus((), "--gpus 0")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    found = _ask_nvidia_smi() if visible is None else Gpus(_parse(visible), "CUDA_VISIBLE_DEVICES")
    if count is None:
        return found
    if visible is None and not found.ids:
        return Gpus(tuple(map(str, range(count))), f"--gpus {count}")
    if count > len(found.ids):
        raise SpecgenError(
            f"--gpus is {count}, but {found.source} lists {plural(len(found.ids), 'GPU')}"
        )
    return Gpus(found.ids[:count], found.source)


def _parse(visible: str) -> tuple[str, ...]:
    """CUDA sees the entries before the first invalid one, so `-1` means none."""
    ids = []
    for entry in map(str.strip, visible.split(",")):
        if not re.fullmatch(r"[0-9]{1,6}|(GPU|MIG)-[\w/-]+", entry, re.ASCII):
            break
        ids.append(str(int(entry)) if entry.isdecimal() else entry)
    return tuple(dict.fromkeys(ids))


def _ask_nvidia_smi() -> Gpus:
    command = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_SMI_SECONDS
        )
    except FileNotFoundError:
        return Gpus((), "no nvidia-smi")
    except (OSError, subprocess.TimeoutExpired):
        return Gpus((), "nvidia-smi does not answer")
    if done.returncode:
        return Gpus((), f"nvidia-smi exits with {done.returncode}")
    return Gpus(tuple(re.findall(r"(?m)^\s*([0-9]+)\s*$", done.stdout)), "nvidia-smi")


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def free_port(taken: Collection[int]) -> int:
    """A port that nothing listens on. It is random, so that two runs rarely race for one."""
    for port in random.SystemRandom().sample(_PORTS, 200):
        if port not in taken:
            with socket.socket() as probe:
                try:
                    probe.bind(("127.0.0.1", port))
                except OSError:
                    continue
            return port
    raise SpecgenError(f"found no free port from {_PORTS[0]} to {_PORTS[-1]} for MASTER_PORT")

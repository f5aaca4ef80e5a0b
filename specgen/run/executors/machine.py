"""What this machine has to offer: GPUs, cores and ports."""

from __future__ import annotations

import hashlib
import os
import random
import re
import shutil
import socket
import subprocess
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import plural
from specgen.render.settings import DEVICE_VARIABLES

_PORTS = range(20000, 32768)  # Below those that Linux gives to outgoing connections.
_SMI_SECONDS = 60


_ASCEND, _HIP, _CUDA, _ROCR = DEVICE_VARIABLES


class Gpus(NamedTuple):
    ids: tuple[str, ...]
    source: str
    variables: tuple[str, ...] = (_CUDA,)
    """Those in which a job is given its share of the ids."""


class _Lister(NamedTuple):
    command: str
    device: str
    """Matches the start of each line that names a device."""
    variable: str


_LISTERS = (
    _Lister("nvidia-smi --query-gpu=index --format=csv,noheader", r"[0-9]+[ \t]*$", _CUDA),
    # A card's management chip has "-" in the third column, the logical id.
    _Lister("npu-smi info -m", r"([0-9]+[ \t]+){3}", _ASCEND),
    _Lister("rocm-smi --showid --csv", r"card[0-9]+,", _HIP),
)


def find_gpus(count: int | None) -> Gpus:
    """The first `count` of the visible GPUs. Where nothing lists any, `count` is believed."""
    named = _from_variables()
    if count == 0:
        return Gpus((), "--gpus 0", named.variables if named else (_CUDA,))
    found = named or _from_programs()
    if count is None:
        return found
    if not named and not found.ids:
        return found._replace(ids=tuple(map(str, range(count))), source=f"--gpus {count}")
    if count > len(found.ids):
        raise SpecgenError(
            f"--gpus is {count}, but {found.source} lists {plural(len(found.ids), 'GPU')}"
        )
    return found._replace(ids=found.ids[:count])


def _from_variables() -> Gpus | None:
    names = [name for name in DEVICE_VARIABLES if name in os.environ]
    if not names:
        return None
    # An empty CUDA_VISIBLE_DEVICES hides every GPU. The others may just be of another vendor.
    source = next((name for name in names if os.environ[name] or name == _CUDA), names[0])
    return Gpus(_parse(os.environ[source]), source, _handed_on(source))


def _handed_on(variable: str) -> tuple[str, ...]:
    """Return the variables to set. verl refuses ROCR's beside CUDA's, and HIP's if it differs."""
    return (_ROCR,) if variable == _ROCR else tuple(dict.fromkeys([variable, _CUDA]))


def _parse(visible: str) -> tuple[str, ...]:
    """Return the entries before the first invalid one, as CUDA does. So `-1` means none."""
    ids = []
    for entry in map(str.strip, visible.split(",")):
        if not re.fullmatch(r"[0-9]{1,6}|(GPU|MIG)-[\w/-]+", entry, re.ASCII):
            break
        ids.append(str(int(entry)) if entry.isdecimal() else entry)
    return tuple(dict.fromkeys(ids))


def _from_programs() -> Gpus:
    answers = [_ask(each) for each in _LISTERS if shutil.which(each.command.split()[0])]
    return max(answers, key=lambda gpus: bool(gpus.ids), default=Gpus((), "no nvidia-smi"))


def _ask(lister: _Lister) -> Gpus:
    command, variables = lister.command.split(), _handed_on(lister.variable)
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_SMI_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return Gpus((), f"{command[0]} does not answer", variables)
    if done.returncode:
        return Gpus((), f"{command[0]} exits with {done.returncode}", variables)
    # A runtime numbers the devices that it can see from 0, also inside a container.
    count = len(re.findall(rf"(?m)^[ \t]*{lister.device}", done.stdout))
    return Gpus(tuple(map(str, range(count))), command[0], variables)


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


def machine_id() -> str:
    """Identify this machine by its host name, which runners can share, and its boot id."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    facts = os.uname().nodename + (boot.read_text() if os.access(boot, os.R_OK) else "")
    return hashlib.sha256(os.fsencode(facts)).hexdigest()[:16]

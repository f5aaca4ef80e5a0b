"""A real Slurm of two nodes with 8 stand-in GPUs each, on loopback in a namespace of its own."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support import program, unavailable

CONFIG = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
GresTypes=gpu
MessageTimeout=2
KillWait=2
NodeName=n[1-2] NodeHostname=localhost NodeAddr=127.0.0.1 Port=[26818-26819] \
CPUs=16 RealMemory=4000 Gres=gpu:8
PartitionName=gpu Nodes=ALL Default=YES State=UP
PartitionName=short Nodes=ALL MaxTime=5 State=UP
PartitionName=closed Nodes=ALL State=DOWN
"""


def until(condition, seconds=60):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


@contextmanager
def loopback_only():
    """Yields the command prefix that enters a fresh network namespace."""
    unshare, nsenter, ip = program("unshare"), program("nsenter"), program("ip")
    # Without a second address, getaddrinfo finds no configured family.
    setup = f"hostname localhost && {ip} link set lo up && {ip} addr add 127.0.0.2/8 dev lo"
    command = [unshare, "--net", "--uts", "bash", "-c", f"{setup} && echo ready && read -r"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"ready\n":
            unavailable("needs the right to make a network namespace")
        yield [nsenter, f"--target={holder.pid}", "--net", "--uts"]


class Cluster:
    def __init__(self, folder, enter):
        self.folder, self._daemons = folder, {}
        self.prefix = [*enter, "env", f"SLURM_CONF={folder}/slurm.conf"]
        folder.chmod(0o755)
        for name in ("state", "n1", "n2"):
            (folder / name).mkdir()
        for index in range(8):
            (folder / f"gpu{index}").symlink_to("/dev/zero")  # Any character device will do.
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-7]\n")
        (folder / "slurm.conf").write_text(CONFIG.format(folder=folder))

    def boot(self):
        files = [f"--{kind}-file={self.folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self._spawn("munge", "munged", "-F", f"--socket={self.folder}/munge.sock", *files)
        until((self.folder / "munge.sock").exists)
        self.start_controller()
        for node in ("n1", "n2"):
            self._spawn(node, "slurmd", "-D", "-N", node)
        until(lambda: self.call("sinfo", "-h", "-pgpu", "-tidle", "-o%D").stdout.strip() == "2")

    def start_controller(self):
        self._spawn("controller", "slurmctld", "-D")

    def _spawn(self, name, command, *arguments):
        with open(self.folder / f"{name}.log", "ab") as log:
            self._daemons[name] = subprocess.Popen(
                [*self.prefix, program(command), *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def stop(self, name):
        daemon = self._daemons.pop(name)
        daemon.terminate()
        try:
            daemon.wait(20)
        except subprocess.TimeoutExpired:
            daemon.kill()
            daemon.wait()

    def shut_down(self):
        try:
            if "controller" in self._daemons:
                self.drain()
        finally:
            for name in reversed(list(self._daemons)):
                self.stop(name)

    def drain(self):
        if numbers := list(self.jobs()):
            self.call("scancel", *numbers)
            until(lambda: not self.jobs())

    def call(self, *command, **options):
        words = [*self.prefix, *map(str, command)]
        return subprocess.run(words, capture_output=True, text=True, **options)

    def jobs(self):
        """Number to state, of the jobs that have not ended."""
        return dict(map(str.split, self.call("squeue", "-h", "-o%i %T").stdout.splitlines()))


@contextmanager
def running_cluster():
    for name in ("slurmctld", "slurmd", "sbatch", "munged"):
        program(name)
    if os.geteuid():
        unavailable("needs root to start Slurm")
    # pytest's own folders are too long for a socket's path.
    folder = Path(tempfile.mkdtemp(prefix="slurm"))
    try:
        with loopback_only() as enter:
            cluster = Cluster(folder, enter)
            try:
                cluster.boot()
                yield cluster
            finally:
                cluster.shut_down()
    finally:
        shutil.rmtree(folder)

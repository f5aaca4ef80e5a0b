import os
import sys
import tarfile
from pathlib import Path

import pytest
from hypothesis import settings

from specgen.cli.main import run
from tests.support import Result, shared

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith(("GIT_", "GITHUB_"))]:
    del os.environ[name]
os.environ.pop("PYTHONUNBUFFERED", None)  # Users seldom set it, and it hides a wrong order.
os.environ.update(
    PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    SPECGEN_DEBUG="1",
    GIT_AUTHOR_NAME="specgen tests",
    GIT_AUTHOR_EMAIL="tests@example.invalid",
    GIT_COMMITTER_NAME="specgen tests",
    GIT_COMMITTER_EMAIL="tests@example.invalid",
)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def _own_git_config(tmp_path_factory):
    """Not the null device: `git config --global` would rename a file over it."""
    os.environ["GIT_CONFIG_GLOBAL"] = str(tmp_path_factory.mktemp("git") / "config")


@pytest.fixture
def specgen(capfd, monkeypatch, tmp_path):
    """Runs the real command line in this process: `specgen(folder, "expand", ...)`."""
    monkeypatch.chdir(tmp_path)

    def call(root, *arguments):
        capfd.readouterr()
        status = run(["-C", str(root), *map(str, arguments)])
        return Result(status, *capfd.readouterr())

    return call


@pytest.fixture(scope="session")
def snapshot(tmp_path_factory):
    """`snapshot("main")` is an unpacked Megatron-LM tree. It is shared: copy it before editing."""
    unpacked = {}

    def unpack(name):
        if name not in unpacked:
            with tarfile.open(shared(f"megatron/{name}.tar.xz")) as archive:
                unpacked[name] = tmp_path_factory.mktemp(name)
                archive.extractall(unpacked[name], filter="data")
        return unpacked[name]

    return unpack

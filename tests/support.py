"""What tests share besides fixtures."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

REPOSITORY = Path(__file__).resolve().parent.parent
SHARED = REPOSITORY.parent / "shared"
COMMAND = [sys.executable, "-m", "specgen"]


class Result(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def unavailable(reason):
    """Skip, except in CI, which provides everything."""
    if os.environ.get("SPECGEN_TEST_NO_SKIPS"):
        pytest.fail(reason)
    pytest.skip(reason)


def shared(path=""):
    """A file of the reference data beside the repository."""
    if not SHARED.is_dir():
        pytest.skip("needs the reference data in ../shared, which is not part of the repository")
    if not (SHARED / path).exists():
        unavailable(f"needs ../shared/{path}")
    return SHARED / path


def program(name):
    return shutil.which(name) or unavailable(f"needs the program {name}")


def write_tree(root, files):
    """Write {path: text or bytes}; text is dedented. Returns `root`."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        path.write_bytes(content)
    return root


def git(root, *arguments):
    done = subprocess.run([program("git"), *arguments], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit_all(root, message="change"):
    """Commit everything, making `root` a repository first if need be."""
    if not (root / ".git").exists():
        git(root, "init", "-q", "-b", "main")
    git(root, "add", "-A")
    git(root, "commit", "-q", "--allow-empty", "-m", message)
    return git(root, "rev-parse", "HEAD")


def spawn(root, *arguments, **options):
    """Run specgen as a process of its own."""
    command = [*COMMAND, "-C", str(root), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    return Result(done.returncode, done.stdout, done.stderr)

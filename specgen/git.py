"""The one module that runs git."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from specgen.diagnostics import SpecgenError


class GitError(SpecgenError):
    """git refused, or is not installed."""


def run(root: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    """What `git ARGUMENTS` prints in `root`."""
    try:
        done = subprocess.run(["git", *arguments], cwd=root, input=stdin, capture_output=True)
    except OSError as error:
        raise GitError(f"cannot run git: {error.strerror}") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().splitlines() or ["no message"]
        raise GitError(f"git {arguments[0]} failed: {said[0].removeprefix('fatal: ')}")
    return done.stdout


def paths(root: Path, *arguments: str) -> list[str]:
    """The output of a command that was given `-z`."""
    return [os.fsdecode(path) for path in run(root, *arguments).split(b"\0") if path]


def resolve(root: Path, revision: str) -> str:
    """The commit that `revision` names. Only this form may be put on git's command line."""
    shallow = is_shallow(root)
    try:
        found = run(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except GitError:
        hint = DEEPEN if shallow else "check the spelling, or `git fetch` it first"
        raise GitError(f"git knows no revision {revision!r}", hint=hint) from None
    return found.decode().strip()


def is_shallow(root: Path) -> bool:
    return run(root, "rev-parse", "--is-shallow-repository").strip() == b"true"


def tracked_files(root: Path, *patterns: str) -> list[str]:
    """Tracked files under `root`, relative to it."""
    return paths(root, "ls-files", "-z", "--", *patterns)


def show(root: Path, commit: str, path: str) -> bytes:
    """The content at `commit` of a file given relative to `root`."""
    return run(root, "cat-file", "blob", f"{commit}:./{path}")


DEEPEN = (
    "this clone is shallow: run `git fetch --unshallow`, or set `fetch-depth: 0` on GitHub "
    "or `GIT_DEPTH: 0` on GitLab"
)

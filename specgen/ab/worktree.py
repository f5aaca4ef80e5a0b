"""The base revision, checked out beside the working tree for as long as it is needed."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from specgen.files import git
from specgen.run.process import deferred_signals


def first_parent(folder: Path) -> str | None:
    """What HEAD was merged into, if it is a merge. A shallow clone may lack that commit."""
    try:
        # The raw object, because `rev-parse HEAD^2` sees no parents at a shallow clone's edge.
        header = git.run(folder, "cat-file", "commit", "HEAD").partition(b"\n\n")[0]
    except git.GitError:
        return None
    parents = [line[7:].decode() for line in header.split(b"\n") if line.startswith(b"parent ")]
    return parents[0] if len(parents) > 1 else None


@contextmanager
def checked_out(folder: Path, commit: str) -> Iterator[Path]:
    """The counterpart of `folder` in a temporary worktree. It need not exist there."""
    prefix = git.prefix(folder)
    scratch = Path(tempfile.mkdtemp(prefix="specgen-ab-")).resolve()
    tree = scratch / "base"
    try:
        git.run(folder, "worktree", "add", "--quiet", "--detach", str(tree), commit)
        yield tree / prefix
    finally:
        with deferred_signals():
            delete(scratch)
            # With the files gone this drops git's record of the tree, and unlike `prune` no other.
            with suppress(git.GitError):
                git.run(folder, "worktree", "remove", "--force", "--force", str(tree))


def delete(folder: Path) -> None:
    """Delete a folder, even with read-only folders of a build, which stop `rmtree`."""
    if folder.is_symlink():
        folder.unlink()
        return
    with suppress(OSError):
        folder.chmod(0o700)
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)

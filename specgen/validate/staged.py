"""Lets the hook see what the commit will hold, where the working tree holds something else."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import listing
from specgen.files import git
from specgen.project.project import find_project
from specgen.project.settings import FILE_NAMES
from specgen.validate.repository import NEVER_READ, change_base, configured_folders, repository_top

_SHELL = (".sh", ".bash", ".env")


@contextmanager
def staged_tree(named: Sequence[str], tell: Callable[[str], None]) -> Iterator[list[str]]:
    """Works in a copy of the index if need be, and gives the named paths as they are there.

    pre-commit puts unstaged edits aside itself, so a copy is seldom needed. A file that is named
    and is no part of the commit, as with `pre-commit run --files`, is taken as it is on disk.
    """
    top = repository_top()
    if top is None and not named:
        raise git.GitError("this is not a git repository, so nothing is staged", hint="name files")
    staged = git.staged_files(top, change_base(top)) if top else []
    asked = {os.path.relpath(path, top) for path in named}.difference(staged) if staged else set()
    if not top or not staged or not (left_out := sorted(set(_not_staged(top, staged)) - asked)):
        yield list(named)
        return
    import tempfile

    tell(f"checking what is staged, without the working tree's {listing(left_out, 3)}")
    with tempfile.TemporaryDirectory(prefix="specgen-") as scratch:
        copy = _export(top, Path(scratch).resolve(), asked)
        paths = [str(copy / os.path.relpath(path, top)) for path in named]
        with _working_in(top, copy):
            yield paths


def _not_staged(top: Path, staged: Sequence[str]) -> Iterator[str]:
    """The edited files, and those untracked or ignored ones that a check would find by itself."""
    edited = git.paths(top, "diff", "-z", "--name-only", "--no-renames", "--ignore-submodules")
    yield from (path for path in edited if not path.endswith(NEVER_READ))
    untracked = git.untracked_or_ignored(top)
    yield from set(untracked).intersection(staged)  # After `git rm --cached`.
    if scripts := [path for path in untracked if path.endswith(_SHELL)]:
        callers = (top / path for path in staged if path.endswith((*_SHELL, ".yaml", ".yml")))
        text = b"".join(path.read_bytes() for path in callers if path.is_file())
        yield from (path for path in scripts if os.fsencode(os.path.basename(path)) in text)
    folders = tuple(path for path in untracked if path.endswith("/"))
    for folder in {Path.cwd(), *configured_folders(top)} if untracked else ():
        with suppress(SpecgenError):  # The checks report that.
            project = find_project(folder)
            for name in (*project.recipe_files(), project.settings.baseline):
                path = os.path.relpath(project.root / name, top)
                if path in untracked or (path.startswith(folders) and os.path.exists(top / path)):
                    yield path


def _export(top: Path, scratch: Path, from_disk: set[str]) -> Path:
    """Copy the index to a tree. Submodules and the folders beside the repository are links."""
    import shutil

    copy = scratch / "beside" / (top.name or "top")
    copy.mkdir(parents=True)
    git.run(top, "checkout-index", "--all", f"--prefix={copy}/")
    for line in git.paths(top, "ls-files", "-z", "--stage"):
        if line.startswith("160000") and (module := copy / line.partition("\t")[2]).is_dir():
            module.rmdir()
            module.symlink_to(top / module.relative_to(copy))
    with suppress(OSError):
        for sibling in (each for each in top.parent.iterdir() if each != top):
            (copy.parent / sibling.name).symlink_to(sibling)
    # Settings that a user keeps out of git still say how to check.
    folders = [each for each in (Path.cwd(), *Path.cwd().parents) if each.is_relative_to(top)]
    local = {os.path.relpath(each / name, top) for each in folders for name in FILE_NAMES}
    for path in from_disk | {each for each in local if not (copy / each).exists()}:
        inside = (copy / path).resolve().is_relative_to(copy)
        if inside and (top / path).is_file() and not (top / path).is_symlink():
            (copy / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(top / path, copy / path)
    shutil.copy(top / git.line(top, "rev-parse", "--git-path", "index"), scratch / "index")
    return copy


@contextmanager
def _working_in(top: Path, copy: Path) -> Iterator[None]:
    """Work in the copy. git gets a copy of the index too, because `git diff` writes to it."""
    folder, before = Path.cwd(), dict(os.environ)
    index, repository = copy.parents[1] / "index", git.line(top, "rev-parse", "--absolute-git-dir")
    there = copy / folder.relative_to(top)
    there.mkdir(parents=True, exist_ok=True)
    try:
        os.environ.update(GIT_DIR=repository, GIT_WORK_TREE=str(copy), GIT_INDEX_FILE=str(index))
        os.chdir(there)
        yield
    finally:
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(before)

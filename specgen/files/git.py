"""The one module that runs git."""

from __future__ import annotations

import os
import posixpath
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.core.grouping import grouped

DEEPEN = (
    "this clone is shallow: run `git fetch --unshallow`, or set `fetch-depth: 0` on GitHub "
    "or `GIT_DEPTH: 0` on GitLab"
)
_LINK = "120000"


class GitError(SpecgenError):
    """git refused, or is not installed."""


class Entry(NamedTuple):
    """A file in a commit. The path is relative to the repository's top folder."""

    path: str
    blob: str
    link: bool


class Commit(NamedTuple):
    id: str
    parent: str
    """The first one. Empty for the first commit, and where a shallow clone is cut off."""
    date: str
    subject: str


class Edit(NamedTuple):
    """What a commit did to a file. An added file has no old version, a deleted one no new."""

    path: str
    old: Entry | None
    new: Entry | None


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


def line(root: Path, *arguments: str) -> str:
    """Return the one line that `git ARGUMENTS` prints in `root`."""
    return os.fsdecode(run(root, *arguments)).removesuffix("\n")


def paths(root: Path, *arguments: str) -> list[str]:
    """Run a command that was given `-z`, and return the paths that it prints."""
    return [os.fsdecode(path) for path in run(root, *arguments).split(b"\0") if path]


def resolve(root: Path, revision: str) -> str:
    """The commit that `revision` names. Only this form may be put on git's command line."""
    shallow = is_shallow(root)
    try:
        return line(root, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}")
    except GitError:
        hint = DEEPEN if shallow else "check the spelling, or `git fetch` it first"
        raise GitError(f"git knows no revision {revision!r}", hint=hint) from None


def is_shallow(root: Path) -> bool:
    return line(root, "rev-parse", "--is-shallow-repository") == "true"


def tracked_files(root: Path, *patterns: str) -> list[str]:
    """Tracked files under `root`, relative to it."""
    return paths(root, "ls-files", "-z", "--", *patterns)


def show(root: Path, commit: str, path: str) -> bytes:
    """The content at `commit` of a file given relative to `root`."""
    return run(root, "cat-file", "blob", f"{commit}:./{path}")


def prefix(root: Path) -> str:
    """Return the folder of `root` in its repository, with a closing slash. Empty at the top."""
    return line(root, "rev-parse", "--show-prefix")


def top(folder: Path) -> Path:
    """The top folder of the work tree around `folder`."""
    found = line(folder, "rev-parse", "--show-toplevel")
    if "GIT_DIR" in os.environ:
        # git sets this for a hook in a linked work tree, and then takes any folder for the top.
        os.environ["GIT_DIR"] = os.path.abspath(folder / os.environ["GIT_DIR"])
        os.environ["GIT_WORK_TREE"] = found
    return Path(found)


def merge_base(root: Path, revision: str) -> str:
    """The commit at which HEAD left `revision`."""
    commit = resolve(root, revision)
    try:
        return line(root, "merge-base", commit, "HEAD")
    except GitError:
        hint = DEEPEN if is_shallow(root) else "name a revision of this branch's history"
        raise GitError(f"git finds no common ancestor of {revision} and HEAD", hint=hint) from None


def changed_files(root: Path, commit: str) -> list[str]:
    """Tracked files that differ from `commit`, relative to `root`. A rename gives both names."""
    switches = ("--name-only", "--no-renames", "--no-relative", "--ignore-submodules=dirty")
    inside = prefix(root)
    return [
        path.removeprefix(inside) if path.startswith(inside) else posixpath.relpath(path, inside)
        for path in paths(root, "diff", "-z", *switches, commit, "--")
    ]


def staged_files(root: Path, commit: str | None) -> list[str]:
    """Files whose staged version differs from `commit`. None stands for no commit yet."""
    switches = ("--cached", "--name-only", "--no-renames", "--relative", "--ignore-submodules=none")
    return paths(root, "diff", "-z", *switches, *([commit] if commit else []), "--")


def ever_tracked(root: Path, files: Sequence[str]) -> set[str]:
    """Those of `files` that are staged, or that a commit of this branch has."""
    patterns = [f":(literal){path}" for path in files]
    found = tracked_files(root, *patterns)
    if set(found) != set(files):
        switches = ("--format=", "--name-only", "--no-renames", "--no-follow", "--relative")
        found += paths(root, "log", "-z", *switches, "--no-show-signature", "--", *patterns)
    return set(files).intersection(found)


def renames(root: Path, commits: Sequence[str], *patterns: str) -> dict[str, str]:
    """New path to old path, relative to `root`, for the moved files that match `patterns`.

    One commit is compared with the tracked files of the work tree, and two with each other.
    """
    switches = ("--name-status", "--find-renames", "--diff-filter=R", "--relative", "-l0")
    fields = paths(root, "diff", "-z", *switches, *commits, "--", *patterns)
    return dict(zip(fields[2::3], fields[1::3], strict=True))


def moves(root: Path, commit: str, *patterns: str) -> dict[str, str]:
    """Return the `renames` since `commit`, and those of files that are not added yet.

    git cannot see such a move, but equal content shows it.
    """
    found = renames(root, [commit], *patterns)
    switches = ("--raw", "--no-abbrev", "--no-renames", "--diff-filter=D", "--relative")
    fields = run(root, "diff", "-z", *switches, commit, "--", *patterns).split(b"\0")
    deleted = (edit.old for edit in map(_edit, fields[::2], fields[1::2]))
    gone = grouped((e.blob, e.path) for e in deleted if e and e.path not in found.values())
    for path, blob in _blobs(root, untracked_files(root, *patterns) if gone else []).items():
        if gone.get(blob):
            found[path] = gone[blob].pop(0)
    return found


def history(root: Path, start: str, *patterns: str) -> Iterator[tuple[Commit, list[Edit]]]:
    """The commits that edit matching files, from `start` back along the first parents.

    Paths are relative to `root`. A move is a deletion and an addition.
    """
    switches = ("--first-parent", "-m", "--root", "--raw", "--no-renames", "--no-abbrev")
    plain = ("--relative", "--no-follow", "--no-show-signature", "--format=%x00%H%n%P%n%cs%n%s")
    output = run(root, "log", "-z", *switches, *plain, start, "--", *patterns)
    for record in filter(None, output.split(b"\0\0")):
        header, *fields = record.strip(b"\0").split(b"\0")
        id, parents, date, subject = header.decode(errors="replace").split("\n", 3)
        edits = map(_edit, fields[::2], fields[1::2])
        yield Commit(id, parents.partition(" ")[0], date, subject), list(edits)


def _edit(about: bytes, name: bytes) -> Edit:
    path, words = os.fsdecode(name), about.decode().lstrip("\n:").split()
    old, new = (
        Entry(path, blob, link=mode == _LINK) if blob.strip("0") else None
        for mode, blob in zip(words[:2], words[2:4], strict=True)
    )
    return Edit(path, old, new)


def untracked_files(root: Path, *patterns: str) -> list[str]:
    """Files under `root` that git neither tracks nor ignores. With ":/", in the whole work tree."""
    return paths(root, "ls-files", "-z", "--others", "--exclude-standard", "--", *patterns)


def untracked_or_ignored(root: Path) -> list[str]:
    """List what git does not track under `root`. A folder without tracked files is one entry."""
    return paths(root, "ls-files", "-z", "--others", "--directory")


def committed_content(root: Path, files: Sequence[str]) -> set[str]:
    """Those of `files` whose content HEAD has, under any name, so that git can bring it back."""
    committed = {entry.blob for entry in entries(root, "HEAD")}
    return {file for file, blob in _blobs(root, files).items() if blob in committed}


def _blobs(root: Path, files: Sequence[str]) -> dict[str, str]:
    """Return the blob that each file would be if it were added."""
    listed = [file for file in files if "\n" not in file and os.path.isfile(root / file)]
    asked = b"".join(os.fsencode(root.absolute() / file) + b"\n" for file in listed)
    blobs = run(root, "hash-object", "--stdin-paths", stdin=asked).decode().split()
    return dict(zip(listed, blobs, strict=True))


def entries(root: Path, commit: str) -> list[Entry]:
    """List the files of the repository at `commit`, without those of submodules."""
    found = []
    for record in paths(root, "ls-tree", "-z", "-r", "--full-tree", commit):
        about, _, path = record.partition("\t")
        mode, kind, blob = about.split()
        # A crafted commit can hold a path that leads out of the folder it is written to.
        if kind == "blob" and {"", ".."}.isdisjoint(path.split("/")):
            found.append(Entry(path, blob, link=mode == _LINK))
    return found


def contents(root: Path, files: Sequence[Entry]) -> Iterator[bytes]:
    """The content of each file, from one git process."""
    if not files:
        return
    asked = "".join(f"{file.blob}\n" for file in files)
    output, position = run(root, "cat-file", "--batch", stdin=asked.encode()), 0
    for file in files:
        start = output.index(b"\n", position) + 1
        size = output[position:start].split()[-1]
        if not size.isdigit():
            raise GitError(f"git has no content for {file.path}", hint="run `git fetch`")
        position = start + int(size) + 1
        yield output[start : position - 1]

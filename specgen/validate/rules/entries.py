"""Whether the script that a job runs is there."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from specgen.core.diagnostics import Diagnostic, Finding, Span, Unchecked
from specgen.core.registry import define
from specgen.core.wording import listing, nearest
from specgen.files.reads import ENTRY
from specgen.recipes.job import Job
from specgen.suite.harness.base import Started
from specgen.suite.suite import Suite

if TYPE_CHECKING:
    from specgen.shell.bash.sources import ShellFiles

MISSING_ENTRY = define(
    "missing-entry",
    "error",
    """The script that a job or a launch script starts is not in the project.

    The job fails as it starts. It is an error for a job's path that git tracks or once tracked:

        entrypoint: pretrain_bert.py    # now examples/bert/pretrain_bert.py

    Correct the path, or restore the file. Another relative path is a warning. A file that may be
    in the job's image is not checked: one outside the project, one that git ignores, or the entry
    of a known trainer. A launch script may run in any folder, so its path is reported only if the
    project has a file with almost that name, or other scripts in the folder that it names.
    """,
    subject="Test cases",
)
_MEGATRON_ENTRY = re.compile(r"pretrain_(?:gpt|bert|t5|mamba|hybrid|vlm|retro)\.py|train_rl\.py")
_FETCHES = re.compile(
    r"\b(?:git clone|tar|unzip|rsync|docker|podman|apptainer|singularity|ssh) |--container-"
)


def absent_entries(suite: Suite, job: Job, started: Started) -> Iterator[str]:
    """The project's scripts that the job runs, and that are not on disk."""
    root, script = str(suite.project.root), job.template("script")
    paths = [path for path, role in started.files.items() if role == ENTRY]
    if (entry := suite.files(job).entry) and entry.endswith(".py") and "$" not in entry:
        paths.append(os.path.normpath(os.path.join(root, entry)))
    for path in paths:
        absent = not os.path.exists(path) and path.startswith(root + "/") and "\0" not in path
        if absent and not (script and _is_guarded(path, script.text)):
            yield os.path.relpath(path, root)


def _is_guarded(path: str, script: str) -> bool:
    """Tell whether the script may write or fetch the file first, or runs it only if it is there."""
    name = re.escape(posixpath.basename(path))
    guard = rf"(?:>|-[efrsxoO] )\s*\S*{name}|\b(?:cp|mv|ln|tee|wget|curl) .*{name}"
    return bool(re.search(guard, script))


def absent_scripts(files: ShellFiles) -> Iterator[Diagnostic]:
    """Report the files that a launch script starts, and that should be in the project."""
    for span, candidates in files.absent.items():
        script = files.contents.get(span.path, b"").decode(errors="replace")
        for path in candidates:
            folder = os.path.dirname(path)
            if not path.startswith(files.root + "/"):
                continue
            meant = _like(path)
            named = folder not in (files.root, os.path.dirname(files.script)) and _siblings(path)
            if (meant or named) and not _is_guarded(path, script) and not _is_trainer(path):
                yield _missing(span, files.shown(path), meant)._replace(severity="warning")
                break


def _siblings(path: str) -> list[str]:
    """List the scripts of the same kind beside `path`. A partial checkout may have none."""
    try:
        return [each for each in os.listdir(os.path.dirname(path)) if each[-3:] == path[-3:]]
    except OSError:
        return []


def _like(path: str) -> list[str]:
    """List the file beside `path` whose name differs from it only by a typo, if there is one."""
    meant = nearest(os.path.basename(path), _siblings(path), 0.85)
    return [meant] if meant else []


def _is_trainer(path: str) -> bool:
    """Tell whether the file is an entry of Megatron-LM, which many projects take from an image."""
    return bool(_MEGATRON_ENTRY.fullmatch(posixpath.basename(path)))


def _missing(span: Span, path: str, meant: Sequence[str]) -> Diagnostic:
    hint = f"did you mean {listing(meant, 3)}?" if meant else None
    return MISSING_ENTRY.at(
        span, f"the entry script {path} does not exist", hint=hint, facts=[path]
    )


def check_entries(suite: Suite, absent: Sequence[tuple[Job, str]]) -> Iterator[Finding]:
    from specgen.files import git

    root = suite.project.root
    paths = sorted({path for _, path in absent})
    gone, others, shallow, foreign = set[str](), [], False, set(paths)
    with suppress(git.GitError):  # Without git, only a like name says that it is the project's.
        gone = git.ever_tracked(root, paths)
        shallow = len(gone) < len(paths) and git.is_shallow(root)
        names = (f"*{posixpath.basename(path)}" for path in gone)
        others = git.tracked_files(root, *names) if gone else []
        foreign = {path for path in paths if _is_trainer(path) or _is_left_out(root, path)}
    for job, path in absent:
        name, script = posixpath.basename(path), job.template("script")
        moved = [each for each in others if posixpath.basename(each) == name and each != path]
        like = _like(os.path.join(root, path))
        found = _missing(_place(suite, job, name), path, moved or like)._replace(jobs=(job.id,))
        if path in gone:
            yield found
        elif (like and not _is_trainer(path)) or not (
            path in foreign or (script and _FETCHES.search(script.text))
        ):
            yield found._replace(severity="warning")
        elif shallow:
            reason = f"{path} is not here, and a shallow clone cannot tell whether it once was"
            yield Unchecked(MISSING_ENTRY.id, job.recipe, reason)
        elif not _is_trainer(path):  # The summary says that Megatron's source is not here.
            reason = f"{path} is not in the project, and may be where the job runs"
            yield Unchecked(MISSING_ENTRY.id, job.recipe, reason)


def _is_left_out(root: Path, path: str) -> bool:
    """Tell whether git ignores the path, or it lies in a submodule that is not checked out."""
    from specgen.files import git

    folder = next(each for each in (root / path).parents if each.is_dir())
    try:
        return not any(folder.iterdir()) or bool(git.run(root, "check-ignore", "--", path))
    except git.GitError:
        return False


def _place(suite: Suite, job: Job, name: str) -> Span:
    script = job.template("script")
    if script is None:
        return job.origin("entrypoint")
    if name in script.text:
        lines = suite.recipes[job.recipe].document.text.split("\n")
        for number, line in enumerate(lines[script.span.line - 1 :], script.span.line):
            if name in line:
                return Span(job.recipe, number, line.index(name) + 1)
    return script.span

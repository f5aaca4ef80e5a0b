"""How one golden moved, commit by commit."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import did_you_mean, listing
from specgen.files import git
from specgen.golden.update.history import (
    GoldenChange,
    GoldenJobs,
    State,
    jobs_by_golden,
    parse_version,
)
from specgen.golden.update.renames import movable_patterns, pair_goldens
from specgen.golden.update.shift import lost_warnings, shifts
from specgen.suite.suite import Suite


class Revision(NamedTuple):
    commit: git.Commit
    change: GoldenChange

    def record(self) -> dict[str, Any]:
        commit, change = self.commit, self.change.record()
        del change["jobs"]
        return {"commit": commit.id, "date": commit.date, "subject": commit.subject, **change}


def named_golden(suite: Suite, name: str) -> str:
    """The golden of a job id or test case, or else the path `name`, which may be gone."""
    readers = jobs_by_golden(suite)
    paths = [p for p, jobs in readers.items() if any(name in (j.id, j.test_case) for j in jobs)]
    if os.path.isfile(name) or not paths:
        return suite.project.relative(name)
    if len(paths) > 1:
        hint = "name one of them, or a job id"
        raise SpecgenError(f"{name} has several goldens: {listing(paths, 6)}", hint=hint)
    return paths[0]


def revisions(suite: Suite, path: str, metrics: Sequence[str] = ()) -> Iterator[Revision]:
    """Yield a golden's versions, the latest first, each judged by today's tolerances."""
    project, by_golden = suite.project, jobs_by_golden(suite)
    readers = GoldenJobs(suite, by_golden.get(path, []))
    target = os.path.relpath(os.path.realpath(project.root / path), project.root)
    if target.startswith("../") or os.path.isdir(project.root / target):
        raise SpecgenError(f"{path} is not a file of this project")
    found = False
    for commit, edit, old_path in _edits(suite, target):
        found = True
        change = _change(readers, commit, edit, old_path)
        kept = [shift for shift in change.shifts if not metrics or shift.metric in metrics]
        yield Revision(commit, change._replace(shifts=kept))
    if not found:
        names = [*by_golden, *(job.id for jobs in by_golden.values() for job in jobs)]
        hint = None if project.exists(path) else did_you_mean(path, names)
        raise SpecgenError(f"no commit has a golden {path}", hint=hint)


def _edits(suite: Suite, path: str) -> Iterator[tuple[git.Commit, git.Edit, str | None]]:
    """Yield the commits that edit a file, each with the old path if it renamed the file."""
    root, start = suite.project.root, git.resolve(suite.project.root, "HEAD")
    while True:
        for commit, edits in git.history(root, start, f":(literal){path}"):
            if edit := next((each for each in edits if each.path == path), None):
                old_path = None if edit.old else _old_path(suite, commit, path)
                yield commit, edit, old_path
                if old_path:
                    path, start = old_path, commit.parent
                    break
        else:
            return


def _old_path(suite: Suite, commit: git.Commit, path: str) -> str | None:
    if not commit.parent:
        return None
    root, commits = suite.project.root, (commit.parent, commit.id)
    names = ("diff", "-z", "--name-only", "--no-renames", "--relative")
    suffix = os.path.splitext(path)[1]
    gone, new = (
        git.paths(root, *names, f"--diff-filter={kind}", *commits, "--", f"*{suffix}")
        for kind in "DA"
    )
    if not gone:
        return None
    patterns = movable_patterns(suite.project, [path])
    return pair_goldens(new, gone, git.renames(root, commits, *patterns)).get(path)


def _change(
    readers: GoldenJobs, commit: git.Commit, edit: git.Edit, old_path: str | None
) -> GoldenChange:
    if edit.new is None:
        return GoldenChange(edit.path, "removed")
    root, existed = readers.suite.project.root, bool(edit.old or old_path)
    before = git.show(root, commit.parent, old_path or edit.path) if existed else None
    old, warnings = parse_version(before, edit.path, "old")
    new, faults = parse_version(git.show(root, commit.id, edit.path), edit.path, "new")
    moved = shifts(old, new, readers.checks(new)) if new else []
    state: State = "changed" if existed else "added"
    warnings += faults + lost_warnings(moved)
    return GoldenChange(edit.path, state, moved, warnings=warnings, old_path=old_path)

"""The git repository as the hook sees it. pre-commit runs at its top, wherever the projects are."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from specgen.files import git
from specgen.project.project import Project, checkout_top, find_root
from specgen.project.settings import FILE_NAMES
from specgen.validate.targets import files_under

NEVER_READ = (".md", ".rst", ".png", ".jpg", ".svg", ".pdf", ".cpp", ".cu", ".h", ".ipynb")


def repository_top() -> Path | None:
    """Return the top folder, or None outside a repository. Raises if git cannot read it."""
    try:
        return git.top(Path.cwd())
    except git.GitError:
        if "GIT_DIR" in os.environ or checkout_top(Path.cwd()):
            raise
        return None


def change_base(top: Path) -> str | None:
    """The commit that the change builds on. pre-commit names one for a push or a range."""
    if start := os.environ.get("PRE_COMMIT_FROM_REF"):
        return git.merge_base(top, start)
    with suppress(git.GitError):
        return git.resolve(top, "HEAD")
    return None


def configured_folders(top: Path) -> list[Path]:
    """List the folders that have a tracked specgen.yaml."""
    patterns = (f":(glob)**/{name}" for name in FILE_NAMES)
    return [(top / path).parent for path in git.tracked_files(top, *patterns)]


class Repository:
    """The repository, with absolute paths. Outside git, `top` is None and nothing is staged."""

    def __init__(self, project: Project) -> None:
        """`project` is the one around the working folder, found or not."""
        self._project = project
        self._owners: dict[str, Path] = {}
        self.top = repository_top()

    @cached_property
    def base(self) -> str | None:
        return change_base(self.top) if self.top else None

    @cached_property
    def branch_start(self) -> str | None:
        """The commit at which this branch left the main one. None where there is no other."""
        if not self.top:
            return None
        patterns = ("refs/remotes/*/HEAD", *(f"refs/**/{name}" for name in ("main", "master")))
        with suppress(git.GitError):
            listed = git.run(self.top, "for-each-ref", "--format=%(HEAD)%(objectname)", *patterns)
            if others := [line for line in listed.decode().split() if not line.startswith("*")]:
                return git.line(self.top, "merge-base", "HEAD", *others)
        return None

    def staged(self) -> list[str]:
        """List the staged files.

        pre-commit passes a hook no deleted file or link, nor the old name of a moved file.
        """
        top = self.top
        return [f"{top}/{path}" for path in git.staged_files(top, self.base)] if top else []

    def files(self) -> list[str]:
        """All that a hook can be given, now or once they are added."""
        top = self.top or self._project.root
        if self.top:
            paths = git.tracked_files(top) + git.untracked_files(top)
        else:
            paths = list(files_under(self._project, ["."]))
        return [f"{top}/{path}" for path in paths if not os.path.islink(f"{top}/{path}")]

    @cached_property
    def projects(self) -> list[Path]:
        """The top folder of each. A job may depend on files anywhere in the repository."""
        project, top = self._project, self.top
        tracked = configured_folders(top) if top else []
        around = [top and find_root(top), project.root if project.found else None]
        return list(dict.fromkeys(filter(None, [around[0], *tracked, around[1]]))) or [project.root]

    @property
    def first(self) -> Path:
        return self.projects[0]

    def owner(self, path: str) -> Path:
        """The project that holds `path`. The first one takes the files that are in none."""
        folder = path if os.path.isdir(path) else os.path.dirname(path)
        if folder not in self._owners:
            self._owners[folder] = find_root(Path(folder)) or self.first
        return self._owners[folder]

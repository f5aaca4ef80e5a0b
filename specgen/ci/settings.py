"""The `ci` section of specgen.yaml, and the shell text that both CI systems share."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from specgen.core.diagnostics import Span, SpecgenError
from specgen.files import git
from specgen.files.nodes import MapNode, elements
from specgen.project.project import Project
from specgen.suite.job_script import quote

RESULTS = "specgen-results"
SPARE_MINUTES = 15
_SOURCE = re.compile(r"(?:[\w.\[\],-]+ *@ *)?[a-z][a-z+]*://\S+|\.{0,2}/.*|\.{1,2}|\.\[[\w,]+\]")

# Only the program is put on PATH, so that `python` stays the one that the tests expect.
INSTALL = """\
specgen_home="${RUNNER_TEMP:-$PWD}/.specgen-tool"
if [ -n "${SPECGEN_SOURCE:-}" ]; then
  python3 -m venv --clear "$specgen_home"
  "$specgen_home/bin/pip" install --quiet -- "$SPECGEN_SOURCE"
  mkdir "$specgen_home/path"
  ln -s ../bin/specgen "$specgen_home/path/specgen"
elif ! command -v specgen >/dev/null; then
  echo "specgen is not installed: set the CI variable SPECGEN_SOURCE to its git URL or path" >&2
  exit 1
fi
"""


Step = dict[str, Any]


class GithubSettings(NamedTuple):
    branches: list[str]
    create_runners: list[Step]
    delete_runners: list[Step]
    job: dict[str, Any]
    """Copied into the test job."""


class CiSettings(NamedTuple):
    install: str | None
    setup: list[str]
    """Empty, or one text of shell commands."""
    run_options: tuple[str, ...]
    spare_minutes: int
    github: GithubSettings
    gitlab_job: dict[str, Any]
    folder: str
    """Where the project lies in its repository: empty, or with a closing slash."""
    overrides: Mapping[str, str]

    @property
    def results(self) -> str:
        return self.folder + RESULTS

    @property
    def program(self) -> list[str]:
        return ["specgen", *(["-C", self.folder.rstrip("/")] if self.folder else [])]

    def run_words(self) -> list[str]:
        """The command that runs tests, less the jobs and the executor."""
        overrides = [f"--set={key}={value}" for key, value in self.overrides.items()]
        return [*self.program, "run", "--follow", f"--out={RESULTS}", *overrides, *self.run_options]


def read_ci_settings(
    project: Project, install: str | None, overrides: Mapping[str, str]
) -> CiSettings:
    section = project.settings.root.mapping("ci")
    if install is not None:
        _check_source(install, None)
    elif (install := section.text("install")) is not None:
        _check_source(install, section.values["install"].span)
    try:
        folder = git.prefix(project.root)
    except git.GitError:
        folder = ""
    setup = section.text("setup")
    return CiSettings(
        install=install,
        setup=[setup.rstrip()] if setup else [],
        run_options=section.texts("run_options"),
        spare_minutes=int(float(section.text("spare_minutes") or SPARE_MINUTES)),
        github=_github(section.mapping("github")),
        gitlab_job=section.mapping("gitlab").mapping("job").data,
        folder=folder,
        overrides=overrides,
    )


def _github(section: MapNode) -> GithubSettings:
    def steps(key: str) -> list[Step]:
        return [step.data for step in elements(section.get(key))]

    return GithubSettings(
        branches=list(section.texts("branches") or ["main"]),
        create_runners=steps("create_runners"),
        delete_runners=steps("delete_runners"),
        job=section.mapping("job").data,
    )


def _check_source(source: str, span: Span | None) -> None:
    if not _SOURCE.fullmatch(source):
        raise SpecgenError(
            f"{source!r} is not a git URL or a path, and the specgen on PyPI is another project",
            span,
            hint="write git+https://HOST/OWNER/specgen@TAG, or a path that starts with ./ or /",
            rule="invalid-shape",
        )


def shell_line(words: list[str]) -> str:
    return " ".join(map(quote, words))

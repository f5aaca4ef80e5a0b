"""The `ci` section of specgen.yaml, and the shell text that both CI systems share."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from specgen.core.diagnostics import Span, SpecgenError
from specgen.files import git
from specgen.files.nodes import MapNode, Node, elements
from specgen.project.project import Project
from specgen.suite.job_script import quote

RESULTS = "specgen-results"
SPARE_MINUTES = 15
_USUAL_PREFIX = "pull-request/"
_SOURCE = re.compile(r"(?:[\w.\[\],-]+ *@ *)?[a-z][a-z+]*://\S+|\.{0,2}/.*|\.{1,2}|\.\[[\w,]+\]")

# Only the program is put on PATH, so that `python` stays the one that the tests expect.
# NVIDIA's images set PIP_CONSTRAINT to pins for their own packages, which would bind ours too.
INSTALL = """\
specgen_home="${RUNNER_TEMP:-$PWD}/.specgen-tool"
if [ -n "${SPECGEN_SOURCE:-}" ]; then
  python3 -m venv --clear "$specgen_home"
  env -u PIP_CONSTRAINT "$specgen_home/bin/pip" install --quiet -- "$SPECGEN_SOURCE"
  mkdir "$specgen_home/path"
  ln -s ../bin/specgen "$specgen_home/path/specgen"
elif ! command -v specgen >/dev/null; then
  echo "specgen is not installed: set the CI variable SPECGEN_SOURCE to its git URL or path" >&2
  exit 1
fi
"""


class GithubSettings(NamedTuple):
    """What is copied into the workflow stays nodes, so that a wrong reference has a line."""

    branches: list[str]
    pull_request_prefix: str | None
    """Of the branches to which a bot copies pull requests, each followed by its number."""
    pull_request_events: bool
    env: MapNode
    permissions: dict[str, Any]
    create_runners: list[Node]
    outputs: MapNode
    runs_on: Node | None
    job: MapNode
    before_tests: list[Node]
    after_tests: list[Node]
    delete_runners: list[Node]


class CiSettings(NamedTuple):
    install: str | None
    setup: list[str]
    """Empty, or one text of shell commands."""
    run_options: tuple[str, ...]
    label_options: Mapping[str, tuple[str, ...]]
    gate: tuple[str, ...]
    """A pull request needs one of these labels before any job runs."""
    ungated_labels: tuple[str, ...]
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
    setup, by_label = section.text("setup"), section.mapping("label_options")
    return CiSettings(
        install=install,
        setup=[setup.rstrip()] if setup else [],
        run_options=section.texts("run_options"),
        label_options={label: by_label.texts(label) for label in by_label.values},
        gate=section.texts("gate"),
        ungated_labels=section.texts("ungated_labels"),
        spare_minutes=int(float(section.text("spare_minutes") or SPARE_MINUTES)),
        github=_github(section.mapping("github")),
        gitlab_job=section.mapping("gitlab").mapping("job").data,
        folder=folder,
        overrides=overrides,
    )


def _github(section: MapNode) -> GithubSettings:
    branches = list(section.texts("branches") or ["main"])
    prefix = stated = section.text("pull_request_prefix")
    if stated:
        branches.append(f"{stated}[0-9]+")
    elif any(branch.startswith(_USUAL_PREFIX) for branch in branches):
        prefix = _USUAL_PREFIX
    return GithubSettings(
        branches=branches,
        pull_request_prefix=prefix,
        pull_request_events=not stated,
        env=section.mapping("env"),
        permissions=section.mapping("permissions").data,
        create_runners=elements(section.get("create_runners")),
        outputs=section.mapping("outputs"),
        runs_on=section.get("runs_on"),
        job=section.mapping("job"),
        before_tests=elements(section.get("before_tests")),
        after_tests=elements(section.get("after_tests")),
        delete_runners=elements(section.get("delete_runners")),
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

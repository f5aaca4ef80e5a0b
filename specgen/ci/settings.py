"""The `ci` section of specgen.yaml, and the shell text that both CI systems share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from specgen.ci.install import check_source
from specgen.core import limits
from specgen.core.diagnostics import SpecgenError
from specgen.core.wording import suggestion
from specgen.files import git
from specgen.files.nodes import MapNode, Node, elements, is_on
from specgen.render.settings import read_launcher, read_slurm
from specgen.suite.job_script import quote
from specgen.suite.suite import Suite

RESULTS = "specgen-results"
SPARE_MINUTES = 15
_USUAL_PREFIX = "pull-request/"
DEFAULT_NAME = "specgen"
_CHECKPOINTS = ("checkpoints/**", "*.distcp", "*.pt", "*.ckpt", "*.safetensors")


class GithubSettings(NamedTuple):
    """The `ci.github` keys. Copied parts stay nodes, so that a wrong reference has a line."""

    pull_request_prefix: str | None
    """Of the branches to which a bot copies pull requests, each followed by its number."""
    events: dict[str, Any]
    condition: Node | None
    plan_runs_on: Node | None
    actions: dict[str, str]
    checkout: MapNode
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
    name: str
    section: MapNode
    """The keys of `ci`, with those of this workflow in their place."""
    install: str | None
    setup: list[str]
    """Empty, or one text of shell commands."""
    run_options: tuple[str, ...]
    label_options: Mapping[str, tuple[str, ...]]
    gate: tuple[str, ...]
    """A pull request needs one of these labels before any job runs."""
    ungated_labels: tuple[str, ...]
    keep_approval: bool
    has_tiers: bool
    may_skip: bool
    """Whether some job can skip itself."""
    spare_minutes: int
    github: GithubSettings
    gitlab_job: dict[str, Any]
    gitlab_megabytes: int
    uncontained: bool
    """Whether the jobs need a container, and specgen starts none."""
    checkout_place: str | None
    """Where such jobs expect the checkout."""
    folder: str
    """Where the project lies in its repository: empty, or with a closing slash."""
    overrides: Mapping[str, str]

    @property
    def results(self) -> str:
        return self.folder + RESULTS

    @property
    def not_uploaded(self) -> list[str]:
        """Checkpoints, and the scratch HOME of a job."""
        stated = self.section.get("upload_exclude")
        patterns = self.section.texts("upload_exclude") if stated else _CHECKPOINTS
        inside = ["*/home/**", *(f"*/**/{pattern}" for pattern in patterns)]
        return [f"{self.results}/{pattern}" for pattern in inside]

    @property
    def program(self) -> list[str]:
        return ["specgen", *(["-C", self.folder.rstrip("/")] if self.folder else [])]

    def run_words(self) -> list[str]:
        """The words for `specgen run`, less the jobs and the executor."""
        overrides = [f"--set={key}={value}" for key, value in self.overrides.items()]
        return ["--follow", f"--out={RESULTS}", *overrides, *self.run_options]


def workflow_names(suite: Suite) -> list[str]:
    return list(suite.project.settings.root.mapping("ci").mapping("workflows").values)


def _section(suite: Suite, name: str) -> MapNode:
    """Merge a workflow's keys over those of `ci`, also within `github` and `gitlab`."""
    names = workflow_names(suite)
    if names and name not in (*names, DEFAULT_NAME):
        raise SpecgenError(f"`ci.workflows` has no workflow {name!r}", hint=suggestion(name, names))
    general = suite.project.settings.root.mapping("ci")
    own = general.mapping("workflows").mapping(name)
    section = general.merged(own)
    for key in ("github", "gitlab"):
        section.values[key] = general.mapping(key).merged(own.mapping(key))
    return section


def read_ci_settings(
    suite: Suite,
    name: str = DEFAULT_NAME,
    install: str | None = None,
    overrides: Mapping[str, str] | None = None,
) -> CiSettings:
    project, section = suite.project, _section(suite, name)
    if install is not None:
        check_source(install, None)
    elif (install := section.text("install")) is not None:
        check_source(install, section.values["install"].span)
    try:
        folder = git.prefix(project.root)
    except git.GitError:
        folder = ""
    setup, by_label = section.text("setup"), section.mapping("label_options")
    contained = read_launcher(project.settings) or read_slurm(project.settings).image
    uncontained = project.settings.container_only and not contained
    gitlab = section.mapping("gitlab")
    run = project.settings.root.mapping("run")
    by_case = map(run.mapping("test_cases").mapping, run.mapping("test_cases").values)
    return CiSettings(
        name=name,
        section=section,
        may_skip=any(each.get("skip_exit_code") for each in (run, *by_case)),
        install=install,
        setup=[setup.rstrip()] if setup else [],
        run_options=section.texts("run_options"),
        label_options={label: by_label.texts(label) for label in by_label.values},
        gate=section.texts("gate"),
        ungated_labels=section.texts("ungated_labels"),
        keep_approval=is_on(section.text("keep_approval")),
        has_tiers=bool(elements(project.settings.root.get("tiers"))),
        spare_minutes=section.integer("spare_minutes", SPARE_MINUTES),
        github=_github(section.mapping("github")),
        gitlab_job=gitlab.mapping("job").data,
        gitlab_megabytes=gitlab.integer("upload_megabytes", limits.GITLAB_MEGABYTES),
        uncontained=uncontained,
        checkout_place=suite.harness.fixed_checkout if uncontained else None,
        folder=folder,
        overrides=overrides or {},
    )


def _github(section: MapNode) -> GithubSettings:
    branches = list(section.texts("branches") or ["main"])
    prefix = stated = section.text("pull_request_prefix")
    if stated:
        branches.append(f"{stated}[0-9]+")
    pull_request = {"types": ["opened", "reopened", "synchronize", "labeled"]}
    events = section.mapping("events").data or {
        **({} if stated else {"pull_request": pull_request}),
        "push": {"branches": branches},
        "merge_group": {"types": ["checks_requested"]},
        "workflow_dispatch": {},
    }
    pushed = section.mapping("events").mapping("push").texts("branches") or branches
    if not stated and any(branch.startswith(_USUAL_PREFIX) for branch in pushed):
        prefix = _USUAL_PREFIX
    actions = section.mapping("actions")
    return GithubSettings(
        pull_request_prefix=prefix,
        events=events,
        condition=section.get("if"),
        plan_runs_on=section.get("plan_runs_on"),
        actions={key: actions.text(key) or "" for key in actions.values},
        checkout=section.mapping("checkout"),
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


def shell_line(words: list[str]) -> str:
    return " ".join(map(quote, words))

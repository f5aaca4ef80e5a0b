"""`validate --hook`. If a commit gives the whole `validate` a new error, the hook reports it.

The one exception is the golden of a job that is new on its branch, which comes from CI later.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from specgen.core.diagnostics import Diagnostic, InvalidInput, SpecgenError, Unchecked
from specgen.files import git
from specgen.files.reads import ENTRY, recording
from specgen.golden.compare.needs import reads_golden
from specgen.project.project import Project, open_project
from specgen.recipes.record import record_path
from specgen.suite.dependencies import CONFIG, GOLDEN, Change, stated_files
from specgen.suite.suite import Suite
from specgen.validate import severity
from specgen.validate.affected import add_affected, may_change_jobs
from specgen.validate.baseline import write_baseline
from specgen.validate.engine import Options, check, is_empty, open_checker, validate_project
from specgen.validate.report.report import Report, joined, moved
from specgen.validate.repository import NEVER_READ, Repository
from specgen.validate.rules.entries import MISSING_ENTRY
from specgen.validate.rules.stale_goldens import stale_goldens
from specgen.validate.rules.test_cases import MISSING_CONFIG, MISSING_GOLDEN
from specgen.validate.scope import CheckScope
from specgen.validate.targets import files_under, is_script

_ABSENT = "it does not exist, and no job uses it"
_NEXT_STEP = (
    "the job is new, so this commit may go in; run the job, in CI or with `specgen run`, "
    "then commit the golden from `specgen golden update`"
)


def validate_change(project: Project, named: Sequence[str], options: Options) -> Report:
    """Check the files named, and all that they and the staged change can affect.

    That may be in any project of the repository. The report's paths are relative to `project`.
    """
    repository = Repository(project)
    names = [os.path.abspath(path) for path in named]
    staged = [path for path in repository.staged() if not path.endswith(NEVER_READ)]
    owners = {repository.owner(path) for path in (*names, *staged)}
    reports = []
    for root in sorted({*owners, *repository.projects}):
        own = [path for path in names if repository.owner(path) == root]
        try:
            each = project if root == project.root else open_project(root)
            one = _validate_one(each, own, [*names, *staged], repository, options)
        except SpecgenError as error:
            if root not in owners and root != repository.first:
                continue  # A project that was unusable before, such as a test's fixture.
            raise _seen_from(project.root, root, error) from None
        reports.append(one.seen_from(project.root))
    report = joined(reports)
    for path in names:
        if not os.path.lexists(path) and path not in staged and not report.jobs:
            report.unchecked.append(Unchecked("unreadable-file", project.relative(path), _ABSENT))
    return report


def _seen_from(folder: Path, root: Path, error: SpecgenError) -> SpecgenError:
    found = [moved(each, root, folder) for each in error.diagnostics()]
    return InvalidInput(found) if error.span else error


def _validate_one(
    project: Project,
    named: Sequence[str],
    changed: Sequence[str],
    repository: Repository,
    options: Options,
) -> Report:
    files = list(files_under(project, map(project.relative, named)))
    with recording() as opened:
        checker = open_checker(project, options, files)
    suite, scope = checker.suite, CheckScope(checker.suite)
    change = Change(project.root, [*(os.path.relpath(p, project.root) for p in changed), *files])
    added: set[str] = set()
    with ExitStack() as stack:
        past = None
        if repository.top and may_change_jobs(suite, change, opened):
            past = _past(stack, suite, repository.base, options)
            added = {job.id for job in suite.jobs} - {job.id for job in (past.jobs if past else ())}
        add_affected(scope, checker.context, change, opened, past, repr((project.root, options)))
        if scope.jobs and repository.top and repository.base:
            checker.findings += stale_goldens(suite, change, repository.base, past)
    _add_named(scope, files)
    if past and past.has_recipes and is_empty(suite) and project.found:
        raise project.no_recipes()
    if repository.top and scope.jobs:
        checker.findings += _not_added(scope, files)
    report = check(checker, scope, options)
    lacking = {job for e in report.variants if e.rule == MISSING_GOLDEN.id for job in e.jobs}
    if lacking - added and repository.branch_start not in (None, repository.base):
        with ExitStack() as stack:
            if start := _past(stack, suite, repository.branch_start, options):
                added |= lacking - {job.id for job in start.jobs}
    return _allow_new_goldens(report, suite, change, added)


def _add_named(scope: CheckScope, files: Sequence[str]) -> None:
    """Add the named files, which the project may not list. One of no known kind is skipped."""
    project = scope.suite.project
    scope.scripts.update(p for p in files if project.exists(p) and is_script(project, p))
    scope.add_unused(files)


def _past(stack: ExitStack, suite: Suite, commit: str | None, options: Options) -> Suite | None:
    """Open the suite at a commit.

    None before the first commit, and if the old settings are invalid.
    """
    from specgen.diff.revision import UnreadablePast, past_suite

    with suppress(UnreadablePast):
        if commit:
            return stack.enter_context(past_suite(suite, commit, options.overrides))
    return None


def _not_added(scope: CheckScope, named: Collection[str]) -> Iterator[Diagnostic]:
    """Report the files that jobs need, and that are on disk but not in the commit."""
    suite = scope.suite
    rules = {CONFIG: MISSING_CONFIG, GOLDEN: MISSING_GOLDEN, ENTRY: MISSING_ENTRY}
    stated = {os.path.normpath(path) for _, path, _ in stated_files(suite)}
    stated.update(map(record_path, suite.covers))
    others = git.untracked_or_ignored(suite.project.root)
    folders = tuple(each.removeprefix("./") for each in others if each.endswith("/"))
    below = (path for path in stated if path.startswith(folders) and suite.project.exists(path))
    untracked = stated.intersection(others).union(below).difference(named)
    for path, cover in suite.covers.items():
        if path in scope.recipes and record_path(path) in untracked and path not in untracked:
            yield cover.error("is not in this commit", cover.span)._replace(hint="`git add` it")
    for job, path, role in stated_files(suite) if untracked else ():
        if job.id not in scope.jobs or role not in rules:
            continue
        path = os.path.normpath(path)
        if path in untracked and job.recipe not in untracked:
            with suppress(SpecgenError):  # An unreadable config is reported by itself.
                if role != GOLDEN or reads_golden(suite, job):
                    message = f"the {role} {path} is not in this commit"
                    yield rules[role].at(job.span, message, hint="`git add` it", jobs=[job.id])


def _allow_new_goldens(report: Report, suite: Suite, change: Change, added: set[str]) -> Report:
    """Make a new job's missing golden a warning, unless it is deleted or only not added."""
    if not added:
        return report
    goldens = (each for each in stated_files(suite) if each[2] == GOLDEN and each[0].id in added)
    waiting = {
        job.id
        for job, path, _ in goldens
        if not change.reaching(path) and not suite.project.exists(path)
    }
    disabled = {job.id for job in suite.jobs if job.disabled}
    variants = [
        each._replace(severity="warning", hint=_NEXT_STEP)
        if each.rule == MISSING_GOLDEN.id
        and not waiting.isdisjoint(each.jobs)
        and set(each.jobs) - disabled <= waiting
        else each
        for each in report.variants
    ]
    return report._replace(variants=variants, diagnostics=severity.merged(variants, variants=False))


def accept_findings(project: Project, options: Options) -> tuple[int, int]:
    """Write the baseline, for the whole run and for the hooks on all files.

    Returns its size, and how many of its findings only the hooks report.
    """
    options = options._replace(use_baseline=False)
    repository = Repository(project)
    own = (path for path in repository.files() if repository.owner(path) == project.root)
    files = list(map(project.relative, own))
    checker = open_checker(project, options, files)
    scope = CheckScope(checker.suite)
    _add_named(scope, files)
    scope.add_everything()
    everything = check(checker, scope, options)
    whole = []
    if not is_empty(checker.suite) or not everything.files:
        whole = validate_project(project, options).variants
    found, in_whole = ({_key(each): each for each in side} for side in (everything.variants, whole))
    accepted = [found.get(key, each) for key, each in in_whole.items()]
    hook_only = [each for key, each in found.items() if key not in in_whole]
    write_baseline(project, accepted, hook_only)
    return len(accepted) + len(hook_only), len(hook_only)


def _key(diagnostic: Diagnostic) -> object:
    return diagnostic.rule, diagnostic.span, diagnostic.message

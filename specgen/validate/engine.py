"""Decides what to check, and turns the findings into a report."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from specgen.core.diagnostics import Diagnostic, Finding, Unchecked
from specgen.files.reads import recording
from specgen.frameworks.framework import Caller, Context
from specgen.frameworks.megatron.installed import chosen_release, megatron_source
from specgen.project.ignores import is_ignored
from specgen.project.project import Project
from specgen.project.settings import FILE_NAMES
from specgen.recipes.job import Job
from specgen.suite.suite import Suite
from specgen.validate import severity
from specgen.validate.baseline import without_baseline
from specgen.validate.checker import Checker, errors_as_findings
from specgen.validate.parallel import check_scope
from specgen.validate.report.launches import merged_launches
from specgen.validate.report.report import Report
from specgen.validate.rules.files import duplicate_keys
from specgen.validate.rules.unread import misnamed_configs
from specgen.validate.rules.workflows import check_workflows
from specgen.validate.scope import CheckScope
from specgen.validate.targets import files_under, is_script, kind_of


class Options(NamedTuple):
    release: str | None = None
    caller: Caller = Caller()
    overrides: Mapping[str, str] = {}
    use_baseline: bool = True


def validate_project(project: Project, options: Options, scripts: Sequence[str] = ()) -> Report:
    """Check everything, and `scripts` besides those that the project lists."""
    checker = open_checker(project, options)
    if is_empty(checker.suite) and not scripts:
        raise project.no_recipes()
    scope = CheckScope(checker.suite)
    scope.add_everything()
    scope.scripts.update(scripts)
    return check(checker, scope, options)


def validate_paths(project: Project, paths: Sequence[str], options: Options) -> Report:
    """Check the files, and the jobs that use them."""
    files = files_under(project, paths)
    scripts = {path for path in files if project.exists(path) and is_script(project, path)}
    if ("." in paths and project.found) or any(path in FILE_NAMES for path in files):
        return validate_project(project, options, list(scripts))
    others = {path: named for path, named in files.items() if path not in scripts}
    checker = open_checker(project, options, others) if others else _open(project, options, [])
    scope = CheckScope(checker.suite)
    scope.scripts = scripts
    scope.add_files(others, sized=bool(options.caller.world))
    _run(checker, scope)
    checker.findings += _unread_folders(checker, paths)
    return _report(checker, options, whole=False)


def validate_jobs(suite: Suite, jobs: Sequence[Job]) -> Report:
    """Check just these jobs, as `run` does before it starts them."""
    checker = Checker(suite, Context(suite.project))
    checker.check_jobs(jobs)
    checker.check_entries()
    return _report(checker, Options(), whole=False)


def is_empty(suite: Suite) -> bool:
    return not (suite.has_recipes or suite.project.settings.scripts)


def open_checker(project: Project, options: Options, files: Iterable[str] = ()) -> Checker:
    """Open the project's recipes, and those among `files` that its patterns do not match."""
    checker = _open(project, options, None)
    known = [*checker.suite.recipes, *checker.suite.broken]
    with recording():  # The suite does not depend on the files that turn out to be no recipes.
        further = [p for p in files if p not in known and kind_of(checker.suite, p) == "recipe"]
    return _open(project, options, known + further) if further else checker


def _open(project: Project, options: Options, recipes: Sequence[str] | None) -> Checker:
    context = Context(project, options.caller, options.release)
    # A wrong release or source stops the command, and is not a finding for each job.
    _ = context.folders, chosen_release(context), megatron_source(context)
    return Checker(Suite(project, options.overrides, recipes, context), context)


def check(checker: Checker, scope: CheckScope, options: Options) -> Report:
    _run(checker, scope)
    return _report(checker, options, whole=scope.whole)


def _run(checker: Checker, scope: CheckScope) -> None:
    suite = checker.suite
    check_scope(checker, scope)
    checker.check_entries()
    checker.check_sweeps(scope.jobs)
    if scope.whole:
        checker.findings += misnamed_configs(suite)
    if scope.recipes or scope.groups:
        checker.check_duplicates(scope.jobs)
    for path in scope.goldens:
        if path not in checker.files:  # Its jobs have a fault that kept it from being read.
            checker.check_lone_golden(path)
    if (document := suite.project.settings.document) and scope.groups:
        if scope.whole:
            checker.findings += [*duplicate_keys(document), *severity.unknown_rules(suite.project)]
        checker.findings += errors_as_findings(partial(_check_planning, suite))
        if tolerances := suite.project.settings.root.get("metrics"):
            from specgen.validate.rules.goldens import loose_tolerances

            checker.findings += loose_tolerances(tolerances)
    if scope.groups:
        checker.findings += errors_as_findings(partial(check_workflows, suite))
    checker.findings += scope.unchecked
    for path in suite.broken.keys() - scope.recipes:
        reason = "this recipe cannot be expanded, so its jobs are not checked"
        checker.findings.append(Unchecked(suite.broken[path][0].rule, path, reason))


def _unread_folders(checker: Checker, paths: Sequence[str]) -> Iterator[Unchecked]:
    """List the folders in which nothing was read. Checking nothing must not look like success."""
    places = (each.span.path for each in checker.findings if isinstance(each, Diagnostic))
    read = {*checker.files, *places}
    for path in paths:
        inside = "" if path == "." else path.rstrip("/") + "/"
        if (checker.project.root / path).is_dir() and not any(p.startswith(inside) for p in read):
            reason = "the folder has no recipe, config, golden or launch that specgen can read"
            yield Unchecked("invalid-shape", path, reason)


def _check_planning(suite: Suite) -> Iterator[Finding]:
    """Report what would stop `plan` in CI, or make it pick nothing."""
    settings = suite.project.settings
    if settings.root.values.keys() & {"groups", "labels", "ignore_paths", "runners", "tiers"}:
        from specgen.plan.runners import read_runners
        from specgen.validate.rules.groups import check_groups

        yield from check_groups(suite)
        read_runners(settings)


def _report(checker: Checker, options: Options, *, whole: bool) -> Report:
    project, context = checker.project, checker.context
    disabled = {job.id for job in checker.suite.jobs if job.disabled}
    with_severity = (
        severity.with_severity(each, project, disabled, inactive=findings is checker.inactive)
        for findings in (checker.findings, checker.inactive)
        for each in findings
        if isinstance(each, Diagnostic)
    )
    found = severity.merged(filter(None, with_severity), variants=True)
    kept = [each for each in found if not is_ignored(each, project)]
    new, stale = without_baseline(project, kept) if options.use_baseline else (kept, 0)
    shown = {(each.rule, each.span) for each in new}
    fixable = [each for each in kept if each.fixable and (each.rule, each.span) not in shown]
    # The jobs that the baseline leaves may all be disabled.
    new = [severity.warning_if_disabled(each, disabled) for each in new]
    severities, source = project.settings.severities, megatron_source(context)
    unclaimed = (each for launch in checker.launches for each in launch.unclaimed)
    unchecked = {
        each
        for each in (*checker.findings, *checker.inactive, *unclaimed)
        if isinstance(each, Unchecked) and severities.get(each.rule) != "off"
    }
    return Report(
        root=project.root,
        diagnostics=severity.merged(new, variants=False),
        variants=new,
        unchecked=sorted(unchecked, key=lambda each: (each.path, each)),
        launches=merged_launches(checker.launches, unchecked),
        whole=whole,
        release=chosen_release(context),
        source=source.root if source and context.used_source is not False else None,
        checked_megatron=context.used_source is not None,
        files=len(checker.files | {each.span.path for each in found}),
        jobs=checker.jobs,
        ignored=len(found) - len(kept),
        baselined=len(kept) - len(new),
        fixable_in_baseline=fixable,
        stale=stale if whole else 0,
    )

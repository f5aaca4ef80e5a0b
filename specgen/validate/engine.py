"""Decides what to check, and turns the findings into a report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from specgen.core.diagnostics import Diagnostic, Finding, SpecgenError, Unchecked
from specgen.frameworks.framework import Caller, Context
from specgen.frameworks.megatron.releases import Chosen
from specgen.project.ignores import is_ignored
from specgen.project.project import Project
from specgen.project.settings import FILE_NAMES
from specgen.recipes.job import Job
from specgen.recipes.recipe import is_build_name
from specgen.suite.inventory import all_configs, all_goldens
from specgen.suite.suite import Suite
from specgen.validate import severity
from specgen.validate.baseline import without_baseline
from specgen.validate.checker import Checker, guarded
from specgen.validate.parallel import in_background
from specgen.validate.rules.files import duplicate_keys
from specgen.validate.targets import files_under, is_script, kind_of, project_scripts


class Options(NamedTuple):
    release: str | None = None
    caller: Caller = Caller()
    overrides: Mapping[str, str] = {}
    use_baseline: bool = True


class Report(NamedTuple):
    diagnostics: list[Diagnostic]
    variants: list[Diagnostic]
    """The same findings, with one for each way in which a mistake reads. A baseline holds these."""
    unchecked: list[Unchecked]
    release: Chosen
    files: int
    jobs: int
    ignored: int
    """Findings silenced by a comment."""
    baselined: int
    stale: int
    """Baseline entries that match nothing. Counted only when the whole project is checked."""

    @property
    def errors(self) -> list[Diagnostic]:
        return [each for each in self.diagnostics if each.severity == "error"]


def validate_project(project: Project, options: Options, scripts: Sequence[str] = ()) -> Report:
    """Check everything, and `scripts` besides those that the project lists."""
    checker = _start(project, options, None)
    suite = checker.suite
    if not (suite.has_recipes or scripts or project.settings.root.get("scripts")):
        raise project.no_recipes()
    used, goldens = _jobs_by_file(suite), all_goldens(suite)
    configs = dict.fromkeys(all_configs(suite))
    unused = [path for path in (*goldens, *configs) if path not in used]
    lone = Checker(suite, checker.context)

    def check_unused(paths: Sequence[str]) -> tuple[list[Finding], list[Finding], set[str]]:
        lone.findings, lone.inactive, lone.files = [], [], set()
        for path in paths:
            if path in configs:
                lone.check_lone_config(path, options.caller.world)
            else:
                lone.check_lone_golden(path)
        return lone.findings, lone.inactive, lone.files

    # In Megatron-LM, the files that no job uses are half of all the work.
    with in_background(check_unused, unused) as finish_unused:
        for path in (*suite.recipes, *suite.broken):
            checker.check_recipe(path)
        checker.check_jobs(suite.jobs)
        checker.check_sweeps()
        checker.check_duplicates({job.id for job in suite.jobs})
        for findings, inactive, files in finish_unused():
            checker.findings += findings
            checker.inactive += inactive
            checker.files |= files
    for path in goldens:
        if path not in checker.files:  # Its jobs have a fault that kept it from being read.
            checker.check_lone_golden(path)
    _check_scripts(checker, sorted({*project_scripts(project), *scripts}))
    return _report(checker, options, whole=True)


def validate_paths(
    project: Project, paths: Sequence[str], options: Options, deleted: Sequence[str] = ()
) -> Report:
    """Check the files, and the jobs that use them. `deleted` files are expected to be gone."""
    files = dict.fromkeys(deleted, False) | files_under(project, paths)
    scripts = [path for path in files if project.exists(path) and is_script(project, path)]
    if ("." in paths and project.found) or any(path in FILE_NAMES for path in files):
        return validate_project(project, options, scripts)
    only_scripts = len(scripts) == len(files)
    checker = _start(project, options, [] if only_scripts else None)
    if not only_scripts:
        others = {path: named for path, named in files.items() if path not in scripts}
        checker = _check_files(checker, others, options)
    _check_scripts(checker, scripts)
    checker.findings += _unread_folders(checker, paths)
    return _report(checker, options, whole=False)


def validate_jobs(suite: Suite, jobs: Sequence[Job]) -> Report:
    """Check just these jobs, as `run` does before it starts them."""
    checker = Checker(suite, Context(suite.project))
    checker.check_jobs(jobs)
    return _report(checker, Options(), whole=False)


def _start(project: Project, options: Options, recipes: Sequence[str] | None) -> Checker:
    context = Context(project, options.caller, options.release)
    _ = context.megatron  # A wrong release stops the command, and is not a finding for each job.
    return Checker(Suite(project, options.overrides, recipes, context), context)


def _jobs_by_file(suite: Suite) -> dict[str, list[Job]]:
    users: dict[str, list[Job]] = {}
    for job in suite.jobs:
        paths: list[str | None] = [job.recipe]
        with suppress(SpecgenError):  # Reported when the job is checked.
            paths += (suite.wiring(job).config, suite.wiring(job).golden)
        for path in filter(None, paths):
            users.setdefault(path, []).append(job)
    return users


def _check_files(checker: Checker, files: Mapping[str, bool], options: Options) -> Checker:
    suite, project = checker.suite, checker.project
    kinds = {path: kind_of(suite, path) for path in files}
    known = [*suite.recipes, *suite.broken]
    if further := [p for p, kind in kinds.items() if kind == "recipe" and p not in known]:
        checker = _start(project, options, known + further)
        suite = checker.suite
    users = _jobs_by_file(suite)
    for path, kind in kinds.items():
        if kind == "recipe":
            checker.check_recipe(path)
        elif path in users:
            if kind == "config" and options.caller.world:
                reason = "its jobs give its size; `specgen layout` tries it on other --nodes"
                checker.findings.append(Unchecked("world-size", path, reason))
        elif not project.exists(path):
            if files[path]:
                raise SpecgenError(f"{path} does not exist, and no job uses it")
        elif kind == "config":
            checker.check_lone_config(path, options.caller.world)
        elif kind == "golden":
            checker.check_lone_golden(path)
        elif files[path] and kind is None:
            reason = "it is not a recipe, a model config, a golden or a shell script"
            checker.findings.append(Unchecked("invalid-shape", path, reason))
    jobs = {job.id: job for path in files for job in users.get(path, ())}
    if any(_may_be_build(suite, path) for path in files):
        builds = {build.name for build in suite.builds(suite.jobs)}
        jobs |= {job.id: job for job in suite.jobs if job.text("build") not in {None, *builds}}
    checker.check_jobs(list(jobs.values()))
    checker.check_sweeps(files)
    if "recipe" in kinds.values():
        checker.check_duplicates(jobs)
    for path in suite.broken.keys() - files.keys():
        reason = "this recipe cannot be expanded, so its jobs are not checked"
        checker.findings.append(Unchecked(suite.broken[path][0].rule, path, reason))
    return checker


def _unread_folders(checker: Checker, paths: Sequence[str]) -> Iterator[Unchecked]:
    """Checking nothing must not look like success."""
    places = (each.span.path for each in checker.findings if isinstance(each, Diagnostic))
    read = {*checker.files, *places}
    for path in paths:
        inside = "" if path == "." else path.rstrip("/") + "/"
        if (checker.project.root / path).is_dir() and not any(p.startswith(inside) for p in read):
            reason = "the folder has no recipe, config, golden or launch that specgen can read"
            yield Unchecked("invalid-shape", path, reason)


def _may_be_build(suite: Suite, path: str) -> bool:
    """Of a deleted file, only the name is left to go by."""
    recipe = suite.recipes.get(path)
    return bool(recipe.build) if recipe else is_build_name(path)


def _check_scripts(checker: Checker, paths: Sequence[str]) -> None:
    if not paths:
        return
    from specgen.validate.scripts import check_script

    def check(path: str) -> list[Finding]:
        launches, found = check_script(path, checker.context)
        if launches or found:
            checker.files.add(path)
        return found

    for path in paths:
        checker.findings += guarded(partial(check, path))


def _check_planning(suite: Suite) -> Iterator[Finding]:
    """What would stop `plan` in CI, or make it pick nothing."""
    settings = suite.project.settings
    if settings.root.values.keys() & {"groups", "labels", "ignore_paths", "runners"}:
        from specgen.plan.runners import read_runners
        from specgen.validate.rules.groups import check_groups

        yield from check_groups(suite)
        read_runners(settings)


def _report(checker: Checker, options: Options, *, whole: bool) -> Report:
    project = checker.project
    if whole and (document := project.settings.document):
        checker.findings += [*duplicate_keys(document), *severity.unknown_rules(project)]
        checker.findings += guarded(partial(_check_planning, checker.suite))
    disabled = {job.id for job in checker.suite.jobs if job.disabled}
    graded = (
        severity.graded(each, project, disabled, dormant=findings is checker.inactive)
        for findings in (checker.findings, checker.inactive)
        for each in findings
        if isinstance(each, Diagnostic)
    )
    found = severity.merged(filter(None, graded), variants=True)
    kept = [each for each in found if not is_ignored(each, project)]
    new, stale = without_baseline(project, kept) if options.use_baseline else (kept, 0)
    severities = project.settings.severities
    unchecked = {
        each
        for each in (*checker.findings, *checker.inactive)
        if isinstance(each, Unchecked) and severities.get(each.rule) != "off"
    }
    return Report(
        diagnostics=severity.merged(new, variants=False),
        variants=new,
        unchecked=sorted(unchecked, key=lambda each: (each.path, each)),
        release=checker.context.megatron,
        files=len(checker.files | {each.span.path for each in found}),
        jobs=checker.jobs,
        ignored=len(found) - len(kept),
        baselined=len(kept) - len(new),
        stale=stale if whole else 0,
    )

"""All that a change can give a new finding, by the map of `suite.dependencies`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from specgen.core.diagnostics import SpecgenError
from specgen.core.grouping import grouped
from specgen.files.reads import ENTRY, Reads, recording
from specgen.frameworks.framework import Context
from specgen.project.settings import FILE_NAMES
from specgen.recipes.record import record_path
from specgen.suite.dependencies import GOLDEN, Change, Dependencies, stated_files
from specgen.suite.inventory import Usage, all_configs
from specgen.suite.suite import Suite
from specgen.validate.checker import Checker
from specgen.validate.rules import workflows
from specgen.validate.scope import CheckScope, unused_files, used_files
from specgen.validate.targets import project_scripts

_ORPHAN_RULES = ("orphan-test-case", "orphan-golden")


def may_change_jobs(suite: Suite, change: Change, opened: Reads) -> bool:
    """Whether the suite may have had other jobs before. `opened` is what made these ones."""
    deleted = any(not suite.project.exists(path) for path in change.paths)
    return deleted or bool(change.read_by(opened))


def add_affected(
    scope: CheckScope,
    context: Context,
    change: Change,
    opened: Reads,
    past: Suite | None,
    inputs: str,
) -> None:
    """Add all that a change can affect.

    `past` is the suite before the change. Without it, a change of jobs checks everything. `inputs`
    is a text that changes with the project and the options.
    """
    suite = scope.suite
    with recording() as shared:
        found = Dependencies(suite, change, past)
    severities = suite.project.settings.severities
    make_jobs = change.read_by(opened)
    settings = (*FILE_NAMES, suite.project.settings.baseline)
    # Any Python file may define a flag that the table of flags lacks.
    edits_python = any(path.endswith(".py") for path in change.paths)
    if (
        any(map(change.reaching, settings))
        or (make_jobs | change.read_by(shared)) - found.test_files
        or (_is_read_differently(past, suite) if past else make_jobs)
        or (severities.get("unknown-flag") == "error" and edits_python)
        or _watch_checks(scope, found, context, opened, inputs)
    ):
        scope.add_everything()
        return
    scope.jobs.update(use.job.id for use in found.uses)
    scope.groups |= any(workflows.FOLDER in path for path in change.paths)
    scope.recipes.update(filter(change.reaching, (*suite.recipes, *suite.broken)))
    scope.recipes.update(path for path in suite.broken if change.reaching(record_path(path)))
    scope.recipes.update(use.job.recipe for use in found.uses if use.path in make_jobs)
    if past:
        _add_new_jobs(scope, past)
        scope.add_unused(_newly_unused(past, suite))
    # An unused golden has only warnings, so the links to one are not worth the search.
    scope.add_unused([*found.test_files, *filter(change.reaching, all_configs(suite))])
    if "config" in scope.unused.values():  # It may make a combination valid that no job has.
        scope.jobs.update(job.id for job in suite.jobs if job.covered)
    # These findings depend on other tests. As warnings, they are not worth the time either.
    if found.test_files and "error" in map(severities.get, _ORPHAN_RULES):
        scope.unused |= unused_files(suite)
    if found.test_files and severities.get("shared-golden") == "error":
        scope.jobs.update(_jobs_that_share_a_golden(suite))


def _is_read_differently(past: Suite, suite: Suite) -> bool:
    """Tell whether the change alters how all jobs are read.

    A broken recipe holds back some checks of every job, and recipes tell the harness's age.
    """
    if (past.broken and not suite.broken) or (past.has_recipes and not suite.has_recipes):
        return True
    return not suite.harness.is_same_with(past.recipes.values())


def _watch_checks(
    scope: CheckScope, found: Dependencies, context: Context, opened: Reads, inputs: str
) -> bool:
    """Find the checks that read the changed files. True if all of them may depend on one."""
    suite, change = scope.suite, found.change
    if found.test_files.issuperset(change.paths):
        return False
    from specgen.validate.known_reads import KnownReads

    files = ((job, path) for job, path, role in stated_files(suite) if role != ENTRY)
    stated = grouped((job.id, change.absolute(path)) for job, path in files)
    made_from = {*opened.paths, *map(change.absolute, FILE_NAMES)}
    known = KnownReads(inputs, made_from, set().union(*stated.values()))
    trial = Checker(suite, context)

    def is_shared() -> bool:
        return bool(change.read_by(known.shared) - found.test_files)

    if is_shared():
        return True
    found.watch(lambda job: known.watch(job.id, stated[job.id], partial(trial.check_jobs, [job])))
    if found.shared:
        return True
    for path in suite.recipes:
        known.watch(f"recipe {path}", (), partial(trial.check_recipe, path))
    for path in project_scripts(suite.project):
        with recording() as reads:
            known.watch(
                f"script {path}", [change.absolute(path)], partial(trial.check_script, path)
            )
        if change.read_by(reads):
            scope.scripts.add(path)
    known.save()
    return is_shared()


def _add_new_jobs(scope: CheckScope, past: Suite) -> None:
    """Add the jobs that differ from the past suite.

    One recipe can change the jobs of another: the id of a repeated job, or a known build.
    """
    suite = scope.suite
    before = {(job.id, job.span) for job in past.jobs}
    scope.jobs.update(job.id for job in suite.jobs if (job.id, job.span) not in before)
    if _builds(past) != _builds(suite):
        scope.add_jobs_without_build()
    scope.groups = True


def _builds(suite: Suite) -> set[str]:
    return {recipe.build.name for recipe in suite.recipes.values() if recipe.build}


def _newly_unused(past: Suite, suite: Suite) -> Iterator[str]:
    """Return the files that no job uses any more, and a config that may no longer be an orphan,
    as an orphan's errors are only warnings."""
    yield from used_files(past) - used_files(suite)
    if suite.broken and not past.broken:
        yield from all_configs(suite)
    with suppress(SpecgenError):
        then, now = Usage(past), Usage(suite)
        yield from (path for path in all_configs(suite) if then.is_used(path) != now.is_used(path))


def _jobs_that_share_a_golden(suite: Suite) -> Iterator[str]:
    readers = grouped((path, job.id) for job, path, role in stated_files(suite) if role == GOLDEN)
    return (id for ids in readers.values() if len(ids) > 1 for id in ids)
